#ifndef SERVER_DEVICE_XRT_MIRRORED_MEMORY_H_
#define SERVER_DEVICE_XRT_MIRRORED_MEMORY_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>

#include "absl/status/status.h"
#include "base/bytes.h"
#include "base/rect.h"
#include "server/device/xrt/api.h"

namespace polaris::server::xrt_backend {

// Moves bytes through the host side of a buffer object. That side is never
// taken to be up to date, and only bytes just put there go to the card.
// Thread-safe; a call holds up the others on this memory until it returns.
class MirroredMemory {
 public:
  explicit MirroredMemory(std::unique_ptr<BufferObject> buffer)
      : buffer_(std::move(buffer)) {}

  uint64_t address() const { return buffer_->address(); }

  absl::Status Write(const Rect& to, ByteReader& bytes);
  absl::Status Read(const Rect& from, std::byte* packed);
  absl::Status Fill(uint64_t offset, uint64_t size, uint8_t value);
  absl::Status Copy(const Rect& to, MirroredMemory& source, const Rect& from);

  // Offsets and size are multiples of 64, and the size is below 4 GiB.
  absl::Status CopyByEngine(uint64_t to, MirroredMemory& source, uint64_t from,
                            uint64_t size);

 private:
  std::byte* Row(const Rect& rect, uint64_t row) const {
    return buffer_->host() + rect.RowOffset(row);
  }
  absl::Status Push(const Rect& rect);
  absl::Status Pull(const Rect& rect);

  // Calls `use` with this memory and `other` locked.
  template <typename Use>
  absl::Status WithBoth(MirroredMemory& other, Use use);

  const std::unique_ptr<BufferObject> buffer_;
  // A pull must not land between a write to the host side and its push.
  std::mutex mutex_;
};

}  // namespace polaris::server::xrt_backend

#endif  // SERVER_DEVICE_XRT_MIRRORED_MEMORY_H_
