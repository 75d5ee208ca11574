#include "client/host_memory/host_segment.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <mutex>
#include <set>
#include <utility>

#include "base/bytes.h"
#include "base/descriptors.h"
#include "base/memory_limit.h"
#include "base/mutex.h"
#include "base/status.h"

namespace polaris::internal {
namespace {

constexpr int kReadWrite = PROT_READ | PROT_WRITE;
// Mappings change in slabs of this size, as a process may have only so many.
constexpr size_t kSlab = kMiB;

// The segments that a forked child would share with its parent. Never
// destroyed.
struct SharedSegments {
  static SharedSegments& Get() {
    static auto* const all = new SharedSegments;
    return *all;
  }
  Mutex mutex;
  std::set<HostSegment*> live ABSL_GUARDED_BY(mutex);
};

// The lock is held across a fork, which clang cannot follow.
void LockForFork() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  SharedSegments::Get().mutex.Lock();
}
void UnlockAfterFork() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  SharedSegments::Get().mutex.Unlock();
}

// -1 if there is none to be had.
int MakeMemfd(size_t size) {
  // Past this limit, ftruncate() would raise SIGXFSZ.
  rlimit largest{};
  if (getrlimit(RLIMIT_FSIZE, &largest) != 0 || size > largest.rlim_cur) {
    return -1;
  }
  OccupyStandardDescriptors();
  const int file =
      memfd_create("polaris-host", MFD_CLOEXEC | MFD_ALLOW_SEALING);
  if (file < 0) return -1;
  if (ftruncate(file, static_cast<off_t>(size)) == 0 &&
      fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) == 0) {
    return file;
  }
  close(file);
  return -1;
}

}  // namespace

Budget& PrefaultedBytes() {
  // Never destroyed.
  static auto* const budget = new std::shared_ptr(std::make_shared<Budget>(
      "bytes in this process, which is all that its machine or container has",
      std::min<uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE),
                         CgroupMemoryLimit())));
  return **budget;
}

absl::StatusOr<std::unique_ptr<HostSegment>> HostSegment::Create(
    size_t size, bool shareable) {
  ASSIGN_OR_RETURN(Budget::Charge charge, PrefaultedBytes().Take(size));
  const int file = shareable ? MakeMemfd(size) : -1;
  const int kind = file >= 0 ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS;
  void* const data =
      mmap(nullptr, size, kReadWrite, kind | MAP_POPULATE, file, 0);
  if (data == MAP_FAILED) {
    const int error = errno;
    if (file >= 0) close(file);
    return Exhausted(std::strerror(error));
  }
  mlock(data, size);
  return std::unique_ptr<HostSegment>(new HostSegment(
      static_cast<std::byte*>(data), size, file, std::move(charge)));
}

HostSegment::HostSegment(std::byte* data, size_t size, int file,
                         Budget::Charge charge)
    : data_(data),
      size_(size),
      file_(file),
      charge_(std::move(charge)),
      is_private_(RoundUp(size, kSlab) / kSlab) {
  if (file_ < 0) return;
  SharedSegments& all = SharedSegments::Get();
  static std::once_flag once;
  std::call_once(once, [] {
    pthread_atfork(LockForFork, UnlockAfterFork, [] {
      SharedSegments& inherited = SharedSegments::Get();
      inherited.mutex.AssumeHeld();
      for (HostSegment* each : inherited.live) {
        if (each->MapPrivately(0, each->size_)) continue;
        mprotect(each->data_, each->size_, PROT_READ);
      }
      // Or a fork of this child would undo what it has written.
      inherited.live.clear();
      UnlockAfterFork();
    });
  });
  MutexLock lock(all.mutex);
  all.live.insert(this);
}

HostSegment::~HostSegment() {
  if (file_ >= 0) {
    MutexLock lock(SharedSegments::Get().mutex);
    SharedSegments::Get().live.erase(this);
    close(file_);
  }
  munmap(data_, size_);
}

void HostSegment::MakePrivate(const Rect& rows) {
  if (file_ < 0 || rows.empty()) return;
  {
    MutexLock lock(SharedSegments::Get().mutex);
    if (!MapPrivately(rows.offset, rows.end())) return;
  }
  const Rect flat = rows.Flattened();
  size_t page = 0;
  for (uint64_t row = 0; row < flat.height; ++row) {
    const size_t begin = flat.RowOffset(row);
    for (page = std::max(page, begin - begin % kPageSize);
         page < begin + flat.width; page += kPageSize) {
      // A write that changes nothing, even if another thread writes that byte.
      __atomic_fetch_add(reinterpret_cast<volatile char*>(data_ + page), 0,
                         __ATOMIC_RELAXED);
    }
  }
}

bool HostSegment::MapPrivately(size_t begin, size_t end) {
  const size_t last = RoundUp(end, kSlab) / kSlab;
  for (size_t slab = begin / kSlab; slab < last; ++slab) {
    if (is_private_[slab]) continue;
    const size_t first = slab;
    while (slab + 1 < last && !is_private_[slab + 1]) ++slab;
    const size_t offset = first * kSlab;
    // The kernel replaces a mapping in one step.
    if (mmap(data_ + offset, std::min((slab + 1) * kSlab, size_) - offset,
             kReadWrite, MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, file_,
             static_cast<off_t>(offset)) == MAP_FAILED) {
      return false;
    }
    for (size_t each = first; each <= slab; ++each) is_private_[each] = true;
  }
  return true;
}

}  // namespace polaris::internal
