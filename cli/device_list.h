// The devices of $POLARIS_SERVER under the IDs that polarisctl uses. The
// library orders a pool anew for each process, but an ID on a command line must
// mean what an earlier `polarisctl devices` showed. So these follow the order
// of the servers.
#ifndef CLI_DEVICE_LIST_H_
#define CLI_DEVICE_LIST_H_

#include <vector>

#include "absl/status/statusor.h"
#include "polaris/admin.h"

namespace polaris::cli {

class DeviceList {
 public:
  // Opens no session. Fails if no daemon answers; full and draining ones do.
  static absl::StatusOr<DeviceList> Take();

  // Includes the daemons that did not answer.
  const std::vector<DaemonInfo>& daemons() const { return daemons_; }
  const std::vector<DeviceInfo>& devices() const { return devices_; }

  // Fails, saying why, if there is no such device.
  absl::Status Check(int id) const;
  // Opens exactly this device, in a session of its own.
  absl::StatusOr<Device> Open(int id) const;

 private:
  std::vector<DaemonInfo> daemons_;
  std::vector<DeviceInfo> devices_;
  // The daemon of each device.
  std::vector<RemoteDaemon> owners_;
};

}  // namespace polaris::cli

#endif  // CLI_DEVICE_LIST_H_
