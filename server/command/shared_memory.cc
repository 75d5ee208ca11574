#include "server/command/shared_memory.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "absl/cleanup/cleanup.h"
#include "base/status.h"
#include "server/tenant/limits.h"

namespace polaris::server {
namespace {

// F_SEAL_FUTURE_WRITE, which is newer than glibc 2.28.
constexpr int kSealFutureWrite = 0x10;

absl::Status NoSuchRegion(uint64_t region) {
  return Invalid("region ", region, " names no shared memory of this session");
}

absl::Status CheckMemfd(int file, uint64_t size) {
  // First, since only files in memory have seals, and a look at any other could
  // wait for a file system that the client runs.
  const int seals = fcntl(file, F_GET_SEALS);
  // A touch of a huge page can fail, with SIGBUS.
  struct statfs system = {};
  if (seals < 0 || fstatfs(file, &system) != 0 ||
      system.f_type != TMPFS_MAGIC) {
    return Invalid("the descriptor is not a memfd of ordinary pages");
  }
  if ((seals & F_SEAL_SHRINK) == 0) {
    return Invalid("the memfd is not sealed with F_SEAL_SHRINK");
  }
  struct stat status = {};
  if (fstat(file, &status) != 0 ||
      static_cast<uint64_t>(status.st_size) != size) {
    return Invalid("the memfd has ", status.st_size, " bytes, not the ", size,
                   " that were announced");
  }
  return absl::OkStatus();
}

// A page that the daemon is the first to touch is charged to the daemon, and
// stays in the client's file when the region has gone. So the client must have
// paid for every page, and must not be able to punch any out.
absl::Status ForbidHoles(int file, uint64_t size) {
  if (fcntl(file, F_ADD_SEALS, kSealFutureWrite) != 0) {
    return Invalid("cannot seal the memfd against holes (",
                   std::strerror(errno),
                   "); that needs Linux 5.1, and no F_SEAL_SEAL");
  }
  const off_t hole = lseek(file, 0, SEEK_HOLE);
  if (hole >= 0 && static_cast<uint64_t>(hole) >= size) return absl::OkStatus();
  return Invalid("the memfd has a hole at byte ", hole,
                 "; touch every page before sharing it");
}

absl::StatusOr<std::byte*> MapMemfd(int file, uint64_t size) {
  RETURN_IF_ERROR(CheckMemfd(file, size));
  void* const memory =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (memory == MAP_FAILED) {
    return Invalid("cannot map the memfd for writing (", std::strerror(errno),
                   "); a file can be shared only once");
  }
  absl::Cleanup unmap = [&] { munmap(memory, size); };
  RETURN_IF_ERROR(ForbidHoles(file, size));
  std::move(unmap).Cancel();
  madvise(memory, size, MADV_DONTFORK);
  madvise(memory, size, MADV_DONTDUMP);
  // So that no copy meets a page fault. MAP_POPULATE would have filled holes.
  for (uint64_t offset = 0; offset < size; offset += kPageSize) {
    [[maybe_unused]] const char byte =
        static_cast<volatile char*>(memory)[offset];
  }
  return static_cast<std::byte*>(memory);
}

}  // namespace

SharedRegions::SharedRegions(const Tenant& tenant, WorkerThreads& workers,
                             uint64_t first)
    : count_(std::make_shared<Budget>("regions of shared memory in one session",
                                      limits::kSharedRegionsPerSession,
                                      tenant.budgets().shared_regions)),
      bytes_(tenant.budgets().shared_bytes),
      workers_(workers),
      next_(first) {}

uint64_t SharedRegions::AmountOf(const Budget* budget) const {
  MutexLock lock(mutex_);
  uint64_t amount = 0;
  for (const auto& [region, entry] : entries_) {
    amount += entry.charge->count.AmountOf(budget) +
              entry.charge->bytes.AmountOf(budget);
  }
  return amount;
}

absl::StatusOr<uint64_t> SharedRegions::Announce(uint64_t size) {
  if (size == 0) return Invalid("shared memory needs a positive `size`");
  auto charge = std::make_shared<Charge>();
  ASSIGN_OR_RETURN(charge->count, count_->Take(1));
  ASSIGN_OR_RETURN(charge->bytes, bytes_->Take(size));
  MutexLock lock(mutex_);
  if (!closed_) entries_[next_] = {size, std::move(charge), nullptr};
  return next_++;
}

absl::Status SharedRegions::Map(uint64_t region, int file) {
  MutexLock lock(mutex_);
  auto found = entries_.find(region);
  if (found == entries_.end()) return NoSuchRegion(region);
  const SharedRegion entry = found->second;
  lock.Unlock();
  const absl::StatusOr<std::byte*> memory = MapMemfd(file, entry.size);
  lock.Lock();
  found = entries_.find(region);
  if (!memory.ok()) {
    entries_.erase(region);
    return memory.status();
  }
  if (found == entries_.end()) {
    lock.Unlock();
    munmap(*memory, entry.size);
    return NoSuchRegion(region);
  }
  // Any thread may be the last to hold it, and unmapping takes time.
  found->second.memory.reset(
      *memory, [&workers = workers_, size = entry.size,
                charge = entry.charge](std::byte* mapped) mutable {
        auto unmap = [mapped, size, charge = std::move(charge)] {
          munmap(mapped, size);
        };
        if (size <= WorkerThreads::kBriefBytes) return unmap();
        workers.PostRelease(size, std::move(unmap));
      });
  return absl::OkStatus();
}

absl::Status SharedRegions::Remove(uint64_t region) {
  MutexLock lock(mutex_);
  return entries_.erase(region) > 0 ? absl::OkStatus() : NoSuchRegion(region);
}

void SharedRegions::Close() {
  MutexLock lock(mutex_);
  closed_ = true;
  entries_.clear();
}

absl::StatusOr<SharedRows> SharedRegions::Locate(
    const v1::SharedLocation& location, Rect rect) const {
  MutexLock lock(mutex_);
  const auto found = entries_.find(location.region());
  if (found == entries_.end()) return NoSuchRegion(location.region());
  const SharedRegion& entry = found->second;
  if (!entry.memory) {
    return Invalid("region ", location.region(), " has not been handed over");
  }
  rect.offset = location.offset();
  RETURN_IF_ERROR(rect.CheckWithin(entry.size, "a region"));
  return SharedRows{entry.memory, rect};
}

void HandoverTickets::Open(std::string socket_suffix) {
  MutexLock lock(mutex_);
  socket_suffix_ = std::move(socket_suffix);
}

absl::StatusOr<v1::ShareMemoryResponse> HandoverTickets::Issue(
    const std::shared_ptr<SharedRegions>& regions, uint64_t size) {
  std::string ticket(kBytes, '\0');
  if (getentropy(ticket.data(), ticket.size()) != 0) {
    return absl::InternalError("the kernel gave no random bytes for a ticket");
  }
  MutexLock lock(mutex_);
  if (socket_suffix_.empty()) {
    return absl::FailedPreconditionError(
        "this daemon shares no memory, which needs --listen=unix:PATH and a "
        "second socket beside that one");
  }
  Expire();
  ASSIGN_OR_RETURN(const uint64_t region, regions->Announce(size));
  claims_[ticket] = {regions, region};
  by_expiry_.emplace_back(now_() + kLifetime, ticket);
  v1::ShareMemoryResponse response;
  response.set_region(region);
  response.set_socket_suffix(socket_suffix_);
  response.set_ticket(std::move(ticket));
  return response;
}

absl::Status HandoverTickets::Redeem(absl::string_view ticket, int file) {
  MutexLock lock(mutex_);
  Expire();
  const auto claim = claims_.extract(ticket);
  lock.Unlock();
  const std::shared_ptr<SharedRegions> regions =
      claim ? claim.mapped().regions.lock() : nullptr;
  if (!regions) {
    return Invalid("the ticket is unknown, used, or older than ",
                   kLifetime.count(), " s; call ShareMemory for another");
  }
  return regions->Map(claim.mapped().region, file);
}

void HandoverTickets::Expire() {
  for (const Instant now = now_();
       !by_expiry_.empty() && by_expiry_.front().first <= now;
       by_expiry_.pop_front()) {
    const auto claim = claims_.extract(by_expiry_.front().second);
    if (!claim) continue;
    if (const auto regions = claim.mapped().regions.lock()) {
      regions->Remove(claim.mapped().region).IgnoreError();
    }
  }
}

}  // namespace polaris::server
