#include "server/device/emulated/bank.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <utility>

#include "base/descriptors.h"
#include "base/host_rows.h"
#include "base/mutex.h"
#include "base/range_allocator.h"
#include "base/status.h"
#include "base/text.h"

namespace polaris::server::emulated {
namespace {

// An owner's segments may add up to this many times the capacity, so that
// ranges which a stalled download still has views of do not stand in the way of
// new allocations.
constexpr uint64_t kSegmentsToCapacity = 8;
// Zeroing this much gives the pages back to the host instead.
constexpr uint64_t kMinHole = 64 * kKiB;
// Punching a hole locks the whole file, and other sessions wait for it.
constexpr uint64_t kMaxHole = 8 * kMiB;
constexpr int kDirt = 0xa5;

}  // namespace

// One memfd, mapped whole. Thread-safe.
class Bank::Segment {
 public:
  static absl::StatusOr<std::shared_ptr<Segment>> Create(uint64_t size,
                                                         uint64_t owner) {
    Descriptor file(
        memfd_create("polaris-bank", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    void* mapping = MAP_FAILED;
    // If a worker could shorten it, the daemon would get SIGBUS.
    if (file && ftruncate(file.get(), static_cast<off_t>(size)) == 0 &&
        fcntl(file.get(), F_ADD_SEALS,
              F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0) {
      mapping = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                     MAP_SHARED | MAP_NORESERVE, file.get(), 0);
    }
    if (mapping == MAP_FAILED) {
      const int error = errno;
      return CouldNot(
          absl::StrCat("get ", FormatByteSize(size), " for an emulated bank",
                       error == EFBIG    ? " within `ulimit -f`"
                       : error == ENOMEM ? " within `ulimit -v`"
                                         : ""),
          error);
    }
    // A core dump would fault in every page, and hold users' data.
    madvise(mapping, size, MADV_DONTDUMP);
    return std::make_shared<Segment>(
        std::move(file), static_cast<std::byte*>(mapping), size, owner);
  }

  Segment(Descriptor file, std::byte* mapping, uint64_t size, uint64_t owner)
      : file_(std::move(file)), mapping_(mapping), size_(size), owner_(owner) {
    unused_.Give(0, size);
  }
  ~Segment() { munmap(mapping_, size_); }

  uint64_t id() const { return id_; }
  int file() const { return file_.get(); }
  std::byte* data() const { return mapping_; }
  uint64_t size() const { return size_; }
  uint64_t owner() const { return owner_; }

  std::optional<uint64_t> Take(uint64_t size) {
    MutexLock lock(mutex_);
    return unused_.Take(size);
  }
  void Give(uint64_t start, uint64_t size) {
    MutexLock lock(mutex_);
    unused_.Give(start, size);
  }

  absl::Status Zero(uint64_t start, uint64_t size) const {
    if (size < kMinHole) {
      std::memset(mapping_ + start, 0, size);
      return absl::OkStatus();
    }
    // The kernel zeroes the parts of pages at either end.
    for (uint64_t done = 0; done < size; done += kMaxHole) {
      if (fallocate(file(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                    static_cast<off_t>(start + done),
                    static_cast<off_t>(std::min(size - done, kMaxHole))) != 0) {
        return CouldNot("zero emulated memory");
      }
    }
    return absl::OkStatus();
  }

 private:
  static inline std::atomic<uint64_t> segments_made_ = 0;

  const uint64_t id_ = ++segments_made_;
  const Descriptor file_;
  std::byte* const mapping_;
  const uint64_t size_;
  const uint64_t owner_;

  Mutex mutex_;
  RangeAllocator unused_ ABSL_GUARDED_BY(mutex_);
};

// A part of a segment. No other allocation can get it while Read() has views of
// it, so wiping can wait until the last view has gone.
struct Bank::Range {
  Range(std::shared_ptr<Segment> segment, uint64_t start, uint64_t size)
      : segment(std::move(segment)), start(start), size(size) {}
  ~Range() {
    if (wipe) segment->Zero(start, size).IgnoreError();
    segment->Give(start, size);
  }

  const std::shared_ptr<Segment> segment;
  const uint64_t start;
  const uint64_t size;
  bool wipe = false;
};

absl::StatusOr<std::shared_ptr<Bank>> Bank::Create(uint32_t index,
                                                   uint64_t capacity,
                                                   uint64_t segment_size) {
  if (capacity > kLargest) {
    return Invalid("an emulated bank has at most ", FormatByteSize(kLargest),
                   ", not ", FormatByteSize(capacity));
  }
  return std::shared_ptr<Bank>(new Bank(index, capacity, segment_size));
}

absl::StatusOr<std::shared_ptr<Allocation>> Bank::Allocate(uint64_t size,
                                                           uint64_t owner) {
  ASSIGN_OR_RETURN(std::shared_ptr<Range> range, TakeRange(size, owner));
  auto memory = std::make_shared<Memory>(shared_from_this(), std::move(range));
  // A card's memory is dirty from power-up. What earlier owners wrote is still
  // here too; dirtying every page would make unused memory cost something.
  std::memset(memory->data(), kDirt, kPageSize);
  std::memset(memory->data() + size - kPageSize, kDirt, kPageSize);
  return memory;
}

absl::StatusOr<std::shared_ptr<Bank::Range>> Bank::TakeRange(uint64_t size,
                                                             uint64_t owner) {
  const auto no_room = [&] {
    return Exhausted("bank ", index_, " has no room for ", size, " bytes");
  };
  MutexLock lock(mutex_);
  if (size > capacity_ - used_) return no_room();
  std::erase_if(segments_, [](const auto& each) { return each.expired(); });
  uint64_t unmapped = capacity_ * kSegmentsToCapacity;
  for (const std::weak_ptr<Segment>& each : segments_) {
    std::shared_ptr<Segment> segment = each.lock();
    if (segment == nullptr || segment->owner() != owner) continue;
    unmapped -= segment->size();
    if (const std::optional<uint64_t> start = segment->Take(size)) {
      used_ += size;
      return std::make_shared<Range>(std::move(segment), *start, size);
    }
  }
  if (size > unmapped) return no_room();
  // Segments grow with the bank's use, so that there are few of them.
  const uint64_t wanted =
      std::max({size, segment_size_, RoundUp(used_ / 4, kPageSize)});
  ASSIGN_OR_RETURN(std::shared_ptr<Segment> segment,
                   Segment::Create(std::min(wanted, unmapped), owner));
  segments_.push_back(segment);
  if (retained_segment_ == nullptr && wanted == segment_size_)
    retained_segment_ = segment;
  used_ += size;
  return std::make_shared<Range>(segment, *segment->Take(size), size);
}

Bank::Memory::Memory(std::shared_ptr<Bank> bank, std::shared_ptr<Range> range)
    : bank_(std::move(bank)),
      size_(range->size),
      data_(range->segment->data() + range->start),
      range_(std::move(range)) {}

Bank::Memory::~Memory() {
  range_.reset();
  MutexLock lock(bank_->mutex_);
  bank_->used_ -= size_;
}

int Bank::Memory::file() const { return range_->segment->file(); }
uint64_t Bank::Memory::file_offset() const { return range_->start; }
uint64_t Bank::Memory::file_id() const { return range_->segment->id(); }

absl::Status Bank::Memory::Write(const Rect& to, ByteReader& bytes) {
  WriteRows(data(), to, bytes);
  return absl::OkStatus();
}

absl::StatusOr<SharedBytes> Bank::Memory::Read(const Rect& from) {
  return ViewRows(data(), from, range_);
}

absl::Status Bank::Memory::Fill(uint64_t offset, uint64_t size, uint8_t value) {
  if (value == 0) return range_->segment->Zero(range_->start + offset, size);
  std::memset(data() + offset, value, size);
  return absl::OkStatus();
}

absl::Status Bank::Memory::Wipe() {
  range_->wipe = true;
  return absl::OkStatus();
}

absl::Status Bank::Memory::Copy(const Rect& to, Allocation& source,
                                const Rect& from) {
  const std::byte* bytes = static_cast<Memory&>(source).data();
  for (uint64_t row = 0; row < to.height; ++row) {
    std::memcpy(data() + to.RowOffset(row), bytes + from.RowOffset(row),
                to.width);
  }
  return absl::OkStatus();
}

}  // namespace polaris::server::emulated
