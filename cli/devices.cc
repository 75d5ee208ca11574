// polarisctl devices
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/device_list.h"
#include "cli/layout.h"
#include "polaris/client.h"

namespace polaris::cli {
namespace {

constexpr Option kDevicesOptions[] = {
    {"json", "", "Print JSON, with sizes in bytes."}};

Json OrNull(const std::optional<double>& reading) {
  return reading ? Json(*reading) : Json();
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
          {"sessions", device.sessions},
          {"running_launches", device.running_launches},
          {"waiting_launches", device.waiting_launches},
          {"temperature_celsius", OrNull(device.temperature_celsius)},
          {"power_watts", OrNull(device.power_watts)},
          {"reserved_by", device.reserved_by},
          {"reserved_seconds",
           std::chrono::duration<double>(device.reserved_for).count()},
          {"waiting_tenants", device.waiting_tenants},
          {"banks", banks},
          {"kernels", kernels}};
}

void PrintLine(const std::string& line) {
  absl::PrintF("%s\n", Printable(line));
}

std::string DescribeArguments(const KernelInfo& kernel) {
  return absl::StrCat(
      absl::StrJoin(kernel.parameters, ", ",
                    [](std::string* out, const ParameterInfo& each) {
                      absl::StrAppend(out, each.type, " ", each.name);
                    }),
      kernel.free_running    ? " (free-running)"
      : kernel.has_size_rule ? ""
                             : " (no size rule)",
      kernel.stateful ? " (stateful)" : "");
}

void Print(const DeviceInfo& device) {
  PrintLine(absl::StrFormat("Device %d: %s, platform %s, at %s", device.id,
                            device.name, device.platform, device.server));
  if (!device.problem.empty()) PrintLine("  Not working: " + device.problem);
  if (!device.reserved_by.empty()) {
    PrintLine(absl::StrCat("  Reserved by ", device.reserved_by, " (session ",
                           device.reserving_session, "), for another ",
                           FormatRoughly(device.reserved_for)));
  }
  if (!device.waiting_tenants.empty()) {
    PrintLine("  Waiting to reserve it: " +
              absl::StrJoin(device.waiting_tenants, ", "));
  }
  PrintLine(absl::StrFormat(
      "  Launches: %d running, %d waiting; sessions of its daemon: %d",
      device.running_launches, device.waiting_launches, device.sessions));
  if (device.temperature_celsius) {
    absl::PrintF("  Temperature: %.0f C\n", *device.temperature_celsius);
  }
  if (device.power_watts)
    absl::PrintF("  Power: %.1f W\n", *device.power_watts);
  PrintLine("  Loaded xclbin: " +
            (device.loaded_xclbin.empty() ? "none" : device.loaded_xclbin));
  if (!device.hung_compute_units.empty()) {
    PrintLine("  Hung compute units: " +
              absl::StrJoin(device.hung_compute_units, ", "));
  }
  if (device.saved_bytes > 0) {
    PrintLine("  Saved on the host: " + FormatByteSize(device.saved_bytes));
  }
  std::vector<Cells> banks = {{"BANK", "SIZE", "FREE"}};
  for (const BankInfo& bank : device.banks) {
    banks.push_back({bank.tag, FormatByteSize(bank.size),
                     FormatByteSize(bank.size - bank.used)});
  }
  PrintColumns("  ", std::move(banks));
  std::vector<Cells> kernels = {{"KERNEL", "XCLBIN", "UNITS", "ARGUMENTS"}};
  for (const KernelInfo& kernel : device.kernels) {
    kernels.push_back({kernel.name, kernel.xclbin,
                       std::to_string(kernel.compute_units.size()),
                       DescribeArguments(kernel)});
  }
  PrintColumns("  ", std::move(kernels));
}

// Why a daemon is of no use to a new client; empty if it is.
std::string TroubleOf(const DaemonInfo& daemon) {
  if (!daemon.refusal.empty() || !daemon.devices.empty()) return daemon.refusal;
  return "it has no device: " + daemon.why_no_devices;
}

void PrintAsJson(const DeviceList& list) {
  Json devices = Json::array();
  for (const DeviceInfo& device : list.devices()) {
    devices.push_back(ToJson(device));
  }
  Json daemons = Json::array();
  for (const DaemonInfo& daemon : list.daemons()) {
    daemons.push_back(
        {{"server", daemon.server}, {"problem", TroubleOf(daemon)}});
  }
  PrintJson({{"devices", devices}, {"daemons", daemons}});
}

absl::StatusOr<int> Devices(const CommandLine& line) {
  ASSIGN_OR_RETURN(const DeviceList list, DeviceList::Take());
  if (line.Has("json")) {
    PrintAsJson(list);
    return 0;
  }
  RETURN_IF_ERROR(list.Check(0));
  for (const DeviceInfo& device : list.devices()) Print(device);
  for (const DaemonInfo& daemon : list.daemons()) {
    if (const std::string trouble = TroubleOf(daemon); !trouble.empty()) {
      PrintLine(
          absl::StrCat("New clients skip ", daemon.server, ": ", trouble));
    }
  }
  return 0;
}

}  // namespace

const Command kDevices = {
    "devices",       "List the devices, their memory and their kernels.",
    R"([OPTIONS]

Lists the devices of $POLARIS_SERVER, with their load, their memory and their
kernels. Those of a pool are numbered in the order of its servers.
)",    kDevicesOptions,
    Operands::kNone, Devices};

}  // namespace polaris::cli
