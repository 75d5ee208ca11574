#ifndef SERVER_DEVICE_PACKAGE_FILE_H_
#define SERVER_DEVICE_PACKAGE_FILE_H_

#include <unistd.h>

#include <filesystem>
#include <string>
#include <system_error>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace polaris::server {

// The path of a file that came with the daemon, in the package's lib/polaris/.
// `built` is where Bazel leaves it, from the daemon's own folder.
inline absl::StatusOr<std::string> FindPackageFile(
    const std::filesystem::path& built) {
  std::error_code error;
  const std::filesystem::path folder =
      std::filesystem::read_symlink("/proc/self/exe", error).parent_path();
  const std::string installed =
      folder.parent_path() / "lib/polaris" / built.filename();
  for (const std::string& path : {installed, (folder / built).string()}) {
    if (access(path.c_str(), F_OK) == 0) return path;
  }
  return absl::InternalError(absl::StrCat(
      "the daemon's ", installed, " is missing; install the whole package"));
}

}  // namespace polaris::server

#endif  // SERVER_DEVICE_PACKAGE_FILE_H_
