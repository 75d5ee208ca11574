// Host memory that a client on this machine shares with the daemon.
#ifndef SERVER_COMMAND_SHARED_MEMORY_H_
#define SERVER_COMMAND_SHARED_MEMORY_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/budget.h"
#include "base/clock.h"
#include "base/mutex.h"
#include "base/rect.h"
#include "polaris/v1/accelerator.pb.h"
#include "server/memory/worker_threads.h"
#include "server/tenant/tenant.h"

namespace polaris::server {

// Rows known to lie inside shared memory, which they keep mapped. The client
// can change the bytes at any moment, so they are only ever copied.
struct SharedRows {
  std::shared_ptr<std::byte> base;
  Rect rect;
};

// The regions that one session can name. Thread-safe.
class SharedRegions {
 public:
  // Regions count up from `first`, as handles do.
  SharedRegions(const Tenant& tenant, WorkerThreads& workers, uint64_t first);

  // A new region, which counts against the limits but has no memory yet.
  absl::StatusOr<uint64_t> Announce(uint64_t size);
  // Maps a file as the region, if the file can neither shrink nor get holes. A
  // failure withdraws the region. May take long, and keeps no descriptor.
  absl::Status Map(uint64_t region, int file);
  absl::Status Remove(uint64_t region);
  void Close();
  // How much of `budget` its regions hold.
  uint64_t AmountOf(const Budget* budget) const;

  // The rows with the shape of `rect` that begin at `location`.
  absl::StatusOr<SharedRows> Locate(const v1::SharedLocation& location,
                                    Rect rect) const;

 private:
  struct Charge {
    Budget::Charge count, bytes;
  };
  struct SharedRegion {
    uint64_t size = 0;
    // Shared with the mapping, which may outlive this entry.
    std::shared_ptr<Charge> charge;
    // Null until it is handed over.
    std::shared_ptr<std::byte> memory;
  };

  const std::shared_ptr<Budget> count_, bytes_;
  WorkerThreads& workers_;

  mutable Mutex mutex_;
  uint64_t next_ ABSL_GUARDED_BY(mutex_);
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
  absl::flat_hash_map<uint64_t, SharedRegion> entries_ ABSL_GUARDED_BY(mutex_);
};

// Ties a descriptor that arrives outside gRPC to the session that announced it.
// Thread-safe.
class HandoverTickets {
 public:
  static constexpr auto kLifetime = std::chrono::seconds(10);
  static constexpr size_t kBytes = 16;

  explicit HandoverTickets(Clock now) : now_(std::move(now)) {}

  // The socket that takes tickets now exists. Issue() fails before this call.
  void Open(std::string socket_suffix);

  absl::StatusOr<v1::ShareMemoryResponse> Issue(
      const std::shared_ptr<SharedRegions>& regions, uint64_t size);
  // Uses the ticket up, whatever the outcome. May take long.
  absl::Status Redeem(absl::string_view ticket, int file);

 private:
  struct Claim {
    std::weak_ptr<SharedRegions> regions;
    uint64_t region = 0;
  };

  void Expire() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Clock now_;
  Mutex mutex_;
  std::string socket_suffix_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<std::string, Claim> claims_ ABSL_GUARDED_BY(mutex_);
  std::deque<std::pair<Instant, std::string>> by_expiry_
      ABSL_GUARDED_BY(mutex_);
};

}  // namespace polaris::server

#endif  // SERVER_COMMAND_SHARED_MEMORY_H_
