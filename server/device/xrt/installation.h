// Which XRT this machine has.
#ifndef SERVER_DEVICE_XRT_INSTALLATION_H_
#define SERVER_DEVICE_XRT_INSTALLATION_H_

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "server/device/xrt/abi.h"

namespace polaris::server::xrt_backend {

struct InstalledXrt {
  // A value for XILINX_XRT. Empty if XRT is among the system's libraries.
  std::filesystem::path root;
  std::filesystem::path libraries;
  // Such as "2.13", from the name of a library's file. Empty if the name has no
  // version.
  std::string version;
};

// Looks in $XILINX_XRT, in /opt/xilinx/xrt, and then among the system's
// libraries, which loads XRT into this process.
absl::StatusOr<InstalledXrt> FindXrt();

// Describes the XRT whose kShimLibrary is the file `shim`.
InstalledXrt DescribeXrt(const std::filesystem::path& shim);

}  // namespace polaris::server::xrt_backend

#endif  // SERVER_DEVICE_XRT_INSTALLATION_H_
