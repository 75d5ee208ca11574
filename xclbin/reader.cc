#include "xclbin/reader.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "base/bytes.h"
#include "base/files.h"
#include "base/status.h"
#include "base/text.h"
#include "xclbin/container.h"
#include "xclbin/device_tree.h"
#include "xclbin/kernel_xml.h"
#include "xclbin/limits.h"
#include "xclbin/names.h"
#include "xclbin/packed.h"
#include "xclbin/records.h"

namespace polaris::xclbin {
namespace {

// Vitis gives HBM, PLRAM and host memory the type of DDR, so the tag decides.
Bank::Kind KindOf(const BankRow& row) {
  using enum Bank::Kind;
  if (row.type == kMemoryStream || row.type == kMemoryStreamConnection) {
    return kStream;
  }
  constexpr std::pair<const char*, Bank::Kind> kPrefixes[] = {
      {"DDR", kDdr},     {"bank", kDdr},  {"HBM", kHbm},
      {"PLRAM", kPlram}, {"HOST", kHost},
  };
  for (const auto& [prefix, kind] : kPrefixes) {
    if (absl::StartsWithIgnoreCase(FieldText(row.tag), prefix)) return kind;
  }
  switch (row.type) {
    case kMemoryDdr3:
    case kMemoryDdr4:
      return kDdr;
    case kMemoryHbm:
      return kHbm;
    case kMemoryBlockRam:
    case kMemoryUltraRam:
      return kPlram;
    case kMemoryHost:
      return kHost;
    default:
      return kOther;
  }
}

absl::StatusOr<Bank> BankFrom(const BankRow& row) {
  Bank bank{.tag = Ascii(FieldText(row.tag)),
            .kind = KindOf(row),
            .used = row.used != 0};
  // A stream keeps its route in the fields for size and address.
  if (bank.kind == Bank::Kind::kStream) return bank;
  if (row.size_in_kib > (UINT64_MAX - row.address) / kKiB) {
    if (!bank.used) return bank;
    return Invalid("bank ", Quoted(bank.tag), " has ", row.size_in_kib,
                   " KiB at address ", row.address,
                   ", which runs past 64 bits");
  }
  bank.size = row.size_in_kib * kKiB;
  bank.address = row.address;
  return bank;
}

// The group topology repeats the plain one, and then adds the groups. A group's
// tag may be cut short, so its members are found by address.
absl::StatusOr<std::vector<Bank>> ReadBanks(const Container& file) {
  ASSIGN_OR_RETURN(
      const std::vector<BankRow> plain,
      ReadTable<BankRow>(file.Find(kBanksSection), kMaxBanks, "banks"));
  ASSIGN_OR_RETURN(
      const std::vector<BankRow> grouped,
      ReadTable<BankRow>(file.Find(kGroupedBanksSection), kMaxBanks, "banks"));
  std::vector<Bank> banks;
  for (const BankRow& row : grouped.empty() ? plain : grouped) {
    ASSIGN_OR_RETURN(Bank bank, BankFrom(row));
    for (size_t i = 0; banks.size() >= plain.size() && i < plain.size(); ++i) {
      const Bank& member = banks[i];
      if (member.used && member.size > 0 && member.address >= bank.address &&
          member.address + member.size <= bank.address + bank.size) {
        bank.members.push_back(i);
      }
    }
    if (!bank.members.empty()) bank.kind = banks[bank.members.front()].kind;
    banks.push_back(std::move(bank));
  }
  return banks;
}

// The compute unit that a row of the IP layout stands for, if any.
struct Block {
  Kernel* kernel = nullptr;
  size_t unit = 0;
};

// XRT goes by the IP layout, so its units replace those that the XML lists.
absl::StatusOr<std::vector<Block>> ReadUnits(const Container& file,
                                             std::vector<Kernel>& kernels) {
  std::map<absl::string_view, Kernel*> by_name;
  for (Kernel& kernel : kernels) {
    if (!by_name.emplace(kernel.name, &kernel).second) {
      return Invalid("two kernels are named ", kernel.name);
    }
  }
  ASSIGN_OR_RETURN(const std::vector<IpBlockRow> rows,
                   ReadTable<IpBlockRow>(file.Find(kIpBlocksSection),
                                         kMaxIpBlocks, "IP blocks"));
  std::vector<Block> blocks;
  std::set<Kernel*> replaced;
  for (const IpBlockRow& row : rows) {
    Block& block = blocks.emplace_back();
    const absl::string_view name = FieldText(row.name);
    const size_t colon = name.find(':');
    const auto found = by_name.find(name.substr(0, colon));
    if (row.type != kIpKernel || colon == absl::string_view::npos ||
        found == by_name.end()) {
      continue;
    }
    Kernel& kernel = *found->second;
    if (replaced.insert(&kernel).second) kernel.units.clear();
    block = {&kernel, kernel.units.size()};
    ComputeUnit& unit = kernel.units.emplace_back();
    ASSIGN_OR_RETURN(unit.name,
                     CheckedName(name.substr(colon + 1), "a compute unit"));
    unit.address = row.address;
    kernel.free_running |= row.control == kControlNone;
  }
  return blocks;
}

// Checks the units, and gives each an empty list of banks for each parameter.
absl::Status PrepareUnits(std::vector<Kernel>& kernels) {
  size_t count = 0;
  for (const Kernel& kernel : kernels) count += kernel.units.size();
  RETURN_IF_ERROR(AtMost(kMaxUnits, count, "compute units"));
  for (Kernel& kernel : kernels) {
    std::set<absl::string_view> names;
    for (ComputeUnit& unit : kernel.units) {
      if (!names.insert(unit.name).second) {
        return Invalid("kernel ", kernel.name, " has two compute units named ",
                       unit.name);
      }
      unit.banks.resize(kernel.parameters.size());
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<ConnectionRow>> ReadConnections(
    absl::string_view section, int64_t blocks, int64_t banks) {
  ASSIGN_OR_RETURN(
      std::vector<ConnectionRow> rows,
      ReadTable<ConnectionRow>(section, kMaxConnections, "connections"));
  for (const ConnectionRow& row : rows) {
    const struct {
      const char* thing;
      int64_t index, count;
    } ends[] = {{"IP block", row.ip_block, blocks},
                {"bank", row.bank, banks},
                {"argument", row.argument, kMaxArguments}};
    for (const auto& [thing, index, count] : ends) {
      if (index < 0 || index >= count) {
        return Invalid("a connection names ", thing, " ", index,
                       ", which does not exist");
      }
    }
  }
  return rows;
}

absl::Status ReadWiring(const Container& file, const std::vector<Block>& blocks,
                        size_t bank_count) {
  ASSIGN_OR_RETURN(const std::vector<ConnectionRow> plain,
                   ReadConnections(file.Find(kConnectionsSection),
                                   blocks.size(), bank_count));
  ASSIGN_OR_RETURN(const std::vector<ConnectionRow> grouped,
                   ReadConnections(file.Find(kGroupedConnectionsSection),
                                   blocks.size(), bank_count));
  for (const ConnectionRow& row : grouped.empty() ? plain : grouped) {
    const auto [kernel, unit] = blocks[row.ip_block];
    if (kernel == nullptr) continue;
    const uint32_t id = row.argument;
    const uint32_t bank = row.bank;
    const std::vector<Parameter>& parameters = kernel->parameters;
    const auto parameter =
        std::partition_point(parameters.begin(), parameters.end(),
                             [id](const Parameter& p) { return p.id < id; });
    if (parameter == parameters.end() || parameter->id != id ||
        parameter->kind != Parameter::Kind::kBuffer) {
      continue;
    }
    ComputeUnit& wired = kernel->units[unit];
    const size_t index = parameter - parameters.begin();
    // Vitis lists most connections twice.
    if (!wired.Reaches(index, bank)) wired.banks[index].push_back(bank);
  }
  return absl::OkStatus();
}

// Files from 2017 say that they are for emulation only in their XML.
Target TargetOf(const Container& file, Target in_xml) {
  switch (file.mode) {
    case kModeHardwareEmulation:
    case kModePartialHardwareEmulation:
      return Target::kHardwareEmulation;
    case kModeSoftwareEmulation:
      return Target::kSoftwareEmulation;
    default:
      return in_xml;
  }
}

// The driver checks the partition metadata. Newer tools copy its UUID into the
// header, in the place where older shells have that of their feature ROM.
std::string InterfaceUuidOf(const Container& file) {
  std::string uuid = InterfaceUuidIn(file.Find(kDeviceTreeSection));
  if (uuid.empty() && file.rom_time == 0 &&
      file.shell_uuid != decltype(file.shell_uuid){}) {
    uuid = absl::BytesToHexString(
        std::string(file.shell_uuid.begin(), file.shell_uuid.end()));
  }
  return uuid;
}

}  // namespace

absl::StatusOr<Metadata> Read(absl::string_view bytes) {
  ASSIGN_OR_RETURN(const Container file, Unpack(bytes));
  ASSIGN_OR_RETURN(KernelXml xml, ReadKernelXml(file.Find(kKernelXmlSection)));
  Metadata metadata;
  metadata.platform =
      file.platform.empty() ? xml.platform : Ascii(file.platform);
  metadata.target = TargetOf(file, xml.target);
  metadata.uuid = file.uuid;
  metadata.interface_uuid = InterfaceUuidOf(file);
  metadata.kernels = std::move(xml.kernels);
  ASSIGN_OR_RETURN(metadata.banks, ReadBanks(file));
  ASSIGN_OR_RETURN(const std::vector<Block> blocks,
                   ReadUnits(file, metadata.kernels));
  RETURN_IF_ERROR(PrepareUnits(metadata.kernels));
  RETURN_IF_ERROR(ReadWiring(file, blocks, metadata.banks.size()));
  RETURN_IF_ERROR(ReadPacking(file, metadata));
  return metadata;
}

absl::StatusOr<Image> ReadFile(const std::string& path) {
  ASSIGN_OR_RETURN(std::string bytes, ReadWholeFile(path, kMaxFileSize));
  ASSIGN_OR_RETURN(Metadata metadata, Read(bytes));
  return Image{std::move(metadata), std::move(bytes)};
}

}  // namespace polaris::xclbin
