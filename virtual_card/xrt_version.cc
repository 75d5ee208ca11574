#include "virtual_card/xrt_version.h"

#if __has_include(<xrt/detail/version.h>)
#include <xrt/detail/version.h>
#else
#include <version.h>
#endif

#include <dlfcn.h>
#include <unistd.h>

#include <climits>
#include <cstdlib>
#include <system_error>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "virtual_card/entries.h"

namespace polaris::virtual_card {
namespace {

constexpr char kShimLibrary[] = "libxrt_core.so.2";

}  // namespace

InstalledXrt XrtWith(const std::filesystem::path& shim) {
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
    InstalledXrt xrt = XrtWith(shim);
    xrt.root = root;
    return xrt;
  }
  void* const library = dlopen(kXrtLibrary, RTLD_LAZY);
  char origin[PATH_MAX];
  if (library == nullptr || dlinfo(library, RTLD_DI_ORIGIN, origin) != 0) {
    return absl::NotFoundError(absl::StrCat(
        "cannot find XRT (", dlerror(),
        "); set XILINX_XRT, or install it as `polarisctl doctor` says"));
  }
  return XrtWith(std::filesystem::path(origin) / kShimLibrary);
}

std::string BuiltForXrt() {
  return absl::StrCat(XRT_MAJOR(XRT_VERSION_CODE), ".",
                      XRT_MINOR(XRT_VERSION_CODE));
}

absl::Status CheckXrtVersion(const InstalledXrt& xrt) {
  if (xrt.version.empty() || xrt.version == BuiltForXrt()) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(
      absl::StrCat("this is XRT ", xrt.version, " (", xrt.libraries.string(),
                   "), but the package was built for XRT ", BuiltForXrt(),
                   "; use that version, or build polarisd against this one"));
}

}  // namespace polaris::virtual_card
