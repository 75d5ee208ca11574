#include "virtual_card/registers.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status.h"

namespace polaris::virtual_card {
namespace {

using xclbin::Parameter;

// Registers past the end of the packet are zero.
std::string ValueOf(const Parameter& parameter, ByteSpan registers) {
  const bool buffer = parameter.kind == Parameter::Kind::kBuffer;
  std::string value(buffer ? sizeof(uint64_t) : parameter.size, '\0');
  if (parameter.offset < registers.size()) {
    std::memcpy(value.data(), registers.data() + parameter.offset,
                std::min(value.size(), registers.size() - parameter.offset));
  }
  return value;
}

uint64_t NumberOf(const Parameter& parameter, ByteSpan registers) {
  uint64_t number = 0;
  ValueOf(parameter, registers)
      .copy(reinterpret_cast<char*>(&number), sizeof(number));
  return number;
}

absl::StatusOr<DecodedLaunch::Argument> DecodePointer(
    uint64_t address, const std::vector<xclbin::Bank>& banks,
    const std::vector<uint32_t>& wired, const AddressMap& addresses) {
  const auto reachable = [&](const std::optional<AddressMap::Range>& range) {
    return range && std::ranges::any_of(wired, [&](uint32_t bank) {
             return bank == range->bank ||
                    std::ranges::count(banks[bank].members, range->bank) > 0;
           });
  };
  const std::optional<AddressMap::Range> range = addresses.Find(address);
  if (reachable(range)) {
    return DecodedLaunch::Argument{
        range->memory, address - range->address, {}, range->host_only};
  }
  // Address 0 is a null pointer only where it is not a buffer.
  if (address == 0) return DecodedLaunch::Argument{};
  // The end of one bank's last buffer can be the start of the next bank.
  const std::optional<AddressMap::Range> before = addresses.Find(address - 1);
  if (reachable(before) && address - before->address == before->size) {
    return DecodedLaunch::Argument{
        before->memory, before->size, {}, before->host_only};
  }
  if (!range) {
    return Invalid("has the address 0x", absl::Hex(address),
                   ", which is in no buffer");
  }
  const auto tag = [&](std::string* out, uint32_t bank) {
    out->append(banks[bank].tag);
  };
  return Invalid("is in ", banks[range->bank].tag, ", but is wired to ",
                 absl::StrJoin(wired, ", ", tag));
}

// Returns the value of a hidden argument, or nothing if the kernel does not
// declare it. A name that is declared three times has a value for each
// dimension.
std::optional<uint64_t> HiddenNumber(const xclbin::Kernel& kernel,
                                     ByteSpan registers, const char* name,
                                     size_t dimension = 0) {
  for (const Parameter& hidden : kernel.hidden) {
    if (hidden.name == name && dimension-- == 0)
      return NumberOf(hidden, registers);
  }
  return std::nullopt;
}

// A card runs all the items that a kernel was built for, even if no register
// tells of them.
std::optional<server::WorkGroup> RequiredGroup(const xclbin::Kernel& kernel) {
  if (std::ranges::max(kernel.group_size) <= 1) return std::nullopt;
  server::WorkGroup group;
  group.dimensions = kernel.group_size.size();
  std::ranges::copy(kernel.group_size, group.local_size.begin());
  group.global_size = group.local_size;
  return group;
}

// XRT's OpenCL sets the hidden arguments, and its native API leaves them zero.
// A kernel may declare any of them. The others get values from which the
// daemon works out the declared ones again.
absl::StatusOr<std::optional<server::WorkGroup>> DecodeWorkGroup(
    const xclbin::Kernel& kernel, ByteSpan registers) {
  const auto is_set = [&](const Parameter& hidden) {
    return hidden.name != xclbin::kPrintfBuffer &&
           NumberOf(hidden, registers) != 0;
  };
  if (std::ranges::none_of(kernel.hidden, is_set)) return RequiredGroup(kernel);
  const uint64_t dimensions =
      HiddenNumber(kernel, registers, "work_dim").value_or(3);
  if (dimensions < 1 || dimensions > 3) {
    return Invalid("work_dim is ", dimensions, ", not from 1 to 3");
  }
  server::WorkGroup group;
  group.dimensions = dimensions;
  for (size_t i = 0; i < dimensions; ++i) {
    const auto read = [&](const char* name) {
      return HiddenNumber(kernel, registers, name, i);
    };
    const auto global = read("global_size");
    const auto groups = read("num_groups");
    const auto offset = read("global_offset");
    const uint64_t first = read("global_id").value_or(0);
    const uint64_t local = std::max<uint64_t>(
        read("local_size")
            .value_or(global && groups > 0U ? *global / *groups : 1),
        1);
    const uint64_t id =
        read("group_id")
            .value_or(offset ? (first - std::min(first, *offset)) / local : 0);
    group.local_size[i] = local;
    group.group_id[i] = id;
    group.global_offset[i] =
        offset.value_or(first - std::min(first, id * local));
    group.global_size[i] = global.value_or(groups.value_or(id + 1) * local);
  }
  return group;
}

}  // namespace

absl::StatusOr<DecodedLaunch> DecodeRegisters(const xclbin::Metadata& xclbin,
                                              size_t kernel, size_t unit,
                                              ByteSpan registers,
                                              const AddressMap& addresses) {
  const xclbin::Kernel& declared = xclbin.kernels[kernel];
  const auto group = DecodeWorkGroup(declared, registers);
  if (!group.ok()) {
    return Prefixed(group.status(), "cannot run ", declared.name, ": ");
  }
  DecodedLaunch launch{kernel, {unit}, {}, *group};
  const uint64_t printf_buffer =
      HiddenNumber(declared, registers, xclbin::kPrintfBuffer).value_or(0);
  if (const auto range = addresses.Find(printf_buffer);
      range && (declared.prints || printf_buffer != 0)) {
    launch.printf_buffer = {range->memory, printf_buffer - range->address, {}};
  }
  launch.arguments.reserve(declared.parameters.size());
  for (size_t i = 0; i < declared.parameters.size(); ++i) {
    const Parameter& parameter = declared.parameters[i];
    if (parameter.kind != Parameter::Kind::kBuffer) {
      launch.arguments.push_back({nullptr, 0, ValueOf(parameter, registers)});
      continue;
    }
    auto pointer = DecodePointer(NumberOf(parameter, registers), xclbin.banks,
                                 declared.units[unit].banks[i], addresses);
    if (!pointer.ok()) {
      return Prefixed(pointer.status(), "cannot run ", declared.name,
                      ": argument ", parameter.id, " (", parameter.name,
                      ") of ", declared.units[unit].name, " ");
    }
    launch.arguments.push_back(*std::move(pointer));
  }
  return launch;
}

}  // namespace polaris::virtual_card
