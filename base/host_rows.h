// Rows of ordinary memory, to and from packed bytes.
#ifndef BASE_HOST_ROWS_H_
#define BASE_HOST_ROWS_H_

#include <cstring>
#include <memory>
#include <utility>

#include "base/bytes.h"
#include "base/rect.h"

namespace polaris {

inline void WriteRows(std::byte* base, const Rect& to, ByteReader& bytes) {
  for (uint64_t row = 0; row < to.height; ++row) {
    bytes.CopyTo(base + to.RowOffset(row), to.width);
  }
}

// A view that keeps `owner` alive if the rows have no gaps; else a copy.
inline SharedBytes ViewRows(const std::byte* base, const Rect& from,
                            std::shared_ptr<const void> owner) {
  if (from.contiguous()) {
    return {{base + from.offset, from.size()}, std::move(owner)};
  }
  return MakeSharedBytes(from.size(), [&](std::byte* packed) {
    for (uint64_t row = 0; row < from.height; ++row) {
      std::memcpy(packed + row * from.width, base + from.RowOffset(row),
                  from.width);
    }
  });
}

}  // namespace polaris

#endif  // BASE_HOST_ROWS_H_
