#ifndef SERVER_MEMORY_DEVICE_MEMORY_H_
#define SERVER_MEMORY_DEVICE_MEMORY_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "server/device/device.h"

namespace polaris::server {

// Chooses banks and counts their use, for all sessions of one device.
// Thread-safe. It outlives its blocks.
class DeviceMemory {
 public:
  // Whole pages of one bank, which only one session ever sees.
  class Block {
   public:
    Block(DeviceMemory& owner, uint32_t bank, uint64_t size,
          std::shared_ptr<Allocation> allocation);
    // Zeroes the pages first: a card keeps its memory for whoever has it next,
    // who may not be this daemon.
    ~Block();
    Block(const Block&) = delete;
    Block& operator=(const Block&) = delete;

    const Device& device() const { return owner_.device_; }
    uint32_t bank() const { return bank_; }
    const std::shared_ptr<Allocation>& allocation() const {
      return allocation_;
    }

   private:
    DeviceMemory& owner_;
    const uint32_t bank_;
    const uint64_t size_;
    std::shared_ptr<Allocation> allocation_;
  };

  explicit DeviceMemory(Device& device);

  // A zeroed block of at least `size` bytes, in `bank` or else in the bank with
  // most room. `bank` exists, and `size` is not 0.
  absl::StatusOr<std::shared_ptr<Block>> Allocate(uint64_t size,
                                                  std::optional<uint32_t> bank);

  uint64_t used(uint32_t bank) const;

 private:
  // Counts `size` bytes as used, and returns in which bank.
  absl::StatusOr<uint32_t> Reserve(uint64_t size, std::optional<uint32_t> bank);
  void Release(uint32_t bank, uint64_t size);

  Device& device_;
  mutable std::mutex mutex_;
  std::vector<uint64_t> used_;
};

}  // namespace polaris::server

#endif  // SERVER_MEMORY_DEVICE_MEMORY_H_
