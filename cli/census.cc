#include "cli/census.h"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>

#include "absl/time/clock.h"
#include "base/status.h"
#include "client/access.h"
#include "client/c_api/handles.h"
#include "client/remote/device_info.h"

namespace polaris::cli {

absl::StatusOr<Census> Census::Take() {
  ASSIGN_OR_RETURN(const internal::Destination where,
                   internal::ReadDestination({}));
  Census census;
  census.settings_ = where.settings;
  census.daemons_ = internal::Survey(where);
  if (std::none_of(census.daemons_.begin(), census.daemons_.end(),
                   [](const auto& each) { return each.status.ok(); })) {
    return internal::NobodyAnswers(census.daemons_);
  }
  for (const internal::Answer& daemon : census.daemons_) {
    for (DeviceInfo& device :
         internal::ToDeviceInfo(daemon.listing, daemon.server)) {
      device.id = static_cast<int>(census.devices_.size());
      census.devices_.push_back(std::move(device));
      census.peers_.push_back(daemon.peer);
    }
  }
  return census;
}

absl::Status Census::Check(int id) const {
  if (id >= 0 && id < std::ssize(devices_)) return absl::OkStatus();
  if (!devices_.empty()) {
    return Invalid("there is no device ", id, "; the ",
                   daemons_.size() > 1 ? "pool" : "daemon", " has ",
                   devices_.size());
  }
  std::string reasons;
  for (const internal::Answer& daemon : daemons_) {
    if (!daemon.status.ok()) continue;
    absl::StrAppend(&reasons, reasons.empty() ? "" : "; ", daemon.server,
                    " has no device: ", daemon.listing.problem());
  }
  return absl::FailedPreconditionError(reasons);
}

absl::StatusOr<Device> Census::Open(int id) const {
  RETURN_IF_ERROR(Check(id));
  auto connection = internal::Connection::Open(
      {peers_[id]}, settings_, absl::Now() + internal::kDialTimeout);
  if (!connection.ok()) {
    return internal::NoSession({{devices_[id].server, connection.status()}});
  }
  return internal::Bridge::MakeDevice(
      new polaris_device_t(internal::Access::MakeDevice(
          *std::move(connection), std::make_shared<DeviceInfo>(devices_[id]))));
}

}  // namespace polaris::cli
