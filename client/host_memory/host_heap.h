#ifndef CLIENT_HOST_MEMORY_HOST_HEAP_H_
#define CLIENT_HOST_MEMORY_HOST_HEAP_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "base/mutex.h"
#include "base/range_allocator.h"
#include "client/host_memory/host_segment.h"
#include "client/transport/carrier.h"
#include "polaris/v1/accelerator.pb.h"

namespace polaris::internal {

// The host memory that is allocated through one session. It is cut from a few
// segments, which the daemon shares where it can. It outlives the session.
// Thread-safe.
class HostHeap {
 public:
  // Memory is shared only if the daemon's address, `server`, is a Unix socket.
  explicit HostHeap(std::string server);

  // Whole pages of zeros. Fails only for want of memory. `carrier` is always
  // that of the heap's session.
  absl::StatusOr<void*> Allocate(Carrier& carrier, size_t size);
  // `carrier` is null once the session has gone.
  void Free(Carrier* carrier, void* data, size_t size);

  // Where the daemon sees the first of these rows, if it shares all of them.
  // The offset of `rows` is an address in this process. Quick.
  std::optional<v1::SharedLocation> Locate(Rect rows);

  // Takes away the daemon's access to these rows, and shares no more memory. A
  // daemon that was given up for lost may yet run a copy that writes them.
  void Revoke(Rect rows);

 private:
  // A segment, and which of its pages are in use.
  struct Part {
    std::unique_ptr<HostSegment> segment;
    // 0 unless the daemon shares it.
    uint64_t region = 0;
    RangeAllocator free = {};
    uint64_t used = 0;
    // From here on, it has never been handed out.
    uint64_t untouched = 0;
  };
  // By first address.
  using Parts = std::map<uintptr_t, Part>;

  // Null if no part has room.
  void* Take(size_t size);
  absl::StatusOr<Part> NewPart(Carrier& carrier, size_t at_least);
  // The part in which the address lies, or else the end.
  Parts::iterator PartAt(uintptr_t address)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // Held while a part is made, so that one is enough for all who wait.
  Mutex growth_mutex_ ABSL_ACQUIRED_BEFORE(mutex_);
  const std::string server_;
  std::atomic<bool> may_share_;
  std::atomic<bool> any_shared_ = false;

  Mutex mutex_;
  Parts parts_ ABSL_GUARDED_BY(mutex_);
  std::atomic<uint64_t> size_ = 0;
  // The address of a part that was kept when it became empty.
  uintptr_t spare_ ABSL_GUARDED_BY(mutex_) = 0;
  bool revoked_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace polaris::internal

#endif  // CLIENT_HOST_MEMORY_HOST_HEAP_H_
