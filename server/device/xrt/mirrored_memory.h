#ifndef SERVER_DEVICE_XRT_MIRRORED_MEMORY_H_
#define SERVER_DEVICE_XRT_MIRRORED_MEMORY_H_

#include <cstdint>
#include <memory>

#include "absl/status/status.h"
#include "base/bytes.h"
#include "base/mutex.h"
#include "base/rect.h"
#include "server/device/xrt/context.h"

namespace polaris::server::xrt_backend {

// An XRT buffer: device memory, and as much pinned host memory for DMA to start
// or end in. The host side is never taken to be up to date, and only bytes just
// put there go to the card. Thread-safe; a call holds up the others on this
// memory until it returns.
class MirroredMemory {
 public:
  // Throws, so call it inside CallXrt().
  MirroredMemory(Context context, uint32_t bank, uint64_t size);

  // The address at which kernels see the memory.
  uint64_t address() const { return address_; }

  absl::Status Write(const Rect& to, ByteReader& bytes);
  absl::Status Read(const Rect& from, std::byte* packed);
  absl::Status Fill(uint64_t offset, uint64_t size, uint8_t value);
  absl::Status Copy(const Rect& to, MirroredMemory& source, const Rect& from);

  // Offsets and size are multiples of 64, and the size is below 4 GiB. If the
  // copy engine refuses, XRT goes through both host sides.
  absl::Status CopyByEngine(uint64_t to, MirroredMemory& source, uint64_t from,
                            uint64_t size);

 private:
  std::byte* Row(const Rect& rect, uint64_t row) const {
    return host_.get() + rect.RowOffset(row);
  }
  absl::Status SyncToDevice(const Rect& rect)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status SyncFromDevice(const Rect& rect)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status SyncRows(const Rect& rows, XrtLibrary::Direction direction)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // Keeps the device open, which an XRT buffer does not do.
  const Context context_;
  // Keeps a sync from the device from landing between a write to the host side
  // and its sync to the device.
  Mutex mutex_;
  const std::shared_ptr<std::byte> host_;
  const XrtBufferHandle buffer_;
  const uint64_t address_;
};

}  // namespace polaris::server::xrt_backend

#endif  // SERVER_DEVICE_XRT_MIRRORED_MEMORY_H_
