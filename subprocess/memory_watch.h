#ifndef SUBPROCESS_MEMORY_WATCH_H_
#define SUBPROCESS_MEMORY_WATCH_H_

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <thread>

namespace polaris {

// Samples a process's resident anonymous memory every millisecond. An emulated
// device's own memory is shared, not anonymous, so it does not count.
class MemoryWatch {
 public:
  explicit MemoryWatch(pid_t process);

  // The highest sample so far, less the first.
  uint64_t PeakGrowth() const { return peak_ - first_; }

 private:
  const uint64_t first_;
  std::atomic<uint64_t> peak_;
  std::jthread sampler_;
};

}  // namespace polaris

#endif  // SUBPROCESS_MEMORY_WATCH_H_
