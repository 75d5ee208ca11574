#include "server/device/xrt/installation.h"

#include <dlfcn.h>
#include <unistd.h>

#include <climits>
#include <cstdlib>
#include <system_error>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace polaris::server::xrt_backend {
namespace {

// Where a build of XRT may keep its libraries, under its root.
constexpr const char* kLibraryFolders[] = {"lib", "lib64",
                                           "lib/x86_64-linux-gnu"};

// Up to 2.19, XRT looks for its parts in $XILINX_XRT/lib, wherever they were
// installed. Later versions look in the folder that they were built for.
std::filesystem::path RootOfXrt(const InstalledXrt& xrt) {
  const std::string libraries = xrt.libraries.lexically_normal();
  for (const absl::string_view folder : kLibraryFolders) {
    if (folder != "lib" && !xrt.IsAtLeast(20)) continue;
    absl::string_view root = libraries;
    if (absl::ConsumeSuffix(&root, absl::StrCat("/", folder))) {
      return root.empty() ? "/" : std::string(root);
    }
  }
  return {};
}

}  // namespace

bool InstalledXrt::IsAtLeast(int minor) const {
  absl::string_view rest = version;
  int own = 0;
  return absl::ConsumePrefix(&rest, "2.") && absl::SimpleAtoi(rest, &own) &&
         own >= minor;
}

InstalledXrt DescribeXrt(const std::filesystem::path& shim) {
  std::error_code missing;
  // Such as libxrt_core.so.2.13.466.
  const std::vector<std::string> parts = absl::StrSplit(
      std::filesystem::canonical(shim, missing).filename().string(), '.');
  InstalledXrt xrt;
  xrt.libraries = shim.parent_path();
  if (parts.size() >= 4) xrt.version = absl::StrCat(parts[2], ".", parts[3]);
  xrt.root = RootOfXrt(xrt);
  return xrt;
}

absl::StatusOr<InstalledXrt> FindXrt() {
  const char* const chosen = std::getenv("XILINX_XRT");
  for (const char* root : {chosen, "/opt/xilinx/xrt"}) {
    if (root == nullptr || *root == '\0') continue;
    for (const char* folder : kLibraryFolders) {
      const std::filesystem::path shim =
          std::filesystem::absolute(root) / folder / kShimLibrary;
      if (access(shim.c_str(), F_OK) == 0) return DescribeXrt(shim);
    }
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
