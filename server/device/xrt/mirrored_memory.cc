#include "server/device/xrt/mirrored_memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <optional>
#include <utility>

#include "base/host_rows.h"
#include "base/status.h"

namespace polaris::server::xrt_backend {
namespace {

// XRT would take the pages from the heap, where users' data would linger.
std::shared_ptr<std::byte> MapPages(uint64_t size) {
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  for (const int advice : {MADV_DONTDUMP, MADV_DONTFORK, MADV_HUGEPAGE}) {
    madvise(pages, size, advice);
  }
  return {static_cast<std::byte*>(pages),
          [size](std::byte* start) { munmap(start, size); }};
}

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

MirroredMemory::MirroredMemory(Context context, uint32_t bank, uint64_t size)
    : context_(std::move(context)),
      host_(MapPages(size)),
      buffer_(context_.MakeBuffer(host_.get(), size, bank)),
      address_(Xrt().buffer_address(buffer_)) {}

absl::Status MirroredMemory::Write(const Rect& to, ByteReader& bytes) {
  MutexLock lock(mutex_);
  WriteRows(host_.get(), to, bytes);
  return SyncToDevice(to);
}

absl::Status MirroredMemory::Read(const Rect& from, std::byte* packed) {
  MutexLock lock(mutex_);
  RETURN_IF_ERROR(SyncFromDevice(from));
  for (uint64_t row = 0; row < from.height; ++row) {
    std::memcpy(packed + row * from.width, Row(from, row), from.width);
  }
  return absl::OkStatus();
}

absl::Status MirroredMemory::Fill(uint64_t offset, uint64_t size,
                                  uint8_t value) {
  MutexLock lock(mutex_);
  std::byte* const start = host_.get() + offset;
  // Most fills zero new memory, whose host side is best left untouched.
  if (*start != std::byte{value} ||
      std::memcmp(start, start + 1, size - 1) != 0) {
    std::memset(start, value, size);
  }
  return SyncToDevice(Rect::Flat(offset, size));
}

absl::Status MirroredMemory::Copy(const Rect& to, MirroredMemory& source,
                                  const Rect& from) {
  PairLock lock(mutex_, source.mutex_);
  RETURN_IF_ERROR(source.SyncFromDevice(from));
  for (uint64_t row = 0; row < to.height; ++row) {
    std::memcpy(Row(to, row), source.Row(from, row), to.width);
  }
  return SyncToDevice(to);
}

// XRT would drop the offsets of sub-buffers, so the back end makes none.
absl::Status MirroredMemory::CopyByEngine(uint64_t to, MirroredMemory& source,
                                          uint64_t from, uint64_t size) {
  PairLock lock(mutex_, source.mutex_);
  return CallXrt("copy within the card", [&] {
    Xrt().copy_buffer(buffer_, source.buffer_, size, from, to);
  });
}

// Row by row, however narrow: a kernel may be writing the bytes between.
absl::Status MirroredMemory::SyncToDevice(const Rect& rect) {
  return SyncRows(rect.Flattened(), XrtLibrary::kToDevice);
}

// Reading a small gap harms nothing, and is quicker than another DMA.
absl::Status MirroredMemory::SyncFromDevice(const Rect& rect) {
  const Rect rows = rect.contiguous() || rect.pitch - rect.width <= kPageSize
                        ? Rect::Flat(rect.offset, rect.end() - rect.offset)
                        : rect;
  return SyncRows(rows, XrtLibrary::kFromDevice);
}

absl::Status MirroredMemory::SyncRows(const Rect& rows,
                                      XrtLibrary::Direction direction) {
  const bool writes = direction == XrtLibrary::kToDevice;
  return CallXrt(writes ? "write to the card" : "read from the card", [&] {
    for (uint64_t row = 0; row < rows.height; ++row) {
      Xrt().sync_buffer(buffer_, direction, rows.width, rows.RowOffset(row));
    }
  });
}

}  // namespace polaris::server::xrt_backend
