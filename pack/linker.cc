#include "pack/linker.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <string>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/str_join.h"
#include "base/bytes.h"
#include "base/status.h"
#include "base/text.h"
#include "xclbin/writer.h"

namespace polaris::pack {
namespace {

using Memory = xclbin::Board::Memory;
using Wire = LinkSettings::Wire;

// The most that a script can make of a PLRAM. The script is not read.
constexpr uint64_t kLargestPlram = 4 * kMiB;

// The IP layout's field for "kernel:unit".
constexpr size_t kLongestUnitName = 63;

std::string RangeTag(absl::string_view memory, uint32_t first, uint32_t last) {
  return absl::StrCat(memory, "[", first,
                      first == last ? "" : absl::StrCat(":", last), "]");
}

class Linker {
 public:
  Linker(const xclbin::Platform& platform, const LinkSettings& settings)
      : board_(*platform.board), settings_(settings) {
    result_.platform = platform.name;
    result_.packed_version = xclbin::kPackedVersion;
    for (const Memory& memory : board_.memories) {
      const bool enlarged = settings.changes_platform &&
                            memory.kind == xclbin::Bank::Kind::kPlram;
      for (uint32_t i = 0; i < memory.banks; ++i) {
        result_.banks.push_back({RangeTag(memory.name, i, i),
                                 enlarged ? kLargestPlram : memory.bank_size,
                                 memory.kind, /*used=*/false});
      }
    }
  }

  absl::StatusOr<xclbin::Metadata> Link(const std::vector<Kernel>& kernels) && {
    for (const LinkSettings::Units& units : settings_.units) {
      if (absl::c_none_of(kernels, [&](const Kernel& kernel) {
            return kernel.signature.name == units.kernel;
          })) {
        return Invalid(units.place, ": kernel ", units.kernel,
                       " is not being packed; add it, or remove the line");
      }
    }
    for (const Kernel& kernel : kernels) RETURN_IF_ERROR(AddKernel(kernel));
    for (const Wire& wire : settings_.wires) {
      if (unit_names_.contains(wire.unit)) continue;
      return Invalid(wire.place, ": there is no compute unit ", wire.unit,
                     ", only ", absl::StrJoin(unit_names_, ", "));
    }
    // A host may allocate even if no kernel takes a buffer.
    if (absl::c_none_of(result_.banks, [](const auto& b) { return b.used; })) {
      result_.banks[0].used = true;
    }
    xclbin::AssignAddresses(result_);
    return std::move(result_);
  }

 private:
  using Banks = std::set<uint32_t>;

  absl::Status AddKernel(const Kernel& kernel) {
    xclbin::Kernel linked = kernel.signature;
    std::vector<std::string> names = {linked.name + "_1"};
    for (const LinkSettings::Units& units : settings_.units) {
      if (units.kernel == linked.name) names = units.names;
    }
    for (const std::string& name : names) {
      if (!unit_names_.insert(name).second) {
        return Invalid("two compute units are named ", name);
      }
      if (unit_names_.size() > xclbin::kMaxPackedUnits) {
        return Invalid("an xclbin has at most ", xclbin::kMaxPackedUnits,
                       " compute units");
      }
      if (linked.name.size() + 1 + name.size() > kLongestUnitName) {
        return Invalid(linked.name, ":", name, " is longer than an xclbin's ",
                       kLongestUnitName,
                       " characters; shorten the unit's name with an nk= line");
      }
      ASSIGN_OR_RETURN(linked.units.emplace_back(), WireUnit(kernel, name));
    }
    result_.kernels.push_back(std::move(linked));
    return absl::OkStatus();
  }

