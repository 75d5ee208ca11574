#ifndef CLIENT_QUEUE_HOST_ROWS_H_
#define CLIENT_QUEUE_HOST_ROWS_H_

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>

#include "base/bytes.h"
#include "base/rect.h"
#include "base/status.h"

namespace polaris::internal {

// Rows in the caller's memory.
struct HostRows {
  uint64_t width = 0;
  uint64_t height = 0;
  // Either the first row and the distance to each next,
  const void* first = nullptr;
  uint64_t pitch = 0;
  // or a pointer for each.
  const void* const* pointers = nullptr;
};

inline absl::Status CheckHostRows(const HostRows& rows) {
  const Rect rect{reinterpret_cast<uintptr_t>(rows.first), rows.width,
                  rows.height, rows.pointers ? rows.width : rows.pitch};
  if (rect.empty()) return absl::OkStatus();
  if (!rows.pointers && !rows.first) return Invalid("the host pointer is null");
  if (rect.pitch < rect.width) {
    return Invalid("the host pitch, ", rect.pitch, ", is less than the width, ",
                   rect.width);
  }
  if (rect.CheckedEnd().value_or(UINT64_MAX) > PTRDIFF_MAX) {
    return Invalid(
        rect.height == 1 ? "" : absl::StrCat(rect.height, " rows of "),
        rect.width, " bytes do not fit in the host's address space");
  }
  for (uint64_t row = 0; rows.pointers && row < rows.height; ++row) {
    if (!rows.pointers[row]) return Invalid("host row ", row, " is null");
  }
  return absl::OkStatus();
}

// Walks through host rows as if they were laid end to end.
class HostCursor {
 public:
  explicit HostCursor(const HostRows& rows)
      : rows_(rows), remaining_(rows.width * rows.height) {
    if (!rows.pointers && (rows.height == 1 || rows.pitch == rows.width)) {
      rows_.width = remaining_;
    }
  }

  // A cursor over `size` bytes, which begin `skip` bytes after this one's next.
  HostCursor Part(uint64_t skip, uint64_t size) const {
    const uint64_t position = row_ * rows_.width + column_ + skip;
    HostCursor part = *this;
    part.row_ = position / rows_.width;
    part.column_ = position % rows_.width;
    part.remaining_ = size;
    return part;
  }

  uint64_t remaining() const { return remaining_; }
  uint64_t width() const { return rows_.width; }

  // The next contiguous bytes, at most `limit`.
  std::span<std::byte> Next(uint64_t limit) {
    const void* row =
        rows_.pointers
            ? rows_.pointers[row_]
            : static_cast<const std::byte*>(rows_.first) + row_ * rows_.pitch;
    const std::span run(
        static_cast<std::byte*>(const_cast<void*>(row)) + column_,
        std::min({limit, remaining_, rows_.width - column_}));
    remaining_ -= run.size();
    column_ += run.size();
    if (column_ == rows_.width) {
      column_ = 0;
      ++row_;
    }
    return run;
  }

  void Gather(void* packed, uint64_t size) {
    for (uint64_t done = 0; done < size;) {
      const std::span<std::byte> run = Next(size - done);
      std::memcpy(static_cast<std::byte*>(packed) + done, run.data(),
                  run.size());
      done += run.size();
    }
  }

  absl::Status Scatter(ByteReader& packed) {
    if (packed.remaining() > remaining_) {
      return absl::InternalError("the daemon sent too many bytes");
    }
    while (packed.remaining() > 0) {
      const std::span<std::byte> run = Next(packed.remaining());
      packed.CopyTo(run.data(), run.size());
    }
    return absl::OkStatus();
  }

 private:
  HostRows rows_;
  uint64_t remaining_;
  uint64_t row_ = 0;
  uint64_t column_ = 0;
};

}  // namespace polaris::internal

#endif  // CLIENT_QUEUE_HOST_ROWS_H_
