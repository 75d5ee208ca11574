#ifndef SERVER_MEMORY_HEAP_H_
#define SERVER_MEMORY_HEAP_H_

#include <cstdint>
#include <map>
#include <memory>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "base/mutex.h"
#include "base/range_allocator.h"
#include "base/turnstile_mutex.h"
#include "server/memory/block.h"

namespace polaris::server {

// One session's buffers on one device. Small ones share slabs, so that they do
// not each cost a page and a call to the driver. Thread-safe. Its buffers keep
// it alive.
class Heap : public std::enable_shared_from_this<Heap> {
 public:
  static constexpr uint64_t kAlignment = 64;
  static constexpr uint64_t kLargestInSlab = 64 * kKiB;
  static constexpr uint64_t kSlabSize = kMiB;

  // Room for one buffer: a whole block, or a part of a slab.
  struct Slot {
    ~Slot();

    std::shared_ptr<Block> block;
    uint64_t start = 0;
    // Zero if the slot is a whole block.
    uint64_t size_in_slab = 0;
    // An earlier buffer of the session may have left bytes in it.
    bool dirty = false;
  };

  // Whole blocks count against `quota`.
  Heap(DeviceMemory& memory, TenantId tenant, std::shared_ptr<Budget> quota)
      : memory_(memory),
        tenant_(tenant),
        quota_(std::make_shared<Budget>("", UINT64_MAX, std::move(quota))) {}

  // Returns a buffer that reads as zero.
  absl::StatusOr<std::shared_ptr<Buffer>> Allocate(
      uint64_t size, const BankPreference& preference = {});

  // The bytes of its blocks.
  uint64_t size() const { return quota_->used(); }
  // How much of `budget` its blocks hold.
  uint64_t AmountOf(const Budget* budget) const {
    return quota_->CountsAgainst(budget) || memory_.CountsAgainst(budget)
               ? size()
               : 0;
  }

  // The rest is for this folder.
  TenantId tenant() const { return tenant_; }
  DeviceMemory& memory() const { return memory_; }
  Budget& quota() const { return *quota_; }
  // Never held across a wait for the network, or by a launch.
  TurnstileMutex& access() { return access_; }

  absl::StatusOr<std::unique_ptr<Slot>> TakeSlot(
      uint64_t size, const BankPreference& preference);
  // If the block is a slab, lists its free space under its new place.
  void OnBlockMoved(const Block& block);

 private:
  // A bank's index, or one of these.
  using Place = int;
  static constexpr Place kOnHost = kMostBanks;
  static constexpr Place kLost = kOnHost + 1;

  // Each slab has addresses of its own, with gaps that keep free ranges of two
  // slabs from merging.
  static constexpr uint64_t kSlabStride = 2 * kSlabSize;
  struct Slab {
    uint64_t address = 0;
    Place place = kOnHost;
    // No slot has ever reached past this, so the rest is still zero.
    uint64_t high_water = 0;
  };

  static Place PlaceOf(const Block& block);
  // Returns null if no slab has room.
  std::unique_ptr<Slot> TakeFromSlabs(uint64_t room,
                                      const BankPreference& preference);
  std::unique_ptr<Slot> AddSlab(std::shared_ptr<Block> block, uint64_t room);
  void FreeSlot(const Slot& slot);

  DeviceMemory& memory_;
  const TenantId tenant_;
  // Counts this heap's blocks, and passes each charge on to the tenant's quota.
  const std::shared_ptr<Budget> quota_;
  TurnstileMutex access_;

  Mutex mutex_;
  // Slots keep these blocks alive, and a slab goes with its last slot.
  absl::flat_hash_map<const Block*, Slab> slabs_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<uint64_t, Block*> by_address_ ABSL_GUARDED_BY(mutex_);
  std::map<Place, RangeAllocator> free_ ABSL_GUARDED_BY(mutex_);
  uint64_t next_address_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace polaris::server

#endif  // SERVER_MEMORY_HEAP_H_
