#include "xclbin/writer.h"

#include <algorithm>
#include <map>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/bytes.h"
#include "xclbin/container.h"
#include "xclbin/kernel_xml.h"
#include "xclbin/limits.h"
#include "xclbin/records.h"

namespace polaris::xclbin {
namespace {

constexpr uint64_t kFirstUnitAddress = 0x1800000;
// The control and interrupt registers come first.
constexpr uint32_t kFirstArgumentOffset = 0x10;

// In the order of enum Bank::Kind. As in Vitis's files, only its tag tells host
// memory apart.
constexpr uint8_t kBankTypes[] = {kMemoryDdr4,
                                  kMemoryHbm,
                                  kMemoryBlockRam,
                                  kMemoryDram,
                                  kMemoryStreamConnection,
                                  kMemoryDram};
// In the order of enum Target.
constexpr uint16_t kModes[] = {kModeHardware, kModeHardwareEmulation,
                               kModeSoftwareEmulation};

void PlaceBanks(std::vector<Bank>& banks, uint64_t next) {
  for (Bank& bank : banks) {
    if (!bank.members.empty()) {
      const auto [first, last] =
          std::minmax_element(bank.members.begin(), bank.members.end());
      bank.address = banks[*first].address;
      bank.size = banks[*last].address + banks[*last].size - bank.address;
    } else if (bank.kind != Bank::Kind::kStream) {
      bank.address = next;
      next += RoundUp(bank.size, kPageSize);
    }
  }
}

void NumberArguments(Kernel& kernel) {
  uint32_t id = 0;
  auto stream = kernel.streams.begin();
  for (Parameter& parameter : kernel.parameters) {
    while (stream != kernel.streams.end() && stream->id <= id) {
      stream++->id = id++;
    }
    parameter.id = id++;
  }
  while (stream != kernel.streams.end()) stream++->id = id++;
}

void PlaceRegisters(Kernel& kernel) {
  uint32_t next = kFirstArgumentOffset;
  for (std::vector<Parameter>* list : {&kernel.hidden, &kernel.parameters}) {
    for (Parameter& parameter : *list) {
      parameter.offset = next;
      // HLS keeps a reserved word after each argument.
      next += RegisterSize(parameter) + 4;
    }
  }
}

// The rows of the binary sections.
struct Tables {
  std::vector<BankRow> plain_banks, all_banks;
  std::vector<IpBlockRow> units;
  std::vector<ConnectionRow> plain_wires, all_wires;
};

void AddBank(const Bank& bank, Tables& tables) {
  BankRow row = {};
  row.type = kBankTypes[static_cast<int>(bank.kind)];
  row.used = bank.used;
  row.size_in_kib = bank.size / kKiB;
  row.address = bank.address;
  SetField(row.tag, bank.tag);
  if (bank.members.empty()) tables.plain_banks.push_back(row);
  tables.all_banks.push_back(row);
}

// Hosts that were written for software emulation open free-running kernels,
// which XRT allows only if they seem to have a start signal.
bool ShowsStartSignal(const Metadata& metadata, const Kernel& kernel) {
  return !kernel.free_running || metadata.packed_version > 0;
}

void AddUnit(const Metadata& metadata, const Kernel& kernel,
             const ComputeUnit& unit, Tables& tables) {
  const std::vector<Bank>& banks = metadata.banks;
  const int32_t index = tables.units.size();
  IpBlockRow& row = tables.units.emplace_back();
  row.type = kIpKernel;
  row.control =
      ShowsStartSignal(metadata, kernel) ? kControlHandshake : kControlNone;
  row.interrupt = row.control == kControlHandshake;
  row.address = unit.address;
  SetField(row.name, absl::StrCat(kernel.name, ":", unit.name));

  for (size_t i = 0; i < unit.banks.size(); ++i) {
    const auto wire = [&](uint32_t bank) {
      return ConnectionRow{static_cast<int32_t>(kernel.parameters[i].id), index,
                           static_cast<int32_t>(bank)};
    };
    std::vector<uint32_t> plain;
    for (const uint32_t bank : unit.banks[i]) {
      tables.all_wires.push_back(wire(bank));
      // The plain table knows no groups, and lists their members.
      const std::vector<uint32_t>& members = banks[bank].members;
      for (const uint32_t part :
           members.empty() ? std::vector{bank} : members) {
        if (std::find(plain.begin(), plain.end(), part) != plain.end())
          continue;
        plain.push_back(part);
        tables.plain_wires.push_back(wire(part));
      }
    }
  }
}

std::string JsonString(absl::string_view text) {
  std::string json = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\' || absl::ascii_iscntrl(letter)) {
      absl::StrAppendFormat(&json, "\\u%04x", letter);
    } else {
      json += letter;
    }
  }
  return json + '"';
}

