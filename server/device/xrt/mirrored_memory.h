#ifndef SERVER_DEVICE_XRT_MIRRORED_MEMORY_H_
#define SERVER_DEVICE_XRT_MIRRORED_MEMORY_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "base/bytes.h"
#include "base/mutex.h"
#include "base/rect.h"
#include "server/device/xrt/card_buffer.h"

namespace polaris::server::xrt_backend {

// Moves bytes between the daemon and a CardBuffer. The host side is
// never taken to be up to date, and only bytes just put there go to the card.
// Thread-safe; a call holds up the others on this memory until it returns.
class MirroredMemory {
 public:
  explicit MirroredMemory(std::unique_ptr<CardBuffer> buffer)
      : buffer_(std::move(buffer)) {}

  // The rows that are fetched to read `rect`. Reading a small gap harms
  // nothing, and is quicker than another DMA.
  static Rect RowsToFetch(const Rect& rect) {
    return rect.contiguous() || rect.pitch - rect.width <= kPageSize
               ? Rect::Flat(rect.offset, rect.end() - rect.offset)
               : rect;
  }

  uint64_t address() const { return buffer_->address(); }

  absl::Status Write(const Rect& to, ByteReader& bytes);
  absl::Status Read(const Rect& from, std::byte* packed);
  absl::Status Fill(uint64_t offset, uint64_t size, uint8_t value);
  absl::Status Copy(const Rect& to, MirroredMemory& source, const Rect& from);

  // Offsets and size are multiples of 64, and the size is below 4 GiB. If the
  // copy engine refuses, XRT goes through both host sides.
  absl::Status CopyByEngine(uint64_t to, MirroredMemory& source, uint64_t from,
                            uint64_t size);

 private:
  void Touch(const Rect& rect) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    touched_end_ = std::max(touched_end_, rect.end());
  }
  std::byte* Row(const Rect& rect, uint64_t row) const {
    return buffer_->host() + rect.RowOffset(row);
  }

  // Keeps a sync from the card from landing between a write to the host side
  // and its sync to the card.
  Mutex mutex_;
  const std::unique_ptr<CardBuffer> buffer_;
  // The host side is all zeros from here on, so a fill with zeros need not
  // touch those pages.
  uint64_t touched_end_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace polaris::server::xrt_backend

#endif  // SERVER_DEVICE_XRT_MIRRORED_MEMORY_H_
