#include "server/memory/placer.h"

#include <algorithm>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "base/status.h"
#include "server/memory/buffer.h"

namespace polaris::server {
namespace {

// Isolating all banks for a tenant that does not exist empties them.
constexpr TenantId kNobody{UINT64_MAX};
Isolation AllBanksEmpty() { return {kNobody, BankSet().set()}; }

BankPreference ForLaunch(const BankSet& banks) {
  return {.banks = banks, .must_be_in_bank = true, .for_launch = true};
}

// Moves the block into one of `banks`, or to the host if that is empty.
absl::Status MoveBlock(Block& block, const BankSet& banks,
                       SavedFor reason = SavedFor::kNothing) {
  DeviceMemory& memory = block.heap().memory();
  RETURN_IF_ERROR(memory.BeginMove(block, reason));
  const absl::Cleanup end = [&] { memory.EndMove(block); };
  const TenantId tenant = block.heap().tenant();
  ASSIGN_OR_RETURN(auto target,
                   banks.any() ? memory.AllocateInBank(block.size(),
                                                       ForLaunch(banks), tenant)
                               : memory.AllocateOnHost(block.size(), tenant));
  return block.MoveTo(std::move(target));
}

// Passes other tenants' blocks to `remove`, until the banks are isolated.
absl::Status RemoveForeignBlocks(
    DeviceMemory& memory, const Isolation& isolation,
    absl::FunctionRef<absl::Status(Block&)> remove) {
  while (true) {
    const DeviceMemory::Blocks foreign = memory.FindForeignBlocks(isolation);
    if (foreign.empty()) return absl::OkStatus();
    for (const std::weak_ptr<Block>& each : foreign) {
      if (const auto block = each.lock()) RETURN_IF_ERROR(remove(*block));
    }
  }
}

// Moves a buffer into room that is free already.
absl::Status MoveBuffer(Buffer& buffer, const BankSet& banks) {
  if (buffer.slot().size_in_slab == 0) return MoveBlock(buffer.block(), banks);
  // A saved slab returns whole, since its other buffers are likely to follow.
  if (!buffer.block().pages()->bank) {
    absl::Status status = MoveBlock(buffer.block(), banks);
    if (!absl::IsResourceExhausted(status)) return status;
  }
  auto slot = buffer.heap().TakeSlot(buffer.size(), ForLaunch(banks));
  if (slot.ok()) return buffer.MoveTo(*std::move(slot));
  // At its quota, a session has no room for a new slot, but can move its slab.
  const bool moved = absl::IsResourceExhausted(slot.status()) &&
                     MoveBlock(buffer.block(), banks).ok();
  return moved ? absl::OkStatus() : slot.status();
}

DeviceMemory::Blocks VictimsFor(DeviceMemory& memory, const Need& need) {
  const Buffer& buffer = *need.buffer;
  const uint64_t size =
      RoundUp(std::max<uint64_t>(buffer.size(), 1), kPageSize);
  if (buffer.slot().size_in_slab == 0 ||
      memory.Reserve(size, buffer.heap().quota()).ok()) {
    return memory.ChooseVictims(size, need.banks);
  }
  // The buffer can have no pages of its own, so its whole slab must move.
  if (memory.IsPinned(buffer.block())) return {};
  return memory.ChooseVictims(buffer.block().size(), need.banks);
}

absl::Status MoveBufferEvictingOthers(DeviceMemory& memory, const Need& need) {
  absl::Status status = MoveBuffer(*need.buffer, need.banks);
  // Even with no victim, try once more: blocks may have been freed meanwhile.
  for (bool last = false; absl::IsResourceExhausted(status) && !last;) {
    const DeviceMemory::Blocks victims = VictimsFor(memory, need);
    last = victims.empty();
    for (const std::weak_ptr<Block>& each : victims) {
      const std::shared_ptr<Block> victim = each.lock();
      if (victim == nullptr) continue;
      // A launch may have pinned it since. Then the next round chooses again.
      status = MoveBlock(*victim, {});
      if (!absl::IsAborted(status)) RETURN_IF_ERROR(status);
    }
    status = MoveBuffer(*need.buffer, need.banks);
  }
  return status;
}

absl::Status BringIntoBank(DeviceMemory& memory, const Need& need,
                           PlacementResult& result) {
  const Buffer& buffer = *need.buffer;
  RETURN_IF_ERROR(buffer.CheckInService());
  RETURN_IF_ERROR(buffer.block().CheckNotLost());
  ASSIGN_OR_RETURN(const SavedFor saved_for, memory.BeginMove(buffer));
  result.restored |= saved_for == SavedFor::kReprogramming;
  result.changed_tenant |= saved_for == SavedFor::kIsolation;
  absl::Status status =
      memory.lost() ? absl::OkStatus() : MoveBufferEvictingOthers(memory, need);
  memory.EndMove(buffer);
  if (!memory.lost()) return status;
  RETURN_IF_ERROR(buffer.block().CheckNotLost());
  // The buffer itself is safe, and can be placed once the device is back.
  return absl::UnavailableError("the device failed");
}

// Releases all pins if it fails.
void PinInOrder(DeviceMemory& memory, const Needs& needs,
                DeviceMemory::Pins& pins, PlacementResult& result) {
  result.status = absl::OkStatus();
  for (const Need& need : needs) {
    while (!pins.TryAdd({need})) {
      result.status = BringIntoBank(memory, need, result);
      if (result.status.ok()) continue;
      result.argument = need.argument;
      return pins.Release();
    }
  }
}

}  // namespace

PlacementResult PlaceAndPin(DeviceMemory& memory, Needs needs,
                            const std::optional<Isolation>& isolation,
                            DeviceMemory::Pins& pins) {
  PlacementResult result;
  if (isolation && !memory.IsIsolated(*isolation)) {
    result.changed_tenant = true;
    result.status = RemoveForeignBlocks(memory, *isolation, [](Block& block) {
      return MoveBlock(block, {}, SavedFor::kIsolation);
    });
    if (!result.status.ok()) {
      // Once the device is back, the launch's own buffers decide its fate.
      if (memory.lost()) {
        result.status = absl::UnavailableError("the device failed");
      }
      return result;
    }
  }
  // Buffers with the fewest banks choose first, and of those the largest.
  absl::c_sort(needs, [](const Need& a, const Need& b) {
    return std::pair(a.banks.count(), b.buffer->size()) <
           std::pair(b.banks.count(), a.buffer->size());
  });
  Needs misplaced;
  for (const Need& need : needs) {
    if (!pins.TryAdd({need})) misplaced.push_back(need);
  }
  PinInOrder(memory, misplaced, pins, result);
  // A buffer that was in place, but could be elsewhere, may have taken the room
  // of one that could not. So try again, without pinning those in place first.
  if (absl::IsResourceExhausted(result.status)) {
    PinInOrder(memory, needs, pins, result);
  }
  return result;
}

absl::Status GiveOwnPages(Buffer& buffer) {
  RETURN_IF_ERROR(buffer.block().CheckNotLost());
  if (buffer.slot().size_in_slab == 0) return absl::OkStatus();
  DeviceMemory& memory = buffer.heap().memory();
  RETURN_IF_ERROR(memory.BeginMove(buffer).status());
  const absl::Cleanup end = [&] { memory.EndMove(buffer); };
  BankPreference beside_slab{.banks = {}, .own_pages = true};
  if (const auto bank = buffer.block().pages()->bank)
    beside_slab.banks.set(*bank);
  ASSIGN_OR_RETURN(auto slot,
                   buffer.heap().TakeSlot(buffer.size(), beside_slab));
  return buffer.MoveTo(std::move(slot));
}

absl::Status EvacuateBanks(DeviceMemory& memory) {
  memory.Claim(AllBanksEmpty());
  absl::Status status =
      RemoveForeignBlocks(memory, AllBanksEmpty(), [](Block& block) {
        return MoveBlock(block, {}, SavedFor::kReprogramming);
      });
  if (status.ok()) memory.CloseBanks();
  memory.Claim({kNobody, {}});
  return status;
}

void AbandonBanks(DeviceMemory& memory) {
  RemoveForeignBlocks(memory, AllBanksEmpty(), [&](Block& block) {
    block.MarkLost(memory.CheckBanks());
    return absl::OkStatus();
  }).IgnoreError();
  memory.CloseBanks();
}

}  // namespace polaris::server
