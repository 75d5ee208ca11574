#include "server/device/xrt/mirrored_memory.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <optional>
#include <utility>

#include "base/host_rows.h"
#include "base/status.h"

namespace polaris::server::xrt_backend {
namespace {

// Holds two mutexes, which may be the same one. Takes them in the order of
// their addresses, so that copies in opposite directions cannot deadlock.
class ABSL_SCOPED_LOCKABLE PairLock {
 public:
  PairLock(Mutex& a, Mutex& b) ABSL_EXCLUSIVE_LOCK_FUNCTION(a, b)
      : first_(*std::min(&a, &b, std::less())) {
    if (&a != &b) second_.emplace(*std::max(&a, &b, std::less()));
  }
  ~PairLock() ABSL_UNLOCK_FUNCTION() = default;

 private:
  MutexLock first_;
  std::optional<MutexLock> second_;
};

}  // namespace

// Row by row, however narrow: a kernel may be writing the bytes between.
absl::Status MirroredMemory::Write(const Rect& to, ByteReader& bytes) {
  MutexLock lock(mutex_);
  Touch(to);
  WriteRows(buffer_->host(), to, bytes);
  return buffer_->SyncToCard(to.Flattened());
}

absl::Status MirroredMemory::Read(const Rect& from, std::byte* packed) {
  MutexLock lock(mutex_);
  Touch(from);
  RETURN_IF_ERROR(buffer_->SyncFromCard(RowsToFetch(from)));
  for (uint64_t row = 0; row < from.height; ++row) {
    std::memcpy(packed + row * from.width, Row(from, row), from.width);
  }
  return absl::OkStatus();
}

absl::Status MirroredMemory::Fill(uint64_t offset, uint64_t size,
                                  uint8_t value) {
  MutexLock lock(mutex_);
  if (value != 0) Touch(Rect::Flat(offset, size));
  if (offset < touched_end_) {
    std::memset(buffer_->host() + offset, value,
                std::min(size, touched_end_ - offset));
  }
  return buffer_->SyncToCard(Rect::Flat(offset, size));
}

absl::Status MirroredMemory::Copy(const Rect& to, MirroredMemory& source,
                                  const Rect& from) {
  PairLock lock(mutex_, source.mutex_);
  Touch(to);
  source.Touch(from);
  RETURN_IF_ERROR(source.buffer_->SyncFromCard(RowsToFetch(from)));
  for (uint64_t row = 0; row < to.height; ++row) {
    std::memcpy(Row(to, row), source.Row(from, row), to.width);
  }
  return buffer_->SyncToCard(to.Flattened());
}

absl::Status MirroredMemory::CopyByEngine(uint64_t to, MirroredMemory& source,
                                          uint64_t from, uint64_t size) {
  PairLock lock(mutex_, source.mutex_);
  Touch(Rect::Flat(to, size));
  source.Touch(Rect::Flat(from, size));
  return buffer_->CopyByEngine(Rect::Flat(to, size), *source.buffer_, from);
}

}  // namespace polaris::server::xrt_backend
