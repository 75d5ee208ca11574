// Turns kernels' sources into an xclbin for the emulated device.
#ifndef PACK_PACK_H_
#define PACK_PACK_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace polaris::pack {

struct Options {
  // Paths of HLS C++, C and OpenCL C files. Headers among them are ignored.
  std::vector<std::string> sources;
  // The names of the kernels to pack, with no repeats.
  std::vector<std::string> kernels;
  // Words for g++, such as {"-I", "include", "-D", "N=4"}.
  std::vector<std::string> preprocessor_flags;
  // The dialect of C++. The default is that of Vitis HLS.
  std::string standard = "gnu++14";
  // Paths of config files for `v++ --link`.
  std::vector<std::string> link_files;
  // "u250" or "u55c". If it is empty, the link files decide.
  std::string layout;
};

// Returns the bytes of the xclbin. The compilers' messages, and notes for the
// user, go to stderr.
absl::StatusOr<std::string> BuildXclbin(const Options& options);

}  // namespace polaris::pack

#endif  // PACK_PACK_H_
