// LoadXrt() and Card::Open(), for a program that does not link XRT.
#include <dlfcn.h>

#include "base/status.h"
#include "server/device/package_file.h"
#include "server/device/xrt/plugin.h"
#include "server/device/xrt/xrt_device.h"

namespace polaris::server::xrt_backend {
namespace {

absl::StatusOr<CardOpener> LoadPlugin() {
  ASSIGN_OR_RETURN(const std::string path,
                   FindPackageFile("device/xrt/libpolaris_xrt.so"));
  // XRT's own plug-ins look for its symbols in the whole process.
  void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);
  void* const opener = library ? dlsym(library, kOpenerSymbol) : nullptr;
  if (opener != nullptr) return *static_cast<const CardOpener*>(opener);
  return absl::FailedPreconditionError(absl::StrCat(
      "serving a card needs XRT, which does not load (", dlerror(),
      "); `polarisctl doctor` says how to get it, or use --device=emulated"));
}

const absl::StatusOr<CardOpener>& Plugin() {
  static const auto& opener = *new absl::StatusOr<CardOpener>(LoadPlugin());
  return opener;
}

}  // namespace

absl::Status LoadXrt() { return Plugin().status(); }

absl::StatusOr<std::unique_ptr<Card>> Card::Open(const std::string& bdf) {
  ASSIGN_OR_RETURN(const CardOpener open, Plugin());
  return open(bdf);
}

}  // namespace polaris::server::xrt_backend
