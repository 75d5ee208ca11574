// Turns kernels' sources into an xclbin for the emulated device. The compilers'
// messages, and notes for the user, go to stderr.
#ifndef PACK_PACK_H_
#define PACK_PACK_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "pack/compiled.h"
#include "pack/link_settings.h"
#include "xclbin/platforms.h"

namespace polaris::pack {

struct CompileOptions {
  // Paths of HLS C++, C and OpenCL C files. Headers among them are ignored.
  std::vector<std::string> sources;
  // The names of the kernels to compile, with no repeats.
  std::vector<std::string> kernels;
  // Words for g++, such as {"-I", "include", "-D", "N=4"}.
  std::vector<std::string> preprocessor_flags;
  // The dialect of C++. The default is that of Vitis HLS.
  std::string standard = "gnu++14";
  // If no kernel is named, all those of OpenCL C are compiled.
  bool all_opencl_kernels = false;
  // If none is named, so are all functions that return nothing and are not
  // static.
  bool all_kernels = false;
  bool debug = false;
  bool sanitize = false;
};

// Sets `debug` and `sanitize` if `polarisctl run` was given them.
void AddOptionsOfRun(CompileOptions& options);

// The result has just the wanted kernels, in the order in which they were
// named.
absl::StatusOr<Compiled> Compile(const CompileOptions& options);

// Returns the bytes of the xclbin. With no platform, the settings decide on the
// banks.
absl::StatusOr<std::string> BuildXclbin(
    const std::vector<Compiled>& objects, const LinkSettings& settings,
    const std::optional<xclbin::Platform>& platform);

}  // namespace polaris::pack

#endif  // PACK_PACK_H_