std::string JsonArgument(const std::string& name, const std::string& type,
                         const char* port, uint32_t offset) {
  return absl::StrFormat(R"({"name":%s,"type":%s,"port":"%s","offset":"0x%X"})",
                         JsonString(name), JsonString(type), port, offset);
}

std::string JsonKernel(const Kernel& kernel) {
  // xclbinutil finds an argument's banks by its place in this list.
  std::map<uint32_t, std::string> arguments;
  for (const Parameter& each : kernel.parameters) {
    const bool buffer = each.kind == Parameter::Kind::kBuffer;
    arguments[each.id] = JsonArgument(
        each.name, each.type, buffer ? kMemoryPort : kControlPort, each.offset);
  }
  for (const Stream& each : kernel.streams) {
    arguments[each.id] = JsonArgument(each.name, each.type, "", 0);
  }
  const auto add_argument = [](std::string* out, const auto& entry) {
    *out += entry.second;
  };
  const auto add_unit = [](std::string* out, const ComputeUnit& unit) {
    absl::StrAppend(out, R"({"name":)", JsonString(unit.name), "}");
  };
  return absl::StrFormat(R"({"name":%s,"arguments":[%s],"instances":[%s]})",
                         JsonString(kernel.name),
                         absl::StrJoin(arguments, ",", add_argument),
                         absl::StrJoin(kernel.units, ",", add_unit));
}

}  // namespace

void AssignAddresses(Metadata& metadata) {
  PlaceBanks(metadata.banks,
             metadata.packed_version > 0 ? kEmulatedAddresses : 0);
  uint64_t next = kFirstUnitAddress;
  for (Kernel& kernel : metadata.kernels) {
    NumberArguments(kernel);
    PlaceRegisters(kernel);
    const bool has_registers =
        ShowsStartSignal(metadata, kernel) || !kernel.parameters.empty();
    for (ComputeUnit& unit : kernel.units) {
      unit.address = has_registers ? next : ComputeUnit::kNoAddress;
      if (has_registers) next += kMaxRegisterBytes;
    }
  }
}

std::string Write(const Metadata& metadata) {
  Tables tables;
  for (const Bank& bank : metadata.banks) AddBank(bank, tables);
  for (const Kernel& kernel : metadata.kernels) {
    for (const ComputeUnit& unit : kernel.units) {
      AddUnit(metadata, kernel, unit, tables);
    }
  }
  std::vector<std::pair<uint32_t, std::string>> sections = {
      {kKernelXmlSection, WriteKernelXml({metadata.target, metadata.kernels})}};
  const auto add = [&sections](uint32_t kind, const auto& rows) {
    if (!rows.empty()) sections.emplace_back(kind, WriteTable(rows));
  };
  add(kBanksSection, tables.plain_banks);
  add(kIpBlocksSection, tables.units);
  add(kConnectionsSection, tables.plain_wires);
  if (tables.all_banks.size() > tables.plain_banks.size()) {
    add(kGroupedBanksSection, tables.all_banks);
    add(kGroupedConnectionsSection, tables.all_wires);
  }

  Container file;
  file.mode = kModes[static_cast<int>(metadata.target)];
  file.platform = metadata.platform;
  file.uuid = metadata.uuid;
  const std::string interface = absl::HexStringToBytes(metadata.interface_uuid);
  std::copy_n(interface.begin(),
              std::min(interface.size(), file.shell_uuid.size()),
              file.shell_uuid.begin());
  for (const auto& [kind, bytes] : sections) {
    file.sections.push_back({kind, bytes});
  }
  return Pack(file);
}

std::string WriteBuildSection(const Metadata& metadata) {
  std::vector<std::string> kernels;
  kernels.reserve(metadata.kernels.size());
  for (const Kernel& kernel : metadata.kernels) {
    kernels.push_back(JsonKernel(kernel));
  }
  return absl::StrCat(
      R"({"build_metadata":{"xclbin":{"user_regions":[{"kernels":[)",
      absl::StrJoin(kernels, ","), "]}]}}}");
}

}  // namespace polaris::xclbin
