// Which XRT this machine has, and which one this build is for.
#ifndef VIRTUAL_CARD_XRT_VERSION_H_
#define VIRTUAL_CARD_XRT_VERSION_H_

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"

namespace polaris::virtual_card {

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

// The XRT that has this file as its libxrt_core.
InstalledXrt XrtWith(const std::filesystem::path& shim);

// Such as "2.13".
std::string BuiltForXrt();

// Fails, naming both versions, if it is known to be another one than that.
absl::Status CheckXrtVersion(const InstalledXrt& xrt);

}  // namespace polaris::virtual_card

#endif  // VIRTUAL_CARD_XRT_VERSION_H_
