// Compiles the sources of each language.
#ifndef PACK_LANGUAGES_H_
#define PACK_LANGUAGES_H_

#include "absl/status/status.h"
#include "pack/compiled.h"
#include "pack/compiler.h"
#include "pack/pack.h"

namespace polaris::pack {

// Adds to `compiled` those of the wanted kernels that sources in HLS C++ or C
// define. A kernel may call functions of the other sources.
absl::Status CompileNative(Compiler& compiler, const Words& sources,
                           const CompileOptions& options, Compiled& compiled);

// As CompileNative(), for OpenCL C. Each source is a program by itself.
absl::Status CompileOpenCl(Compiler& compiler, const Words& sources,
                           const CompileOptions& options, Compiled& compiled);

}  // namespace polaris::pack

#endif  // PACK_LANGUAGES_H_
