#ifndef SERVER_MEMORY_HEAP_H_
#define SERVER_MEMORY_HEAP_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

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
    // It is no client's, and only keeps its slab.
    bool is_keeper = false;
  };

  // Whole blocks count against `quota`.
  Heap(DeviceMemory& memory, TenantId tenant, std::shared_ptr<Budget> quota)
      : memory_(memory),
        tenant_(tenant),
        quota_(std::make_shared<Budget>("", UINT64_MAX, std::move(quota))) {}

  // Returns a buffer that reads as zero.
  absl::StatusOr<std::shared_ptr<Buffer>> Allocate(
      uint64_t size, const BankPreference& preference = {});

  // As Allocate(), but returns null unless a slab has a slot that is zero
  // already.
  std::shared_ptr<Buffer> AllocateAtOnce(uint64_t size,
                                         const BankPreference& preference);

  // If it has made a slab right after releasing one, since the last call,
  // returns a tiny buffer that keeps such a slab. See SpareSlabs. Otherwise
  // null.
  std::shared_ptr<Buffer> TakeKeeper(const BankPreference& preference);

  // The bytes of its blocks.
  uint64_t size() const { return quota_->used(); }
  // How much of `budget` its blocks hold.
  uint64_t AmountOf(const Budget* budget) const {
    return quota_->CountsAgainst(budget) || memory_.CountsAgainst(budget)
               ? size()
               : 0;
  }

  // Runs `task`, which uses buffers of this heap, on one of the device's worker
  // threads. If it is brief, runs it before returning.
  template <typename Task>
  void Run(bool brief, Task task) {
    if (brief || memory_.workers() == nullptr) return task();
    memory_.workers()->Post(std::move(task), tenant_);
  }

  // As Run(), for a task that allocates so many bytes.
  template <typename Task>
  void RunAllocation(uint64_t bytes, Task task) {
    if (IsBrief(bytes)) return task();
    memory_.workers()->PostAllocation(bytes, std::move(task), tenant_);
  }

  // Calls `drop`, which lets go of buffers of this heap. Calls `then`, on any
  // thread, once the memory that this has freed can be allocated again.
  template <typename Drop, typename Then>
  void AfterDropping(Drop drop, Then then) {
    const uint64_t before = releases_posted_;
    drop();
    if (releases_posted_ == before) return then();
    AfterReleases(std::move(then));
  }
  // Calls `then`, on any thread, once no release is in progress.
  void AfterReleases(ThreadPool::Task then);

  // The rest is for this folder.
  TenantId tenant() const { return tenant_; }
  DeviceMemory& memory() const { return memory_; }
  Budget& quota() const { return *quota_; }
  // Never held across a wait for the network, or by a launch.
  TurnstileMutex& access() { return access_; }

  absl::StatusOr<std::unique_ptr<Slot>> TakeSlot(
      uint64_t size, const BankPreference& preference);
  // Does not wait for the device, or for a large wipe.
  void Release(std::unique_ptr<Slot> slot);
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
    // How many slots it has, and how many of them are keepers.
    int slots = 1;
    int keepers = 0;
  };

  // Nothing if the buffer needs a block of its own.
  static std::optional<uint64_t> RoomInSlab(uint64_t size,
                                            const BankPreference& preference);
  static Place PlaceOf(const Block& block);
  // Returns null if no slab has room.
  std::unique_ptr<Slot> TakeFromSlabs(uint64_t room,
                                      const BankPreference& preference);
  std::unique_ptr<Slot> AddSlab(std::shared_ptr<Block> block, uint64_t room);
  // Takes the slot's block, and returns it if no other slot is in it.
  std::shared_ptr<Block> FreeSlot(Slot& slot);
  // Tells the DeviceMemory whether the slab has nothing but keepers.
  void UpdateSpare(const Block& block) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool IsBrief(uint64_t bytes) const {
    return memory_.workers() == nullptr ||
           (!memory_.may_block() && bytes <= WorkerThreads::kBriefBytes);
  }
  void OnReleased();

  DeviceMemory& memory_;
  const TenantId tenant_;
  // Counts this heap's blocks, and passes each charge on to the tenant's quota.
  const std::shared_ptr<Budget> quota_;
  TurnstileMutex access_;
  // How many blocks have been handed to worker threads to destroy.
  std::atomic<uint64_t> releases_posted_ = 0;

  Mutex mutex_;
  // Slots keep these blocks alive, and a slab goes with its last slot.
  absl::flat_hash_map<const Block*, Slab> slabs_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<uint64_t, Block*> by_address_ ABSL_GUARDED_BY(mutex_);
  std::map<Place, RangeAllocator> free_ ABSL_GUARDED_BY(mutex_);
  uint64_t next_address_ ABSL_GUARDED_BY(mutex_) = 0;
  Instant slab_released_ ABSL_GUARDED_BY(mutex_) = Instant::min();
  bool churned_ ABSL_GUARDED_BY(mutex_) = false;
  uint64_t releases_done_ ABSL_GUARDED_BY(mutex_) = 0;
  std::vector<ThreadPool::Task> after_releases_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace polaris::server

#endif  // SERVER_MEMORY_HEAP_H_
