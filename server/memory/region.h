#ifndef SERVER_MEMORY_REGION_H_
#define SERVER_MEMORY_REGION_H_

#include <cstdint>
#include <memory>

#include "absl/functional/function_ref.h"
#include "base/rect.h"
#include "server/memory/buffer.h"

namespace polaris::server {

// Rows of bytes known to lie inside their buffer. Keeps the buffer alive.
// A position counts bytes of the rows laid end to end.
class Region {
 public:
  static absl::StatusOr<Region> Within(std::shared_ptr<Buffer> buffer,
                                       const Rect& rect);

  Buffer& buffer() const { return *buffer_; }
  // Relative to the buffer.
  const Rect& rect() const { return rect_; }
  uint64_t size() const { return rect_.size(); }
  // See Device::may_block().
  bool may_block() const { return buffer_->memory().may_block(); }

  // The same bytes, as one row if they have no gaps.
  Region Flattened() const { return {buffer_, rect_.Flattened()}; }
  Region Rows(uint64_t first, uint64_t count) const;
  // See Rect::Piece().
  Region Piece(uint64_t position, uint64_t limit) const {
    return {buffer_, rect_.Piece(position, limit)};
  }

  // As in Allocation. The region must not be empty, and `source` must be of the
  // same session and device.
  absl::Status Write(ByteReader& bytes) const;
  absl::StatusOr<SharedBytes> Read() const;
  // As Read(), but with no copy where the device gives a view. A move waits
  // until `use` returns.
  absl::Status Show(absl::FunctionRef<void(ByteSpan)> use) const;
  absl::Status CopyFrom(const Region& source) const;
  // The region must be a single row.
  absl::Status Fill(uint8_t value) const;

  // A launch argument that points at the first byte. The buffer must be pinned.
  Launch::Argument ToArgument() const;

 private:
  Region(std::shared_ptr<Buffer> buffer, const Rect& rect)
      : buffer_(std::move(buffer)), rect_(rect) {}

  // The rows, relative to the block that holds the buffer now.
  Rect InBlock() const;

  std::shared_ptr<Buffer> buffer_;
  Rect rect_;
};

}  // namespace polaris::server

#endif  // SERVER_MEMORY_REGION_H_
