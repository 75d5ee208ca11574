#ifndef XCLBIN_SCALAR_KIND_H_
#define XCLBIN_SCALAR_KIND_H_

#include <cstdint>

#include "absl/strings/string_view.h"
#include "xclbin/metadata.h"

namespace polaris::xclbin {

// What a value of `size` bytes is, given its type in C, C++, HLS or OpenCL C.
// An xclbin does not define its typedefs, so an unknown type is kRaw.
Parameter::Kind ScalarKind(absl::string_view type, uint32_t size);

}  // namespace polaris::xclbin

#endif  // XCLBIN_SCALAR_KIND_H_
