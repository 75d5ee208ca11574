// polarisctl devices
#include <nlohmann/json.hpp>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"
#include "client/cli/commands.h"
#include "polaris/client.h"

namespace polaris::cli {
namespace {

using Json = nlohmann::ordered_json;

constexpr Option kDevicesOptions[] = {
    {"json", "", "Print JSON, with sizes in bytes."}};

const char* KindName(ParameterInfo::Kind kind) {
  switch (kind) {
    case ParameterInfo::Kind::kBuffer:
      return "buffer";
    case ParameterInfo::Kind::kInt:
      return "int";
    case ParameterInfo::Kind::kUint:
      return "uint";
    case ParameterInfo::Kind::kFloat:
      return "float";
    case ParameterInfo::Kind::kRaw:
      break;
  }
  return "raw";
}

Json ToJson(const KernelInfo& kernel) {
  Json parameters = Json::array();
  for (const ParameterInfo& each : kernel.parameters) {
    parameters.push_back({{"name", each.name},
                          {"kind", KindName(each.kind)},
                          {"size", each.size},
                          {"type", each.type},
                          {"read_only", each.read_only}});
  }
  return {{"name", kernel.name},
          {"parameters", parameters},
          {"compute_units", kernel.compute_units},
          {"has_size_rule", kernel.has_size_rule},
          {"xclbin", kernel.xclbin},
          {"free_running", kernel.free_running},
          {"stateful", kernel.stateful}};
}

Json ToJson(const DeviceInfo& device) {
  Json banks = Json::array();
  for (const BankInfo& bank : device.banks) {
    banks.push_back({{"index", bank.index},
                     {"tag", bank.tag},
                     {"size", bank.size},
                     {"used", bank.used}});
  }
  Json kernels = Json::array();
  for (const KernelInfo& kernel : device.kernels) {
    kernels.push_back(ToJson(kernel));
  }
  return {{"id", device.id},
          {"name", device.name},
          {"platform", device.platform},
          {"server", device.server},
          {"server_version", device.server_version},
          {"problem", device.problem},
          {"loaded_xclbin", device.loaded_xclbin},
          {"saved_bytes", device.saved_bytes},
          {"hung_compute_units", device.hung_compute_units},
          {"banks", banks},
          {"kernels", kernels}};
}

void PrintLine(const std::string& line) {
  absl::PrintF("%s\n", Printable(line));
}

void Print(const DeviceInfo& device) {
  PrintLine(absl::StrFormat("Device %d: %s, platform %s, at %s", device.id,
                            device.name, device.platform, device.server));
  if (!device.problem.empty()) PrintLine("  Not working: " + device.problem);
  PrintLine("  Loaded xclbin: " +
            (device.loaded_xclbin.empty() ? "none" : device.loaded_xclbin));
  if (!device.hung_compute_units.empty()) {
    PrintLine("  Hung compute units: " +
              absl::StrJoin(device.hung_compute_units, ", "));
  }
  if (device.saved_bytes > 0) {
    PrintLine("  Saved on the host: " + FormatByteSize(device.saved_bytes));
  }
  PrintLine(absl::StrFormat("  %-18s %10s %10s", "BANK", "SIZE", "FREE"));
  for (const BankInfo& bank : device.banks) {
    PrintLine(absl::StrFormat("  %-18s %10s %10s", bank.tag,
                              FormatByteSize(bank.size),
                              FormatByteSize(bank.size - bank.used)));
  }
  PrintLine(absl::StrFormat("  %-18s %-12s %5s  %s", "KERNEL", "XCLBIN",
                            "UNITS", "ARGUMENTS"));
  for (const KernelInfo& kernel : device.kernels) {
    PrintLine(absl::StrFormat(
        "  %-18s %-12s %5d  %s%s%s", kernel.name, kernel.xclbin,
        kernel.compute_units.size(),
        absl::StrJoin(kernel.parameters, ", ",
                      [](std::string* out, const ParameterInfo& each) {
                        absl::StrAppend(out, each.type, " ", each.name);
                      }),
        kernel.free_running    ? " (free-running)"
        : kernel.has_size_rule ? ""
                               : " (no size rule)",
        kernel.stateful ? " (stateful)" : ""));
  }
}

absl::StatusOr<int> Devices(const CommandLine& line) {
  if (!line.operands.empty()) {
    return Invalid("unexpected argument ", Quoted(line.operands[0]));
  }
  const Client client;
  const std::vector<DeviceInfo> devices = client.ListDevices();
  if (!line.Has("json")) {
    // This fails, and says why there is none.
    if (devices.empty()) Print(client.OpenDevice().info());
    for (const DeviceInfo& device : devices) Print(device);
    return 0;
  }
  Json all = Json::array();
  for (const DeviceInfo& device : devices) all.push_back(ToJson(device));
  absl::PrintF("%s\n",
               Json{{"devices", all}}.dump(2, ' ', /*ensure_ascii=*/true,
                                           Json::error_handler_t::replace));
  return 0;
}

}  // namespace

const Command kDevices = {"devices",
                          "List the devices, their memory and their kernels.",
                          R"([OPTIONS]

Lists the devices of $POLARIS_SERVER, with their memory and their kernels.
)",
                          kDevicesOptions,
                          /*wraps_program=*/false,
                          Devices};

}  // namespace polaris::cli
