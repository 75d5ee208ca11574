#include "server/device/emulated/bank.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "base/host_rows.h"
#include "base/status.h"
#include "base/text.h"

namespace polaris::server::emulated {
namespace {

// The file is this many times the capacity, so that ranges which a stalled
// download still has views of do not stand in the way of new allocations.
constexpr uint64_t kFileToCapacity = 8;
// Zeroing this much gives the pages back to the host instead.
constexpr uint64_t kMinHole = 64 * kKiB;
// Punching a hole locks the whole file, and other sessions wait for it.
constexpr uint64_t kMaxHole = 8 * kMiB;
constexpr int kDirt = 0xa5;

}  // namespace

absl::StatusOr<std::shared_ptr<Bank>> Bank::Create(uint32_t index,
                                                   uint64_t capacity) {
  if (capacity > kLargest) {
    return Invalid("an emulated bank has at most ", FormatByteSize(kLargest),
                   ", not ", FormatByteSize(capacity));
  }
  const uint64_t size = capacity * kFileToCapacity;
  const int file = memfd_create("polaris-bank", MFD_CLOEXEC);
  void* mapping = MAP_FAILED;
  if (file >= 0 && ftruncate(file, static_cast<off_t>(size)) == 0) {
    mapping = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                   MAP_SHARED | MAP_NORESERVE, file, 0);
  }
  if (mapping == MAP_FAILED) {
    const int error = errno;
    if (file >= 0) close(file);
    return absl::ErrnoToStatus(
        error, absl::StrCat("cannot map ", FormatByteSize(size),
                            " of address space for an emulated bank of ",
                            FormatByteSize(capacity)));
  }
  // A core dump would fault in every page, and hold users' data.
  madvise(mapping, size, MADV_DONTDUMP);
  return std::shared_ptr<Bank>(
      new Bank(index, capacity, file, static_cast<std::byte*>(mapping)));
}

Bank::Bank(uint32_t index, uint64_t capacity, int file, std::byte* mapping)
    : index_(index), capacity_(capacity), file_(file), mapping_(mapping) {
  unused_.Give(0, capacity * kFileToCapacity);
}

Bank::~Bank() {
  munmap(mapping_, capacity_ * kFileToCapacity);
  close(file_);
}

absl::StatusOr<std::shared_ptr<Allocation>> Bank::Allocate(uint64_t size) {
  std::optional<uint64_t> start;
  {
    std::lock_guard lock(mutex_);
    if (size <= capacity_ - used_) start = unused_.Take(size);
    if (!start) {
      return Exhausted("bank ", index_, " has no room for ", size, " bytes");
    }
    used_ += size;
  }
  auto memory = std::make_shared<Memory>(shared_from_this(), *start, size);
  // A card's memory is dirty from power-up. What earlier owners wrote is still
  // here too; dirtying every page would make unused memory cost something.
  std::memset(memory->data(), kDirt, kPageSize);
  std::memset(memory->data() + size - kPageSize, kDirt, kPageSize);
  return memory;
}

absl::Status Bank::Zero(uint64_t start, uint64_t size) {
  if (size < kMinHole) {
    std::memset(mapping_ + start, 0, size);
    return absl::OkStatus();
  }
  // The kernel zeroes the parts of pages at either end.
  for (uint64_t done = 0; done < size; done += kMaxHole) {
    if (fallocate(file_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                  static_cast<off_t>(start + done),
                  static_cast<off_t>(std::min(size - done, kMaxHole))) != 0) {
      return absl::InternalError(
          absl::StrCat("cannot zero emulated memory: ", std::strerror(errno)));
    }
  }
  return absl::OkStatus();
}

// A part of the file. Nobody else can have it while it has views, so that is
// how long its wiping can wait.
struct Bank::Memory::Range {
  Range(std::shared_ptr<Bank> bank, uint64_t start, uint64_t size)
      : bank(std::move(bank)), start(start), size(size) {}
  ~Range() {
    if (wipe) bank->Zero(start, size).IgnoreError();
    std::lock_guard lock(bank->mutex_);
    bank->unused_.Give(start, size);
  }

  const std::shared_ptr<Bank> bank;
  const uint64_t start;
  const uint64_t size;
  bool wipe = false;
};

Bank::Memory::Memory(std::shared_ptr<Bank> bank, uint64_t start, uint64_t size)
    : bank_(std::move(bank)),
      size_(size),
      data_(bank_->mapping_ + start),
      range_(std::make_shared<Range>(bank_, start, size)) {}

Bank::Memory::~Memory() {
  range_.reset();
  std::lock_guard lock(bank_->mutex_);
  bank_->used_ -= size_;
}

absl::Status Bank::Memory::Write(const Rect& to, ByteReader& bytes) {
  WriteRows(data(), to, bytes);
  return absl::OkStatus();
}

absl::StatusOr<SharedBytes> Bank::Memory::Read(const Rect& from) {
  return ViewRows(data(), from, range_);
}

absl::Status Bank::Memory::Fill(uint64_t offset, uint64_t size, uint8_t value) {
  if (value == 0) return bank_->Zero(range_->start + offset, size);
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
