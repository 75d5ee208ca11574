// Compiles those of the `wanted` kernels that the sources define.
#ifndef PACK_LANGUAGES_H_
#define PACK_LANGUAGES_H_

#include <string>

#include "absl/status/status.h"
#include "pack/compiler.h"
#include "pack/kernel.h"

namespace polaris::pack {

// HLS C++ of that `standard`, and C. A kernel may call functions of the other
// sources.
absl::Status CompileNative(Compiler& compiler, const Words& sources,
                           const std::string& standard, const Words& wanted,
                           Compiled& compiled);

// Each source is a program by itself.
absl::Status CompileOpenCl(Compiler& compiler, const Words& sources,
                           const Words& wanted, Compiled& compiled);

}  // namespace polaris::pack

#endif  // PACK_LANGUAGES_H_
