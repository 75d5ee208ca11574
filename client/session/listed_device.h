#ifndef CLIENT_SESSION_LISTED_DEVICE_H_
#define CLIENT_SESSION_LISTED_DEVICE_H_

#include <string>
#include <vector>

#include "polaris/v1/accelerator.pb.h"

namespace polaris::internal {

// A device as its daemon listed it. See polaris::DeviceInfo for the fields.
struct ListedDevice {
  static std::vector<ListedDevice> AllOf(const v1::ListDevicesResponse& listing,
                                         const std::string& server) {
    std::vector<ListedDevice> all;
    for (const v1::Device& device : listing.devices()) {
      all.push_back({device, server, listing.daemon_version(),
                     static_cast<int>(listing.sessions())});
    }
    return all;
  }

  v1::Device device;
  std::string server;
  std::string server_version;
  int sessions;
  int index = static_cast<int>(device.id());
  int id = index;
  bool available = true;
};

}  // namespace polaris::internal

#endif  // CLIENT_SESSION_LISTED_DEVICE_H_
