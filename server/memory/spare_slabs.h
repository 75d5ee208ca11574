#ifndef SERVER_MEMORY_SPARE_SLABS_H_
#define SERVER_MEMORY_SPARE_SLABS_H_

#include <map>
#include <memory>
#include <vector>

#include "base/mutex.h"
#include "server/memory/buffer.h"

namespace polaris::server {

// A slab goes with its last buffer. On a card, a session that allocates and
// frees in a loop would so call the driver and clear a whole slab each time.
// This keeps the slab of such a session for about a second, by having a tiny
// buffer in it. Thread-safe.
class SpareSlabs {
 public:
  // Call it after each allocation that could not be made at once.
  void OnAllocated(Heap& heap, const BankPreference& preference);

  // Whether Release() might free any memory, or wait for some to be freed.
  bool in_use();
  // Lets all slabs go. Keeps `token` until their memory can be allocated again.
  void Release(const std::shared_ptr<void>& token = nullptr);
  // Call it periodically.
  void ReleaseIfDue();

 private:
  Mutex mutex_;
  std::vector<std::shared_ptr<Buffer>> keepers_ ABSL_GUARDED_BY(mutex_);
  Instant due_ ABSL_GUARDED_BY(mutex_) = Instant::max();
  // All that have had a spare slab.
  std::map<const Heap*, std::weak_ptr<Heap>> heaps_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace polaris::server

#endif  // SERVER_MEMORY_SPARE_SLABS_H_
