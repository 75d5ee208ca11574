// Which XRT this machine has.
#ifndef SERVER_DEVICE_XRT_INSTALLATION_H_
#define SERVER_DEVICE_XRT_INSTALLATION_H_

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "server/device/xrt/abi.h"

namespace polaris::server::xrt_backend {

struct InstalledXrt {
  // A value for XILINX_XRT with which XRT finds `libraries`. Empty if there is
  // none, as with Debian's XRT 2.13.
  std::filesystem::path root;
  std::filesystem::path libraries;
  // Such as "2.13", from the name of a library's file. Empty if the name has no
  // version.
  std::string version;

  // Whether the version is known, and is 2.`minor` or a later 2.x.
  bool IsAtLeast(int minor) const;
};

// Looks in the library folders of $XILINX_XRT and of /opt/xilinx/xrt, and then
// among the system's libraries, which loads XRT into this process.
absl::StatusOr<InstalledXrt> FindXrt();

// Describes the XRT whose kShimLibrary is the file `shim`.
InstalledXrt DescribeXrt(const std::filesystem::path& shim);

}  // namespace polaris::server::xrt_backend

#endif  // SERVER_DEVICE_XRT_INSTALLATION_H_
