// Compiles the sources of each language, and describes their kernels in one
// form.
#ifndef PACK_LANGUAGES_H_
#define PACK_LANGUAGES_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "pack/compiler.h"
#include "xclbin/metadata.h"
#include "xclbin/packed.h"

namespace polaris::pack {

struct Kernel {
  // It has no compute units until Link() gives it some.
  xclbin::Kernel signature;
  // For each parameter, the names of its port in lower case, such as
  // "m_axi_gmem0". Buffers share a port if their last names are equal. A value
  // has no names.
  std::vector<std::vector<std::string>> ports;
  // Where the kernel is defined, for messages.
  std::string source;
};

// The wanted kernels that some sources define.
struct Compiled {
  std::vector<Kernel> kernels;
  std::vector<xclbin::Module> modules;
  // The names of other functions that could be kernels, to suggest in messages.
  std::vector<std::string> others;
};

// Adds to `compiled` those of the `wanted` kernels that sources in HLS C++ or C
// define. A kernel may call functions of the other sources.
absl::Status CompileNative(Compiler& compiler, const Words& sources,
                           const std::string& standard, const Words& wanted,
                           Compiled& compiled);

// As CompileNative(), for OpenCL C. Each source is a program by itself.
absl::Status CompileOpenCl(Compiler& compiler, const Words& sources,
                           const Words& wanted, Compiled& compiled);

}  // namespace polaris::pack

#endif  // PACK_LANGUAGES_H_
