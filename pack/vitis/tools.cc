#include "pack/vitis/tools.h"

#include <unistd.h>

#include <cstdlib>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "pack/vitis/install.h"
#include "subprocess/child.h"

namespace polaris::pack::vitis {
namespace {

absl::Status RunHardwareTool(const Call& call) {
  return HandToVitis(call,
                     "RTL kernels and synthesis cannot be emulated, only "
                     "kernels in C++, C or OpenCL C");
}

// Vitis's name for its copy of g++, which keeps a library that comes before the
// sources that use it.
absl::Status RunHostCompiler(const Call& call) {
  std::vector<std::string> words = {"g++", "-Wl,--no-as-needed"};
  words.insert(words.end(), call.arguments.begin(), call.arguments.end());
  _exit(Child::Exec(words));
}

}  // namespace

std::span<const Tool> Tools() {
  // Builds look for the last two, even if they do not run them.
  static constexpr Tool kTools[] = {
      {"v++", RunCompiler},
      {"emconfigutil", RunEmconfigutil},
      {"platforminfo", RunPlatforminfo},
      {"xcpp", RunHostCompiler},
      {"vitis_hls", RunHardwareTool},
      {"vivado", RunHardwareTool},
  };
  return kTools;
}

absl::Status HandToVitis(const Call& call, absl::string_view why) {
  LeaveStandIns();
  for (const absl::string_view folder :
       absl::StrSplit(absl::NullSafeStringView(std::getenv("PATH")), ':',
                      absl::SkipEmpty())) {
    const std::string program = absl::StrCat(folder, "/", call.tool);
    if (access(program.c_str(), X_OK) != 0 || IsStandIn(program)) continue;
    std::vector<std::string> words = {program};
    words.insert(words.end(), call.arguments.begin(), call.arguments.end());
    _exit(Child::Exec(words));
  }
  return absl::FailedPreconditionError(
      absl::StrCat(why, "; Vitis's own ", call.tool, " is not on the PATH"));
}

absl::StatusOr<xclbin::Platform> PlatformOrVitis(const Call& call,
                                                 const std::string& name) {
  if (name.empty()) return Invalid("name a platform with --platform");
  absl::StatusOr<xclbin::Platform> platform = xclbin::FindPlatform(name);
  if (platform.ok()) return platform;
  return HandToVitis(call, platform.status().message());
}

}  // namespace polaris::pack::vitis
