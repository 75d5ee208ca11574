#include "server/memory/heap.h"

#include <algorithm>
#include <utility>

#include "base/status.h"

namespace polaris::server {
namespace {
constexpr uint64_t kSlabStride = 2 * Heap::kSlabSize;
}  // namespace

absl::StatusOr<std::shared_ptr<const Buffer>> Heap::Allocate(
    uint64_t size, std::optional<uint32_t> bank) {
  if (size <= kLargestInSlab) {
    if (std::shared_ptr<const Buffer> buffer = AllocateInSlab(size, bank)) {
      // The session's own earlier buffers may have been here.
      if (size > 0) {
        RETURN_IF_ERROR(
            buffer->block->allocation()->Fill(buffer->start, size, 0));
      }
      return buffer;
    }
  }
  ASSIGN_OR_RETURN(auto block,
                   memory_.Allocate(std::max<uint64_t>(size, 1), bank));
  return std::make_shared<const Buffer>(Buffer{std::move(block), 0, size});
}

std::shared_ptr<const Buffer> Heap::AllocateInSlab(
    uint64_t size, std::optional<uint32_t> bank) {
  const uint64_t room = std::max(RoundUp(size, kAlignment), kAlignment);
  std::lock_guard lock(mutex_);
  std::optional<uint64_t> address;
  for (auto& [index, free] : free_by_bank_) {
    if (!address && bank.value_or(index) == index) address = free.Take(room);
  }
  if (!address) {
    auto slab = memory_.Allocate(kSlabSize, bank);
    if (!slab.ok()) return nullptr;
    address = next_slab_ * kSlabStride;
    free_by_bank_[(*slab)->bank()].Give(*address + room, kSlabSize - room);
    slabs_[next_slab_++] = *std::move(slab);
  }
  return {
      new Buffer{slabs_[*address / kSlabStride], *address % kSlabStride, size},
      [self = shared_from_this(), address = *address, room](Buffer* buffer) {
        self->FreeInSlab(buffer->block->bank(), address, room);
        delete buffer;
      }};
}

void Heap::FreeInSlab(uint32_t bank, uint64_t address, uint64_t room) {
  const uint64_t slab = address / kSlabStride;
  std::lock_guard lock(mutex_);
  RangeAllocator& free = free_by_bank_[bank];
  free.Give(address, room);
  if (free.TakeExactly(slab * kSlabStride, kSlabSize)) slabs_.erase(slab);
}

}  // namespace polaris::server
