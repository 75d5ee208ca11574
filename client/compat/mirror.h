#ifndef CLIENT_COMPAT_MIRROR_H_
#define CLIENT_COMPAT_MIRROR_H_

#include <atomic>
#include <cstdint>
#include <mutex>

#include "client/compat/host_memory.h"
#include "client/compat/objects.h"

namespace polaris::compat {

// Host memory that stands for a device buffer of the same size, both zero at
// first. A second copy on the host records what the device holds. So only bytes
// that changed cross the network, and bytes that a kernel left alone never
// overwrite what another thread has written meanwhile.
class Mirror {
 public:
  explicit Mirror(uint64_t size) : size_(size), host_(size), record_(size) {}

  std::byte* data() const { return host_.data(); }

  // Hold this from Push() to Pull().
  std::mutex& mutex() { return mutex_; }

  // Sends the caller's changes within a range to `buffer`.
  void Push(Queue& queue, Location buffer, uint64_t offset, uint64_t size);
  // Brings back the device's changes within a range.
  void Pull(Queue& queue, Location buffer, uint64_t offset, uint64_t size);
  // Call this after a failure that may have changed the device's bytes.
  void Distrust() { distrusted_ = true; }
  // Whether no Push() has succeeded since then.
  bool distrusted() const { return distrusted_; }

 private:
  const uint64_t size_;
  const HostMemory host_;
  const HostMemory record_;
  std::atomic<bool> distrusted_ = false;
  std::mutex mutex_;
};

}  // namespace polaris::compat

#endif  // CLIENT_COMPAT_MIRROR_H_
