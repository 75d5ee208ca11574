#include "server/memory/placer.h"

#include <algorithm>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/cleanup/cleanup.h"
#include "base/status.h"

namespace polaris::server {
namespace {

Preference ForLaunch(const BankSet& banks) {
  return {.banks = banks, .insist = true, .for_launch = true};
}

}  // namespace

bool Placer::InPlace(const Need& need) {
  const Buffer& buffer = *need.buffer;
  const Block& block = *buffer.slot_->block;
  return block.bank() && need.banks[*block.bank()] && !block.moving_ &&
         !buffer.moving_ && buffer.hung_writers_ == 0;
}

bool Placer::IsIsolated(const Isolation& isolation) const {
  std::lock_guard lock(memory_.mutex_);
  return !memory_.ledger_->HasOthersIn(isolation.banks, isolation.tenant);
}

Placer::Survey Placer::Look(const Needs& needs) const {
  std::lock_guard lock(memory_.mutex_);
  Survey survey;
  for (const Need& need : needs) {
    if (InPlace(need)) continue;
    const Buffer& buffer = *need.buffer;
    survey.bytes_to_move += buffer.slot_->block->blank_ ? 1 : buffer.size() + 1;
    survey.held |= buffer.pins_ > 0;
  }
  return survey;
}

std::optional<Pins> Placer::TryPin(const Needs& needs) {
  std::lock_guard lock(memory_.mutex_);
  if (memory_.lost_ || !absl::c_all_of(needs, InPlace)) return std::nullopt;
  Pins pins;
  for (const Need& need : needs) pins.Add(need);
  return pins;
}

Placer::Outcome Placer::Place(Needs needs,
                              const std::optional<Isolation>& isolation) {
  Outcome outcome;
  if (const absl::Status isolated =
          isolation ? Isolate(*isolation, outcome) : absl::OkStatus();
      !isolated.ok()) {
    // Once the device is back, the launch's own buffers decide its fate.
    outcome.pins =
        memory_.lost_ ? absl::UnavailableError("the device failed") : isolated;
    return outcome;
  }
  // Those with fewest banks choose first, and of those the largest.
  absl::c_sort(needs, [](const Need& a, const Need& b) {
    return std::pair(a.banks.count(), b.buffer->size()) <
           std::pair(b.banks.count(), a.buffer->size());
  });
  PlaceInOrder(needs, /*keep_those_in_place=*/true, outcome);
  if (absl::IsResourceExhausted(outcome.pins.status())) {
    // One that could be elsewhere may have the room of one that could not.
    PlaceInOrder(needs, /*keep_those_in_place=*/false, outcome);
  }
  return outcome;
}

// The ledger counts pages from before they are allocated until they have been
// wiped. So once it shows none of another tenant, the banks hold no such bytes.
absl::Status Placer::Isolate(const Isolation& isolation, Outcome& outcome) {
  while (true) {
    // Declared first, so that a block is never destroyed under the lock.
    Blocks others;
    Lock lock(memory_.mutex_);
    const BankLedger& ledger = *memory_.ledger_;
    if (!ledger.HasOthersIn(isolation.banks, isolation.tenant)) {
      return absl::OkStatus();
    }
    outcome.changed_tenant = true;
    const BankSet banks = ledger.Overlapping(isolation.banks);
    for (Block* block : memory_.resident_) {
      if (block->heap().tenant() == isolation.tenant ||
          !banks[*block->bank()]) {
        continue;
      }
      if (auto alive = block->weak_from_this().lock()) {
        others.push_back(std::move(alive));
      }
    }
    // Another thread is making a block, or destroying one.
    if (others.empty()) memory_.changed_.wait(lock);
    lock.unlock();
    for (const std::shared_ptr<Block>& block : others) {
      block->saved_for_ = Block::SavedFor::kIsolation;
      RETURN_IF_ERROR(MoveBlock(*block, {}));
    }
  }
}

void Placer::PlaceInOrder(const Needs& needs, bool keep_those_in_place,
                          Outcome& outcome) {
  Pins pins;
  const auto pin = [&](const Need& need) {
    std::lock_guard lock(memory_.mutex_);
    if (memory_.lost_ || !InPlace(need)) return false;
    pins.Add(need);
    return true;
  };
  Needs rest;
  for (const Need& need : needs) {
    if (!keep_those_in_place || !pin(need)) rest.push_back(need);
  }
  for (const Need& need : rest) {
    while (!pin(need)) {
      if (const absl::Status status = Bring(need, outcome); !status.ok()) {
        outcome.pins = status;
        outcome.argument = need.argument;
        return;
      }
    }
  }
  outcome.pins = std::move(pins);
}

absl::Status Placer::Bring(const Need& need, Outcome& outcome) {
  Buffer& buffer = *need.buffer;
  RETURN_IF_ERROR(buffer.CheckInService());
  RETURN_IF_ERROR(buffer.slot_->block->Check());
  Lock lock(memory_.mutex_);
  if (buffer.pins_ > 0) {
    return absl::AbortedError("another launch holds it in another bank");
  }
  buffer.moving_ = true;
  lock.unlock();
  absl::Status status =
      memory_.lost_ ? absl::OkStatus() : TryBring(need, outcome);
  for (bool last = false; absl::IsResourceExhausted(status) && !last;) {
    const Blocks victims = VictimsFor(need);
    last = victims.empty();
    status = Evict(victims);
    if (!status.ok()) break;
    status = TryBring(need, outcome);
  }
  lock.lock();
  buffer.moving_ = memory_.making_room_ = false;
  lock.unlock();
  if (!memory_.lost_) return status;
  RETURN_IF_ERROR(buffer.slot_->block->Check());
  // The buffer itself is safe, and can be placed once the device is back.
  return absl::UnavailableError("the device failed");
}

absl::Status Placer::Evict(const Blocks& victims) {
  for (const std::shared_ptr<Block>& victim : victims) {
    // A launch may have pinned it since. Then the next round looks again.
    absl::Status status = MoveBlock(*victim, {});
    if (!absl::IsAborted(status)) RETURN_IF_ERROR(status);
  }
  return absl::OkStatus();
}

absl::Status Placer::TryBring(const Need& need, Outcome& outcome) {
  Buffer& buffer = *need.buffer;
  const std::shared_ptr<Block> block = buffer.slot_->block;
  using enum Block::SavedFor;
  const Block::SavedFor saved_for = std::exchange(block->saved_for_, kNothing);
  outcome.restored |= saved_for == kReprogramming;
  outcome.changed_tenant |= saved_for == kIsolation;
  const bool in_slab = buffer.slot_->in_slab > 0;
  // A saved slab returns whole, since its other buffers are likely to follow.
  if (!in_slab || !block->bank()) {
    absl::Status status = MoveBlock(*block, need.banks);
    if (!in_slab || !absl::IsResourceExhausted(status)) return status;
  }
  absl::Status alone = MoveOutOfSlab(buffer, need.banks);
  // At its quota, a session has no room for a new slot.
  if (absl::IsResourceExhausted(alone) && MoveBlock(*block, need.banks).ok()) {
    return absl::OkStatus();
  }
  return alone;
}

absl::Status Placer::MoveBlock(Block& block, const BankSet& banks) {
  Lock lock(memory_.mutex_);
  if (block.pins_ > 0) return absl::AbortedError("a launch holds it");
  block.moving_ = true;
  lock.unlock();
  const absl::Cleanup release = [&] {
    lock.lock();
    block.moving_ = false;
  };
  const TenantId tenant = block.heap().tenant();
  ASSIGN_OR_RETURN(auto target,
                   banks.any()
                       ? memory_.InBank(block.size(), ForLaunch(banks), tenant)
                       : memory_.OnHost(block.size(), tenant));
  return block.MoveTo(std::move(target));
}

absl::Status Placer::MoveOutOfSlab(Buffer& buffer, const BankSet& banks) {
  ASSIGN_OR_RETURN(std::unique_ptr<Heap::Slot> slot,
                   buffer.heap_->TakeSlot(buffer.size(), ForLaunch(banks)));
  std::lock_guard access(buffer.heap_->access());
  if (buffer.size() > 0) {
    const Heap::Slot& old = *buffer.slot_;
    RETURN_IF_ERROR(slot->block->Copy(Rect::Flat(slot->start, buffer.size()),
                                      *old.block,
                                      Rect::Flat(old.start, buffer.size())));
  }
  std::lock_guard lock(memory_.mutex_);
  buffer.slot_.swap(slot);
  return absl::OkStatus();
}

Placer::Blocks Placer::VictimsFor(const Need& need) {
  const Buffer& buffer = *need.buffer;
  const Block& block = *buffer.slot_->block;
  const uint64_t pages =
      RoundUp(std::max<uint64_t>(buffer.size(), 1), kPageSize);
  if (buffer.slot_->in_slab == 0 ||
      memory_.Reserve(pages, buffer.heap_->quota()).ok()) {
    return Victims(pages, need.banks);
  }
  // It can move only with its slab.
  Lock lock(memory_.mutex_);
  if (block.pins_ > 0) return {};
  lock.unlock();
  return Victims(block.size(), need.banks);
}

// Idle blocks whose going gives one of the banks room: at least one, since the
// room that there is may be in pieces.
Placer::Blocks Placer::Victims(uint64_t size, const BankSet& banks) {
  // Declared first, so that a block is never destroyed under the lock.
  Blocks victims;
  Lock lock(memory_.mutex_);
  const BankLedger& ledger = *memory_.ledger_;
  // Blocks that are being made or destroyed hold room, yet cannot be moved.
  memory_.making_room_ = true;
  memory_.changed_.wait(lock, [&] {
    uint64_t settled = 0;
    for (const Block* block : memory_.resident_) {
      if (!block->weak_from_this().expired()) settled += block->size();
    }
    return settled == ledger.total();
  });
  for (uint32_t bank = 0; bank < kMostBanks; ++bank) {
    if (!banks[bank]) continue;
    uint64_t room = ledger.Room(bank);
    std::vector<Block*> idle;
    for (Block* block : memory_.resident_) {
      if (block->pins_ > 0 || !ledger.Overlap(bank, *block->bank())) continue;
      idle.push_back(block);
      room += block->size();
      if (room >= size) break;
    }
    if (room < size) continue;
    for (Block* block : idle) {
      if (auto alive = block->weak_from_this().lock()) victims.push_back(alive);
    }
    if (!victims.empty()) break;
  }
  return victims;
}

absl::Status Placer::Evacuate() {
  Lock lock(memory_.mutex_);
  Device* const device = std::exchange(memory_.device_, nullptr);
  lock.unlock();
  absl::Status status = EmptyBanks([this](Block& block) {
    block.saved_for_ = Block::SavedFor::kReprogramming;
    return MoveBlock(block, {});
  });
  lock.lock();
  if (!status.ok() && !memory_.lost_) memory_.device_ = device;
  return status;
}

void Placer::Abandon() {
  const absl::Status loss = memory_.CheckBanks();
  EmptyBanks([&loss](Block& block) {
    block.Lose(loss);
    return absl::OkStatus();
  }).IgnoreError();
}

absl::Status Placer::EmptyBanks(
    absl::FunctionRef<absl::Status(Block&)> remove) {
  Lock lock(memory_.mutex_);
  while (memory_.ledger_ && memory_.ledger_->total() > 0) {
    std::shared_ptr<Block> block =
        memory_.resident_.empty()
            ? nullptr
            : memory_.resident_.front()->weak_from_this().lock();
    if (block == nullptr) {
      // Another thread is making a block, or destroying one.
      memory_.changed_.wait(lock);
      continue;
    }
    lock.unlock();
    RETURN_IF_ERROR(remove(*block));
    block.reset();
    lock.lock();
  }
  memory_.ledger_.reset();
  return absl::OkStatus();
}

}  // namespace polaris::server
