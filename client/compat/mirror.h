#ifndef CLIENT_COMPAT_MIRROR_H_
#define CLIENT_COMPAT_MIRROR_H_

#include <atomic>
#include <cstdint>
#include <mutex>

#include "polaris/client.h"

namespace polaris::compat {

// Host memory that stands for a device buffer of the same size, both zero at
// first. A second copy on the host records what the device holds. So only bytes
// that changed cross the network, and bytes that a kernel left alone never
// overwrite what another thread has written meanwhile.
class Mirror {
 public:
  Mirror(const Device& device, uint64_t size)
      : size_(size),
        host_(device.MallocHost(size)),
        record_(device.MallocHost(size)) {}

  std::byte* data() const { return static_cast<std::byte*>(host_.data()); }

  // Hold this from Push() to Pull(). A call holds any number of these at once,
  // which clang cannot check, so it is a plain mutex.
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
  std::byte* record() const { return static_cast<std::byte*>(record_.data()); }

  const uint64_t size_;
  const HostBuffer host_;
  const HostBuffer record_;
  std::atomic<bool> distrusted_ = false;
  std::mutex mutex_;
};

}  // namespace polaris::compat

#endif  // CLIENT_COMPAT_MIRROR_H_
