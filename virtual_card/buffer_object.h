// The driver's buffer objects, and the device addresses that they occupy.
#ifndef VIRTUAL_CARD_BUFFER_OBJECT_H_
#define VIRTUAL_CARD_BUFFER_OBJECT_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/mutex.h"
#include "virtual_card/card_backend.h"

namespace polaris::virtual_card {

// Records which memory lies at which device address. Thread-safe.
class AddressMap {
 public:
  struct Range {
    uint64_t address = 0;
    uint64_t size = 0;
    uint32_t bank = 0;
    std::shared_ptr<BackendMemory> memory;
    // Set if the buffer is host-only.
    std::shared_ptr<HostBankMemory> host_only = nullptr;
  };

  // Reserves a range of the bank or bank group with this index. The range is
  // free again when the result is destroyed. With `avoid_zero`, address 0 is
  // used last, so that it can be told from the null pointer.
  std::shared_ptr<const Range> Take(uint32_t index, const xclbin::Bank& bank,
                                    uint64_t size, bool avoid_zero);
  // As Take(), for an address that the device has chosen.
  std::shared_ptr<const Range> TakeAt(uint32_t index, uint64_t address,
                                      uint64_t size);
  // Until this is called, Find() passes over the range.
  void Attach(const Range& range, std::shared_ptr<BackendMemory> memory,
              std::shared_ptr<HostBankMemory> host_only);

  // Returns the range that holds this address, or else one that ends there.
  std::optional<Range> Find(uint64_t address) const;

  // Those that Find() can give.
  std::vector<Range> All() const;
  std::vector<std::shared_ptr<HostBankMemory>> HostOnly() const;

  bool empty() const;

  struct Usage {
    uint64_t bytes = 0;
    uint64_t buffers = 0;
  };
  Usage UsageOf(uint32_t bank) const;

 private:
  std::shared_ptr<const Range> Insert(uint32_t index, uint64_t address,
                                      uint64_t size)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  mutable Mutex mutex_;
  std::map<uint64_t, Range> ranges_ ABSL_GUARDED_BY(mutex_);
  // By address. Few ranges have one, and each register access needs them all.
  std::map<uint64_t, std::shared_ptr<HostBankMemory>> host_only_
      ABSL_GUARDED_BY(mutex_);
};

// Host memory, device memory, or one of each. Bytes pass between the two only
// in a sync. Thread-safe.
class BufferObject {
 public:
  // `size` bytes that the driver owns, and that Map() can share.
  static std::shared_ptr<std::byte> NewHostMemory(uint64_t size);

  BufferObject(uint32_t flags, uint64_t size, std::shared_ptr<std::byte> host,
               std::shared_ptr<const AddressMap::Range> device);

  uint32_t flags() const { return flags_; }
  uint64_t size() const { return size_; }
  std::byte* host() const { return host_.get(); }
  // Null for a command buffer.
  const AddressMap::Range* device() const { return device_.get(); }

  // A new mapping of the host memory, for the caller to unmap.
  void* Map(uint64_t size) const;

  std::span<std::byte> HostBytes(uint64_t offset, uint64_t size) const;

  void SyncToDevice(uint64_t offset, uint64_t size) const;
  void SyncFromDevice(uint64_t offset, uint64_t size) const;

  void CopyFrom(const BufferObject& source, uint64_t from, uint64_t to,
                uint64_t size) const;

 private:
  void CheckRange(uint64_t offset, uint64_t size) const;

  const uint32_t flags_;
  const uint64_t size_;
  const std::shared_ptr<std::byte> host_;
  const std::shared_ptr<const AddressMap::Range> device_;
};

}  // namespace polaris::virtual_card

#endif  // VIRTUAL_CARD_BUFFER_OBJECT_H_
