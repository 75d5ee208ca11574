// polarisctl inspect
#include <algorithm>
#include <cstdio>
#include <memory>
#include <set>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/layout.h"
#include "server/catalogue/folder.h"
#include "xclbin/reader.h"

namespace polaris::cli {
namespace {

using server::ApprovedXclbin;
using server::ArgumentType;
using server::Signature;
using xclbin::Bank;
using xclbin::ComputeUnit;
using xclbin::Kernel;
using xclbin::Metadata;
using xclbin::Parameter;

constexpr Option kInspectOptions[] = {
    {"json", "", "Print JSON, with sizes in bytes."},
    {"registers", "", "List the registers of each compute unit."}};

// As `v++ --target` spells it.
const char* Name(xclbin::Target target) {
  constexpr const char* kNames[] = {"hw", "hw_emu", "sw_emu"};
  return kNames[static_cast<int>(target)];
}

const char* Name(Bank::Kind kind) {
  constexpr const char* kNames[] = {"ddr",  "hbm",    "plram",
                                    "host", "stream", "other"};
  return kNames[static_cast<int>(kind)];
}

const char* Name(ArgumentType::Source source) {
  constexpr const char* kNames[] = {"xclbin", "ambiguous", "rule"};
  return kNames[static_cast<int>(source)];
}

// Empty if the file has none.
std::string UuidOf(const Metadata& file) {
  if (file.uuid == decltype(file.uuid){}) return "";
  std::string text;
  for (size_t i = 0; i < file.uuid.size(); ++i) {
    const bool dash = i == 4 || i == 6 || i == 8 || i == 10;
    absl::StrAppendFormat(&text, "%s%02x", dash ? "-" : "", file.uuid[i]);
  }
  return text;
}

Json ToJson(const Parameter& parameter) {
  return {{"name", parameter.name},
          {"kind", KindName(parameter.kind)},
          {"size", parameter.size},
          {"type", parameter.type}};
}

Json ToJson(const Kernel& kernel, const Signature& signature) {
  Json result = {
      {"name", kernel.name},         {"free_running", kernel.free_running},
      {"parameters", Json::array()}, {"streams", Json::array()},
      {"hidden", Json::array()},     {"compute_units", Json::array()}};
  for (size_t i = 0; i < signature.size(); ++i) {
    const Parameter& each = kernel.parameters[i];
    result["parameters"].push_back({{"name", each.name},
                                    {"kind", KindName(signature[i].kind)},
                                    {"size", each.size},
                                    {"type", signature[i].name},
                                    {"id", each.id},
                                    {"type_source", Name(signature[i].source)},
                                    {"xclbin_type", each.type},
                                    {"offset", each.offset}});
  }
  for (const xclbin::Stream& each : kernel.streams) {
    result["streams"].push_back(
        {{"name", each.name}, {"type", each.type}, {"id", each.id}});
  }
  for (const Parameter& each : kernel.hidden) {
    result["hidden"].push_back(ToJson(each));
  }
  for (const ComputeUnit& each : kernel.units) {
    result["compute_units"].push_back(
        {{"name", each.name},
         {"address", each.address == ComputeUnit::kNoAddress
                         ? Json()
                         : Json(each.address)},
         {"banks", each.banks}});
  }
  return result;
}

Json ToJson(const ApprovedXclbin& approved) {
  const Metadata& file = approved.metadata();
  Json kernels = Json::array();
  for (size_t i = 0; i < file.kernels.size(); ++i) {
    kernels.push_back(ToJson(file.kernels[i], approved.signatures[i]));
  }
  Json banks = Json::array();
  for (const Bank& bank : file.banks) {
    banks.push_back({{"index", banks.size()},
                     {"tag", bank.tag},
                     {"kind", Name(bank.kind)},
                     {"size", bank.size},
                     {"enabled", bank.used},
                     {"members", bank.members}});
  }
  return {{"target", Name(file.target)},
          {"platform", file.platform},
          {"uuid", UuidOf(file)},
          {"interface_uuid", file.interface_uuid},
          {"packed", file.packed_version != 0},
          {"kernels", kernels},
          {"banks", banks}};
}

// Such as "HBM[0] or HBM[2]". A group stands for its members, and a tag that is
// blank or repeats is followed by its bank's index.
std::string NameBanks(const std::vector<uint32_t>& wired,
                      const std::vector<Bank>& banks) {
  std::set<uint32_t> shown(wired.begin(), wired.end());
  for (const uint32_t index : wired) {
    for (const uint32_t member : banks[index].members) shown.erase(member);
  }
  return absl::StrJoin(shown, " or ", [&](std::string* out, uint32_t index) {
    const std::string& tag = banks[index].tag;
    const auto same = [&](const Bank& bank) { return bank.tag == tag; };
    absl::StrAppend(out, tag);
    if (tag.empty() || std::count_if(banks.begin(), banks.end(), same) > 1) {
      absl::StrAppend(out, "#", index);
    }
  });
}

Cells ArgumentRow(std::string id, const Parameter& parameter) {
  const bool buffer = parameter.kind == Parameter::Kind::kBuffer;
  return {std::move(id), parameter.name, KindName(parameter.kind),
          buffer ? "" : std::to_string(parameter.size), parameter.type};
}

// The parameter with the type that applies to it, and where that comes from.
Parameter WithType(Parameter parameter, const ArgumentType& type) {
  parameter.kind = type.kind;
  if (type.is_ambiguous()) {
    absl::StrAppend(&parameter.type, " (ambiguous)");
  } else if (type.name != parameter.type) {
    parameter.type = absl::StrCat(type.name, " (by its rule; the file says ",
                                  parameter.type, ")");
  }
  return parameter;
}

void PrintArguments(const Kernel& kernel, const Signature& signature) {
  std::vector<Cells> rows(1 + kernel.parameters.size() + kernel.streams.size());
  rows[0] = {"ID", "ARGUMENT", "KIND", "BYTES", "TYPE"};
  for (size_t i = 0; i < signature.size(); ++i) {
    const Parameter each = WithType(kernel.parameters[i], signature[i]);
    rows[1 + each.id] = ArgumentRow(std::to_string(each.id), each);
  }
  for (const xclbin::Stream& each : kernel.streams) {
    rows[1 + each.id] = {std::to_string(each.id), each.name, "stream", "",
                         each.type};
  }
  for (const Parameter& each : kernel.hidden) {
    rows.push_back(ArgumentRow("hidden", each));
  }
  if (rows.size() > 1) PrintColumns("  ", rows);
}

void PrintUnits(const Kernel& kernel, const std::vector<Bank>& banks) {
  std::vector<Cells> rows = {{"COMPUTE UNIT", "WIRING"}};
  for (const ComputeUnit& unit : kernel.units) {
    std::vector<std::string> wires;
    for (size_t i = 0; i < unit.banks.size(); ++i) {
      if (unit.banks[i].empty()) continue;
      wires.push_back(absl::StrCat(kernel.parameters[i].name, ": ",
                                   NameBanks(unit.banks[i], banks)));
    }
    rows.push_back(
        {unit.name, wires.empty() ? "none" : absl::StrJoin(wires, ", ")});
  }
  if (kernel.units.empty()) rows = {{"No compute units"}};
  PrintColumns("  ", rows);
}

void PrintBanks(const std::vector<Bank>& banks) {
  if (banks.empty()) {
    absl::PrintF("\nNo banks\n");
    return;
  }
  std::vector<Cells> rows = {{"INDEX", "TAG", "KIND", "SIZE", ""}};
  for (size_t i = 0; i < banks.size(); ++i) {
    const Bank& bank = banks[i];
    std::string note = bank.used ? "" : "unused";
    if (bank.used && !bank.members.empty()) {
      note = absl::StrCat("group of ", absl::StrJoin(bank.members, ", "));
    }
    const bool stream = bank.kind == Bank::Kind::kStream;
    rows.push_back({std::to_string(i), bank.tag, Name(bank.kind),
                    stream ? "" : FormatByteSize(bank.size), note});
  }
  absl::PrintF("\nBanks\n");
  PrintColumns("  ", rows);
}

std::string DescribeTarget(const Metadata& file) {
  if (file.packed_version == 0) return Name(file.target);
  return absl::StrCat("emulated devices only (from `polarisctl pack`, format ",
                      file.packed_version, ")");
}

void Print(const ApprovedXclbin& approved) {
  const Metadata& file = approved.metadata();
  const auto stated = [](const std::string& text) {
    return text.empty() ? "not stated" : text;
  };
  PrintColumns("", {{"Target", DescribeTarget(file)},
                    {"Platform", stated(file.platform)},
                    {"UUID", stated(UuidOf(file))},
                    {"Interface UUID", stated(file.interface_uuid)}});
  if (file.kernels.empty()) absl::PrintF("\nNo kernels\n");
  for (size_t i = 0; i < file.kernels.size(); ++i) {
    const Kernel& kernel = file.kernels[i];
    absl::PrintF(
        "\nKernel %s%s\n", kernel.name,
        kernel.free_running ? " (free-running; cannot be launched)" : "");
    PrintArguments(kernel, approved.signatures[i]);
    PrintUnits(kernel, file.banks);
  }
  PrintBanks(file.banks);
}

void PrintRegisters(const Metadata& file) {
  const auto hex = [](uint64_t number) {
    return absl::StrFormat("0x%02x", number);
  };
  std::vector<Cells> rows = {
      {"COMPUTE UNIT", "REGISTER", "OFFSET", "ADDRESS", "BYTES"}};
  for (const Kernel& kernel : file.kernels) {
    for (const ComputeUnit& unit : kernel.units) {
      if (unit.address == ComputeUnit::kNoAddress) continue;
      const auto add = [&](const std::string& name, uint64_t offset,
                           uint64_t size) {
        rows.push_back({unit.name, name, hex(offset),
                        hex(unit.address + offset), std::to_string(size)});
      };
      if (!kernel.free_running) add("(control)", 0, sizeof(uint32_t));
      for (const Parameter& each : kernel.parameters) {
        add(each.name, each.offset,
            each.kind == Parameter::Kind::kBuffer ? sizeof(uint64_t)
                                                  : each.size);
      }
    }
  }
  PrintColumns("", rows);
}

absl::StatusOr<int> Inspect(const CommandLine& line) {
  if (line.operands.empty()) return Invalid("name the xclbin file to inspect");
  if (line.operands.size() > 1) {
    return Invalid("unexpected argument ", Quoted(line.operands[1]),
                   "; inspect takes one file");
  }
  const std::string& path = line.operands[0];
  absl::StatusOr<xclbin::Image> read = xclbin::ReadFile(path);
  if (!read.ok()) return Prefixed(read.status(), Quoted(path), ": ");
  const auto image = std::make_shared<const xclbin::Image>(*std::move(read));
  auto approved = server::XclbinFolder::WithRulesBeside(path, image);
  // Whoever must mend the rules needs to see the kernels.
  if (!approved.ok()) {
    absl::FPrintF(stderr, "polarisctl: %s is shown without size rules: %s\n",
                  Quoted(path), Printable(approved.status().message()));
    ASSIGN_OR_RETURN(approved, ApprovedXclbin::Create(path, image, {}));
  }
  if (line.Has("json")) {
    absl::PrintF("%s\n", ToJson(**approved).dump(2));
  } else if (line.Has("registers")) {
    PrintRegisters((*approved)->metadata());
  } else {
    Print(**approved);
  }
  return 0;
}

}  // namespace

const Command kInspect = {
    "inspect",         "Show the kernels and banks of an xclbin file.",
    R"(FILE [OPTIONS]

Shows an xclbin's target, platform, kernels, arguments, compute units and banks.
The types of arguments are those that its size rules state, if these lie beside
it. It needs no daemon and no card.
)", kInspectOptions,
    Operands::kSome,   Inspect};

}  // namespace polaris::cli
