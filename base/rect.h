#ifndef BASE_RECT_H_
#define BASE_RECT_H_

#include <algorithm>
#include <cstdint>
#include <optional>

#include "base/bytes.h"
#include "base/status.h"

namespace polaris {

// `height` rows of `width` bytes, `pitch` apart, the first at `offset`. A flat
// range is one row. Until CheckedEnd() has given a value, the other functions
// may overflow.
struct Rect {
  uint64_t offset = 0;
  uint64_t width = 0;
  uint64_t height = 1;
  uint64_t pitch = 0;

  static Rect Flat(uint64_t offset, uint64_t size) {
    return {offset, size, 1, size};
  }

  // Just past the last byte, or nothing if that is beyond 64 bits.
  std::optional<uint64_t> CheckedEnd() const {
    if (empty()) return offset;
    uint64_t end = 0;
    if (__builtin_mul_overflow(height - 1, pitch, &end) ||
        __builtin_add_overflow(end, width, &end) ||
        __builtin_add_overflow(end, offset, &end)) {
      return std::nullopt;
    }
    return end;
  }

  // Fails unless the rows lie within `size` bytes, which a message calls
  // `what`.
  absl::Status CheckWithin(uint64_t size, const char* what) const {
    if (pitch < width)
      return Invalid("pitch ", pitch, " is less than the width, ", width);
    if (CheckedEnd() && *CheckedEnd() <= size) return absl::OkStatus();
    return Invalid(
        height == 1 ? "" : absl::StrCat(height, " rows of "), width, " bytes",
        height == 1 ? "" : absl::StrCat(" with pitch ", pitch), " at offset ",
        offset, " do not fit in ", what, " of ", size, " bytes");
  }

  bool empty() const { return width == 0 || height == 0; }
  bool contiguous() const { return height <= 1 || pitch == width; }
  // The bytes in the rows, without those between.
  uint64_t size() const { return width * height; }
  uint64_t end() const {
    return empty() ? offset : RowOffset(height - 1) + width;
  }
  uint64_t RowOffset(uint64_t row) const { return offset + row * pitch; }

  // The same bytes, as one row if they have no gaps.
  Rect Flattened() const { return contiguous() ? Flat(offset, size()) : *this; }

  // About how much memory a copy touches: each narrow row can cost a page.
  uint64_t Footprint() const {
    if (empty() || contiguous()) return size();
    return height * std::max(width, std::min(pitch, kPageSize));
  }

  // How many bytes of a non-empty Rect can be copied within about `footprint`.
  uint64_t BytesWithin(uint64_t footprint) const {
    return std::max<uint64_t>(footprint / (Footprint() / size()), 1);
  }

  // With the rows laid end to end, the longest run that begins at `position`,
  // has at most `limit` bytes and is itself a Rect: a part of one row, or some
  // whole rows. `position` is below size(), and `limit` is not 0.
  Rect Piece(uint64_t position, uint64_t limit) const {
    const uint64_t row = position / width;
    const uint64_t column = position % width;
    if (column != 0 || limit < width) {
      return Flat(RowOffset(row) + column, std::min(width - column, limit));
    }
    return {RowOffset(row), width, std::min(height - row, limit / width),
            pitch};
  }
};

}  // namespace polaris

#endif  // BASE_RECT_H_
