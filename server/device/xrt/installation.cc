#include "server/device/xrt/installation.h"

#include <dlfcn.h>
#include <unistd.h>

#include <climits>
#include <cstdlib>
#include <system_error>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace polaris::server::xrt_backend {

InstalledXrt DescribeXrt(const std::filesystem::path& shim) {
  std::error_code missing;
  // Such as libxrt_core.so.2.13.466.
  const std::vector<std::string> parts = absl::StrSplit(
      std::filesystem::canonical(shim, missing).filename().string(), '.');
  return {{},
          shim.parent_path(),
          parts.size() < 4 ? "" : absl::StrCat(parts[2], ".", parts[3])};
}

absl::StatusOr<InstalledXrt> FindXrt() {
  const char* const chosen = std::getenv("XILINX_XRT");
  for (const char* place : {chosen, "/opt/xilinx/xrt"}) {
    if (place == nullptr || *place == '\0') continue;
    const std::filesystem::path root = std::filesystem::absolute(place);
    const std::filesystem::path shim = root / "lib" / kShimLibrary;
    if (access(shim.c_str(), F_OK) != 0) continue;
    InstalledXrt xrt = DescribeXrt(shim);
    xrt.root = root;
    return xrt;
  }
  void* const library = dlopen(kApiLibrary, RTLD_LAZY);
  char origin[PATH_MAX];
  if (library == nullptr || dlinfo(library, RTLD_DI_ORIGIN, origin) != 0) {
    return absl::NotFoundError(absl::StrCat(
        "XRT was not found (", dlerror(),
        "); set XILINX_XRT, or install it as `polarisctl doctor` says"));
  }
  return DescribeXrt(std::filesystem::path(origin) / kShimLibrary);
}

}  // namespace polaris::server::xrt_backend
