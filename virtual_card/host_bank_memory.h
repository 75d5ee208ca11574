#ifndef VIRTUAL_CARD_HOST_BANK_MEMORY_H_
#define VIRTUAL_CARD_HOST_BANK_MEMORY_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/mutex.h"
#include "virtual_card/card_backend.h"

namespace polaris::virtual_card {

// A host-only buffer, which on a card the host and its kernels share with no
// sync. Here the device has a copy, and each side's changes pass to the other
// before and after each use by the device. Thread-safe.
class HostBankMemory {
 public:
  // Both sides hold `size` zeros.
  HostBankMemory(std::shared_ptr<std::byte> host,
                 std::shared_ptr<BackendMemory> device, uint64_t size)
      : host_(std::move(host)), device_(std::move(device)), agreed_(size) {}

  void BeginUse();
  void EndUse();
  // For kernels that registers start, whose uses have no known end.
  void Exchange();

 private:
  void SendChanges(bool is_alone) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void FetchChanges() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::shared_ptr<std::byte> host_;
  const std::shared_ptr<BackendMemory> device_;

  Mutex mutex_;
  // Each byte as it was when it last passed.
  std::vector<std::byte> agreed_ ABSL_GUARDED_BY(mutex_);
  int users_ ABSL_GUARDED_BY(mutex_) = 0;
  bool exchanged_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace polaris::virtual_card

#endif  // VIRTUAL_CARD_HOST_BANK_MEMORY_H_
