#include "cli/device_list.h"

#include <algorithm>
#include <string>
#include <utility>

#include "base/status.h"

namespace polaris::cli {

absl::StatusOr<DeviceList> DeviceList::Take() {
  const DaemonList found = FindDaemons();
  if (!found.problem.empty()) return absl::UnavailableError(found.problem);
  DeviceList list;
  for (const RemoteDaemon& daemon : found.daemons) {
    for (DeviceInfo device :
         list.daemons_.emplace_back(daemon.info()).devices) {
      device.id = static_cast<int>(list.devices_.size());
      list.devices_.push_back(std::move(device));
      list.owners_.push_back(daemon);
    }
  }
  return list;
}

absl::Status DeviceList::Check(int id) const {
  if (id >= 0 && id < std::ssize(devices_)) return absl::OkStatus();
  if (!devices_.empty()) {
    return Invalid("there is no device ", id, "; the ",
                   daemons_.size() > 1 ? "pool" : "daemon", " has ",
                   devices_.size());
  }
  std::string reasons;
  for (const DaemonInfo& daemon : daemons_) {
    if (!daemon.answered) continue;
    absl::StrAppend(&reasons, reasons.empty() ? "" : "; ", daemon.server,
                    " has no device: ", daemon.why_no_devices);
  }
  return absl::FailedPreconditionError(reasons);
}

absl::StatusOr<Device> DeviceList::Open(int id) const {
  RETURN_IF_ERROR(Check(id));
  return owners_[id].OpenDevice(devices_[id].index);
}

}  // namespace polaris::cli
