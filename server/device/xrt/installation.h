// Which XRT this machine has.
#ifndef SERVER_DEVICE_XRT_INSTALLATION_H_
#define SERVER_DEVICE_XRT_INSTALLATION_H_

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"

namespace polaris::server::xrt_backend {

// XRT's API, and the part of it that talks to the driver.
inline constexpr char kApiLibrary[] = "libxrt_coreutil.so.2";
inline constexpr char kShimLibrary[] = "libxrt_core.so.2";

struct InstalledXrt {
  // A value for XILINX_XRT. Empty if it is among the system's libraries.
  std::filesystem::path root;
  std::filesystem::path libraries;
  // Such as "2.13", from the name of a library's file. Empty if that has none.
  std::string version;
};

// Looks in $XILINX_XRT, in /opt/xilinx/xrt, and then among the system's
// libraries, which loads XRT into this process.
absl::StatusOr<InstalledXrt> FindXrt();

// The XRT that has this file as its kShimLibrary.
InstalledXrt XrtWith(const std::filesystem::path& shim);

}  // namespace polaris::server::xrt_backend

#endif  // SERVER_DEVICE_XRT_INSTALLATION_H_