  absl::StatusOr<xclbin::ComputeUnit> WireUnit(const Kernel& kernel,
                                               const std::string& name) {
    const size_t count = kernel.ports.size();
    std::vector<Banks> given(count);
    for (const Wire& wire : settings_.wires) {
      if (wire.unit != name) continue;
      if (const absl::Status status = Apply(wire, kernel, given);
          !status.ok()) {
        return Prefixed(status, wire.place, ": ");
      }
    }
    xclbin::ComputeUnit unit{name, std::vector<std::vector<uint32_t>>(count)};
    for (size_t i = 0; i < count; ++i) {
      if (kernel.ports[i].empty()) continue;
      Banks banks = given[i];
      // An argument that no line names goes where its port goes.
      for (size_t j = 0; given[i].empty() && j < count; ++j) {
        if (!given[j].empty() &&
            kernel.ports[j].back() == kernel.ports[i].back()) {
          banks.insert(given[j].begin(), given[j].end());
        }
      }
      if (banks.empty()) banks = {0};
      for (const uint32_t bank : banks) result_.banks[bank].used = true;
      unit.banks[i].assign(banks.begin(), banks.end());
    }
    return unit;
  }

  absl::Status Apply(const Wire& wire, const Kernel& kernel,
                     std::vector<Banks>& given) {
    ASSIGN_OR_RETURN(const Banks banks, BanksOf(wire));
    std::set<std::string> known;
    bool found = false;
    for (size_t i = 0; i < given.size(); ++i) {
      const std::vector<std::string>& ports = kernel.ports[i];
      if (ports.empty()) continue;
      const std::string& name = kernel.signature.parameters[i].name;
      known.insert(name);
      known.insert(ports.begin(), ports.end());
      // HLS adds _r to a name that is a keyword of its hardware languages.
      if (wire.target == name || wire.target == name + "_r" ||
          absl::c_linear_search(ports, Normalized(wire.target))) {
        given[i].insert(banks.begin(), banks.end());
        found = true;
      }
    }
    if (found) return absl::OkStatus();
    return Invalid(kernel.signature.name, " has no buffer or port ",
                   wire.target, known.empty() ? "" : ", only ",
                   absl::StrJoin(known, ", "));
  }

  // A range is its banks, for hosts that choose one, and then their group.
  absl::StatusOr<Banks> BanksOf(const Wire& wire) {
    uint32_t base = 0;
    std::vector<std::string> known;
    for (const Memory& memory : board_.memories) {
      const uint32_t last = wire.last.value_or(memory.banks - 1);
      if (memory.name == wire.memory && last < memory.banks) {
        std::vector<uint32_t> members(last - wire.first + 1);
        std::iota(members.begin(), members.end(), base + wire.first);
        Banks banks(members.begin(), members.end());
        if (members.size() > 1) {
          banks.insert(GroupOf({RangeTag(memory.name, wire.first, last), 0,
                                memory.kind, true, 0, members}));
        }
        return banks;
      }
      known.push_back(RangeTag(memory.name, 0, memory.banks - 1));
      base += memory.banks;
    }
    return Invalid("a ", board_.name, " has only ", absl::StrJoin(known, ", "),
                   "; --platform names another card");
  }

  uint32_t GroupOf(const xclbin::Bank& group) {
    std::vector<xclbin::Bank>& banks = result_.banks;
    const size_t index = absl::c_find(banks, group) - banks.begin();
    if (index == banks.size()) banks.push_back(group);
    return index;
  }

  const xclbin::Board& board_;
  const LinkSettings& settings_;
  xclbin::Metadata result_;
  std::set<std::string> unit_names_;
};

}  // namespace

xclbin::Platform ChoosePlatform(const LinkSettings& settings) {
  const auto uses = [&](const char* memory) {
    return absl::c_any_of(settings.wires, [&](const Wire& wire) {
      return wire.memory == memory;
    });
  };
  const char* const board = !uses("HBM")  ? "u250"
                            : uses("DDR") ? "u280"
                                          : "u55c";
  return {xclbin::kEmulatedPlatform, xclbin::FindPlatform(board)->board};
}

absl::StatusOr<xclbin::Metadata> Link(const std::vector<Kernel>& kernels,
                                      const xclbin::Platform& platform,
                                      const LinkSettings& settings) {
  return Linker(platform, settings).Link(kernels);
}

}  // namespace polaris::pack
