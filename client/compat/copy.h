#ifndef CLIENT_COMPAT_COPY_H_
#define CLIENT_COMPAT_COPY_H_

#include <cstddef>

#include "client/compat/operation.h"

namespace polaris::compat {

// From the start of the first row to the end of the last. `height` is not 0.
inline Operation::Bytes Extent(size_t width, size_t height, size_t pitch) {
  return Operation::Bytes{height - 1} * pitch + width;
}

// Copies `height` rows of `width` bytes, in any direction. An empty copy takes
// any pointers.
void Copy2D(Operation& operation, PolarisMemcpyKind kind, void* dest,
            size_t dest_pitch, const void* src, size_t src_pitch, size_t width,
            size_t height);

inline void Copy(Operation& operation, PolarisMemcpyKind kind, void* dest,
                 const void* src, size_t size) {
  Copy2D(operation, kind, dest, size, src, size, size, 1);
}

}  // namespace polaris::compat

#endif  // CLIENT_COMPAT_COPY_H_
