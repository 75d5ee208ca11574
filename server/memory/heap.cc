#include "server/memory/heap.h"

#include <algorithm>
#include <shared_mutex>
#include <utility>

#include "absl/memory/memory.h"
#include "base/status.h"
#include "server/memory/buffer.h"

namespace polaris::server {
namespace {
constexpr Span kChurnTime = std::chrono::milliseconds(20);
}  // namespace

Heap::Slot::~Slot() {
  if (block != nullptr) block->heap().FreeSlot(*this);
}

absl::StatusOr<std::shared_ptr<Buffer>> Heap::Allocate(
    uint64_t size, const BankPreference& preference) {
  const auto take_zeroed = [&]() -> absl::StatusOr<std::unique_ptr<Slot>> {
    ASSIGN_OR_RETURN(std::unique_ptr<Slot> slot, TakeSlot(size, preference));
    if (!slot->dirty) return slot;
    std::shared_lock lock(access_);
    RETURN_IF_ERROR(slot->block->Fill(slot->start, slot->size_in_slab, 0));
    return slot;
  };
  auto slot = take_zeroed();
  // If that found the banks lost, a second attempt uses the host.
  if (absl::IsDataLoss(slot.status())) slot = take_zeroed();
  if (!slot.ok()) {
    return Prefixed(slot.status(), "cannot allocate ", size, " bytes on ",
                    memory_.name(), ": ");
  }
  return std::make_shared<Buffer>(shared_from_this(), *std::move(slot), size);
}

std::shared_ptr<Buffer> Heap::AllocateAtOnce(uint64_t size,
                                             const BankPreference& preference) {
  const std::optional<uint64_t> room = RoomInSlab(size, preference);
  std::unique_ptr<Slot> slot =
      room ? TakeFromSlabs(*room, preference) : nullptr;
  if (slot == nullptr) return nullptr;
  if (slot->dirty && !slot->block->blank()) {
    Release(std::move(slot));
    return nullptr;
  }
  return std::make_shared<Buffer>(shared_from_this(), std::move(slot), size);
}

std::shared_ptr<Buffer> Heap::TakeKeeper(const BankPreference& preference) {
  MutexLock lock(mutex_);
  if (!std::exchange(churned_, false)) return nullptr;
  lock.Unlock();
  std::unique_ptr<Slot> slot = TakeFromSlabs(kAlignment, preference);
  if (slot == nullptr) return nullptr;
  slot->is_keeper = true;
  lock.Lock();
  ++slabs_.at(slot->block.get()).keepers;
  UpdateSpare(*slot->block);
  return std::make_shared<Buffer>(shared_from_this(), std::move(slot), 0);
}

void Heap::UpdateSpare(const Block& block) {
  const Slab& slab = slabs_.at(&block);
  if (slab.keepers > 0) memory_.SetSpare(block, slab.slots == slab.keepers);
}

std::optional<uint64_t> Heap::RoomInSlab(uint64_t size,
                                         const BankPreference& preference) {
  if (size > kLargestInSlab || preference.own_pages) return std::nullopt;
  return std::max(RoundUp(size, kAlignment), kAlignment);
}

absl::StatusOr<std::unique_ptr<Heap::Slot>> Heap::TakeSlot(
    uint64_t size, const BankPreference& preference) {
  if (const std::optional<uint64_t> room = RoomInSlab(size, preference)) {
    if (auto slot = TakeFromSlabs(*room, preference)) return slot;
    auto slab = Block::Create(shared_from_this(), kSlabSize, preference);
    if (slab.ok()) return AddSlab(*std::move(slab), *room);
  }
  ASSIGN_OR_RETURN(
      auto block, Block::Create(shared_from_this(), std::max<uint64_t>(size, 1),
                                preference));
  return absl::WrapUnique(new Slot{std::move(block)});
}

std::unique_ptr<Heap::Slot> Heap::TakeFromSlabs(
    uint64_t room, const BankPreference& preference) {
  const BankSet banks = memory_.AllowedBanks(preference, tenant_);
  const bool host_will_do = !preference.must_be_in_bank || banks.none();
  MutexLock lock(mutex_);
  for (auto& [place, free] : free_) {
    if (place == kLost || !(place == kOnHost ? host_will_do : banks[place])) {
      continue;
    }
    if (const std::optional<uint64_t> address = free.Take(room)) {
      const uint64_t start = *address % kSlabStride;
      Block* const block = by_address_.at(*address - start);
      uint64_t& high_water = slabs_.at(block).high_water;
      const bool dirty = start < high_water;
      high_water = std::max(high_water, start + room);
      ++slabs_.at(block).slots;
      UpdateSpare(*block);
      return absl::WrapUnique(
          new Slot{block->shared_from_this(), start, room, dirty});
    }
  }
  return nullptr;
}

std::unique_ptr<Heap::Slot> Heap::AddSlab(std::shared_ptr<Block> block,
                                          uint64_t room) {
  // The block must not move between reading its place and listing it there.
  std::shared_lock access(access_);
  MutexLock lock(mutex_);
  const Slab slab{std::exchange(next_address_, next_address_ + kSlabStride),
                  PlaceOf(*block), room};
  slabs_[block.get()] = slab;
  churned_ = SteadyNow() < slab_released_ + kChurnTime;
  by_address_[slab.address] = block.get();
  free_[slab.place].Give(slab.address + room, kSlabSize - room);
  return absl::WrapUnique(new Slot{std::move(block), 0, room});
}

std::shared_ptr<Block> Heap::FreeSlot(Slot& slot) {
  if (slot.size_in_slab == 0) return std::move(slot.block);
  MutexLock lock(mutex_);
  // Dropped under the lock, so that the last slot also has the last reference.
  std::shared_ptr<Block> block = std::move(slot.block);
  Slab& slab = slabs_.at(block.get());
  --slab.slots;
  slab.keepers -= slot.is_keeper ? 1 : 0;
  UpdateSpare(*block);
  RangeAllocator& free = free_[slab.place];
  free.Give(slab.address + slot.start, slot.size_in_slab);
  if (!free.TakeExactly(slab.address, kSlabSize)) return nullptr;
  by_address_.erase(slab.address);
  slabs_.erase(block.get());
  slab_released_ = SteadyNow();
  return block;
}

void Heap::Release(std::unique_ptr<Slot> slot) {
  std::shared_ptr<Block> block = FreeSlot(*slot);
  if (block == nullptr) return;
  const uint64_t bytes =
      slot->size_in_slab > 0 ? slot->size_in_slab : block->size();
  if (IsBrief(bytes)) return;
  ++releases_posted_;
  auto wipe = [self = shared_from_this(), block = std::move(block)]() mutable {
    block.reset();
    self->OnReleased();
  };
  memory_.workers()->PostRelease(bytes, std::move(wipe), tenant_);
}

void Heap::OnReleased() {
  MutexLock lock(mutex_);
  if (++releases_done_ != releases_posted_) return;
  std::vector<ThreadPool::Task> waiting = std::exchange(after_releases_, {});
  lock.Unlock();
  for (ThreadPool::Task& then : waiting) then();
}

void Heap::AfterReleases(ThreadPool::Task then) {
  MutexLock lock(mutex_);
  if (releases_done_ != releases_posted_) {
    return after_releases_.push_back(std::move(then));
  }
  lock.Unlock();
  then();
}

Heap::Place Heap::PlaceOf(const Block& block) {
  return block.pages() ? block.pages()->bank.value_or(kOnHost) : kLost;
}

void Heap::OnBlockMoved(const Block& block) {
  MutexLock lock(mutex_);
  const auto found = slabs_.find(&block);
  if (found == slabs_.end() || found->second.place == PlaceOf(block)) return;
  Slab& slab = found->second;
  const Place from = std::exchange(slab.place, PlaceOf(block));
  free_[from].HandOver(slab.address, kSlabSize, free_[slab.place]);
}

}  // namespace polaris::server
