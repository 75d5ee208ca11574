#include "server/memory/device_memory.h"

#include <algorithm>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/memory/memory.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "server/memory/buffer.h"
#include "server/memory/host_allocation.h"

namespace polaris::server {
namespace {
constexpr uint64_t kUnknownCapacity = uint64_t{1} << 56;
}  // namespace

DeviceMemory::Pages::~Pages() {
  const absl::Status wiped = needs_wipe ? allocation->Wipe() : absl::OkStatus();
  if (!wiped.ok() && !absl::IsUnavailable(wiped)) {
    Log(LogLevel::kError,
        absl::StrCat(memory.name_,
                     ": freed memory was not wiped: ", wiped.message()));
  }
  allocation.reset();
  memory.Free(bank, size, tenant, this);
}

DeviceMemory::DeviceMemory(std::string name, std::shared_ptr<Budget> host,
                           std::function<void()> on_loss,
                           WorkerThreads* workers)
    : name_(std::move(name)),
      host_(std::move(host)),
      on_loss_(std::move(on_loss)),
      workers_(workers) {
  SetCapacity({});
}

DeviceMemory::Usage DeviceMemory::usage() const {
  MutexLock lock(mutex_);
  std::optional<BankLedger> ledger = ledger_;
  uint64_t on_host = on_host_;
  for (const Pages* pages : spare_pages_) {
    if (pages->bank) {
      ledger->Remove(*pages->bank, pages->size, pages->tenant);
    } else {
      on_host -= pages->size;
    }
  }
  if (!ledger) return {nullptr, {}, on_host};
  return {ledger->xclbin(), ledger->used(), on_host};
}

void DeviceMemory::SetCapacity(Capacity capacity) {
  MutexLock lock(mutex_);
  capacity_ = capacity.total > 0 ? capacity
                                 : Capacity{kUnknownCapacity, kUnknownCapacity};
  card_->SetLimit(capacity_.total);
}

absl::StatusOr<DeviceMemory::Reservation> DeviceMemory::Reserve(uint64_t size,
                                                                Budget& quota) {
  MutexLock lock(mutex_);
  if (size > capacity_.largest) {
    return Exhausted("a buffer must fit in one bank, and the largest has ",
                     capacity_.largest, " bytes (",
                     FormatByteSize(capacity_.largest), ")");
  }
  size = RoundUp(size, kPageSize);
  // A failure lists what every budget lacks, so that room can be made in all.
  absl::StatusOr<Budget::Charge> of_quota = quota.Take(size);
  if (!of_quota.ok()) {
    absl::Status failure = of_quota.status();
    card_->NoteShortages(size, failure);
    host_->NoteShortages(size, failure);
    return failure;
  }
  absl::StatusOr<Budget::Charge> of_card = card_->Take(size);
  if (!of_card.ok()) {
    const uint64_t total = capacity_.total;
    absl::Status failure = Reworded(
        of_card.status(), "it has ", total - std::min(total, card_->used()),
        " bytes free of ", total, " (", FormatByteSize(total), ")");
    host_->NoteShortages(size, failure);
    return failure;
  }
  ASSIGN_OR_RETURN(Budget::Charge of_host, host_->Take(size));
  return Reservation{size, *std::move(of_quota), *std::move(of_card),
                     std::move(of_host)};
}

void DeviceMemory::Claim(const Isolation& isolation) {
  MutexLock lock(mutex_);
  claims_[isolation.tenant] = isolation.banks;
  if (isolation.banks.none()) claims_.erase(isolation.tenant);
}

BankSet DeviceMemory::AllowedBanks(const BankPreference& preference,
                                   TenantId tenant) const {
  MutexLock lock(mutex_);
  return AllowedBanksLocked(preference, tenant);
}

BankSet DeviceMemory::AllowedBanksLocked(const BankPreference& preference,
                                         TenantId tenant) const {
  if (device_ == nullptr || (making_room_ && !preference.for_launch) ||
      (preference.xclbin && preference.xclbin != ledger_->xclbin()) ||
      sole_tenant_.value_or(tenant) != tenant) {
    return {};
  }
  BankSet claimed;
  for (const auto& [claimant, banks] : claims_) {
    if (claimant != tenant) claimed |= banks;
  }
  return preference.banks & ledger_->usable() & ~ledger_->Overlapping(claimed);
}

absl::StatusOr<std::unique_ptr<DeviceMemory::Pages>>
DeviceMemory::AllocateInBank(uint64_t size, const BankPreference& preference,
                             TenantId tenant) {
  // The driver can refuse a bank that has room, if the room is in pieces.
  for (BankSet refused;;) {
    MutexLock lock(mutex_);
    const BankSet wanted = AllowedBanksLocked(preference, tenant);
    if (wanted.none()) {
      return absl::FailedPreconditionError("no such bank is open");
    }
    const std::optional<uint32_t> bank =
        ledger_->Choose(size, wanted & ~refused);
    if (!bank) return ledger_->ExplainNoRoom(size, wanted);
    // Counting the pages first keeps the banks open, and so the device alive.
    ledger_->Add(*bank, size, tenant);
    Device& device = *device_;
    lock.Unlock();
    auto allocation =
        device.AllocateFor(static_cast<uint64_t>(tenant), *bank, size);
    if (allocation.ok()) {
      return absl::WrapUnique(
          new Pages{*this, bank, size, tenant, *std::move(allocation)});
    }
    absl::Status status = ToClientStatus(allocation.status());
    Free(bank, size, tenant);
    if (!absl::IsResourceExhausted(status)) return status;
    refused.set(*bank);
  }
}

absl::StatusOr<std::unique_ptr<DeviceMemory::Pages>>
DeviceMemory::AllocateOnHost(uint64_t size, TenantId tenant) {
  ASSIGN_OR_RETURN(auto allocation, NewHostAllocation(size));
  MutexLock lock(mutex_);
  on_host_ += size;
  return absl::WrapUnique(
      new Pages{*this, std::nullopt, size, tenant, std::move(allocation)});
}

void DeviceMemory::Free(std::optional<uint32_t> bank, uint64_t size,
                        TenantId tenant, const Pages* pages) {
  MutexLock lock(mutex_);
  spare_pages_.erase(pages);
  if (bank) {
    ledger_->Remove(*bank, size, tenant);
  } else {
    on_host_ -= size;
  }
  changed_.SignalAll();
}

void DeviceMemory::Attach(const Device& device) {
  may_block_ = device.may_block();
  lost_ = false;
}

void DeviceMemory::OpenBanks(Device& device,
                             std::shared_ptr<const xclbin::Image> xclbin,
                             std::optional<TenantId> sole_tenant) {
  MutexLock lock(mutex_);
  ledger_.emplace(std::move(xclbin));
  sole_tenant_ = sole_tenant;
  device_ = lost_ ? nullptr : &device;
}

void DeviceMemory::CloseBanks() {
  MutexLock lock(mutex_);
  device_ = nullptr;
  ledger_.reset();
}

void DeviceMemory::MarkLost(const absl::Status& why) {
  if (!SetLost(why.message())) return;
  Log(LogLevel::kError,
      absl::StrCat(name_,
                   " failed, and the buffers on it are lost: ", why.message()));
  on_loss_();
}

bool DeviceMemory::SetLost(absl::string_view why) {
  MutexLock lock(mutex_);
  if (lost_) return false;
  loss_ = absl::DataLossError(
      absl::StrCat("the buffer's contents were lost when ", name_, " failed (",
                   why, "); free it, and allocate another"));
  device_ = nullptr;
  lost_ = true;
  return true;
}

absl::Status DeviceMemory::CheckBanks() const {
  if (!lost_) return absl::OkStatus();
  MutexLock lock(mutex_);
  return loss_;
}

absl::Status DeviceMemory::ToClientStatus(const absl::Status& status) {
  if (status.ok() || absl::IsResourceExhausted(status)) return status;
  // Other codes mean other things to a client.
  if (!absl::IsUnavailable(status)) {
    return absl::InternalError(absl::StrCat(name_, ": ", status.message()));
  }
  MarkLost(status);
  MutexLock lock(mutex_);
  return loss_;
}

void DeviceMemory::RecordPlacement(Block& block) {
  MutexLock lock(mutex_);
  const auto [found, is_new] = by_block_.try_emplace(&block);
  if (is_new) found->second = placements_.insert(placements_.end(), {&block});
  if (block.pages() == nullptr) {
    placements_.erase(found->second);
    by_block_.erase(found);
  } else {
    // A spare slab stays one when it moves.
    if (spare_pages_.contains(found->second->pages))
      spare_pages_.insert(block.pages());
    found->second->pages = block.pages();
    found->second->bank = block.pages()->bank;
    placements_.splice(placements_.end(), placements_, found->second);
  }
  changed_.SignalAll();
}

void DeviceMemory::SetSpare(const Block& block, bool spare) {
  MutexLock lock(mutex_);
  const auto found = by_block_.find(&block);
  if (found == by_block_.end()) return;
  if (spare) {
    spare_pages_.insert(found->second->pages);
  } else {
    spare_pages_.erase(found->second->pages);
  }
}

bool DeviceMemory::IsIsolated(const Isolation& isolation) const {
  MutexLock lock(mutex_);
  return !ledger_->HasOthersIn(isolation.banks, isolation.tenant);
}

bool DeviceMemory::IsPinned(const Block& block) const {
  MutexLock lock(mutex_);
  return std::ranges::count(pins_, &block, &Pin::block) > 0;
}

DeviceMemory::MoveEstimate DeviceMemory::EstimateMoves(
    const Needs& needs) const {
  MutexLock lock(mutex_);
  MoveEstimate estimate;
  for (const Need& need : needs) {
    if (IsInPlace(need)) continue;
    const Buffer* const buffer = need.buffer;
    const bool blank = buffer != moving_buffer_ && buffer->block().blank();
    estimate.bytes += blank ? 1 : buffer->size() + 1;
    estimate.pinned |= std::ranges::count(pins_, buffer, &Pin::buffer) > 0;
  }
  return estimate;
}

absl::Status DeviceMemory::CheckInService(const Buffer& buffer) const {
  if (pins_set_aside_ == 0) return absl::OkStatus();
  MutexLock lock(mutex_);
  if (!IsSetAside(&buffer)) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "the buffer is set aside, because a kernel that passed its time limit "
      "may still write it; free it, and allocate another");
}

bool DeviceMemory::IsInPlace(const Need& need) const {
  // This comes first, since a moving buffer may be changing its block.
  if (need.buffer == moving_buffer_) return false;
  const Block* const block = &need.buffer->block();
  const auto found = by_block_.find(block);
  if (found == by_block_.end() || block == moving_block_) return false;
  const std::optional<uint32_t> bank = found->second->bank;
  return bank && need.banks[*bank] && !IsSetAside(need.buffer);
}

bool DeviceMemory::IsSetAside(const Buffer* buffer) const {
  return pins_set_aside_ > 0 && absl::c_any_of(pins_, [&](const Pin& pin) {
           return pin.buffer == buffer && pin.set_aside;
         });
}

bool DeviceMemory::Pins::TryAdd(absl::Span<const Need> needs) {
  MutexLock lock(memory_.mutex_);
  if (memory_.lost_) return false;
  for (const Need& need : needs) {
    if (!memory_.IsInPlace(need)) return false;
  }
  for (const Need& need : needs) {
    Block& block = need.buffer->block();
    block.MarkWritten();
    memory_.placements_.splice(memory_.placements_.end(), memory_.placements_,
                               memory_.by_block_.at(&block));
    memory_.pins_.push_back({this, need.buffer, &block, need.written});
    empty_ = false;
  }
  return true;
}

void DeviceMemory::Pins::KeepOnly(absl::Span<const Need> needs) {
  absl::flat_hash_set<std::pair<const Buffer*, bool>> kept;
  for (const Need& need : needs) kept.emplace(need.buffer, need.written);
  MutexLock lock(memory_.mutex_);
  std::erase_if(memory_.pins_, [&](const Pin& pin) {
    return pin.holder == this && !kept.contains({pin.buffer, pin.written});
  });
}

void DeviceMemory::Pins::SetAside() {
  MutexLock lock(memory_.mutex_);
  for (Pin& pin : memory_.pins_) {
    if (pin.holder != this || !pin.written) continue;
    pin.set_aside = true;
    ++memory_.pins_set_aside_;
  }
}

void DeviceMemory::Pins::Release() {
  if (std::exchange(empty_, true)) return;
  MutexLock lock(memory_.mutex_);
  std::erase_if(memory_.pins_, [this](const Pin& pin) {
    if (pin.holder == this && pin.set_aside) --memory_.pins_set_aside_;
    return pin.holder == this;
  });
}

absl::StatusOr<SavedFor> DeviceMemory::BeginMove(const Buffer& buffer) {
  MutexLock lock(mutex_);
  if (std::ranges::count(pins_, &buffer, &Pin::buffer) > 0) {
    return absl::AbortedError(
        "another launch, or its fixed address, holds it in another bank");
  }
  moving_buffer_ = &buffer;
  return std::exchange(by_block_.at(&buffer.block())->saved_for,
                       SavedFor::kNothing);
}

absl::Status DeviceMemory::BeginMove(const Block& block, SavedFor reason) {
  MutexLock lock(mutex_);
  if (std::ranges::count(pins_, &block, &Pin::block) > 0) {
    return absl::AbortedError("a launch or its fixed address holds it");
  }
  moving_block_ = &block;
  by_block_.at(&block)->saved_for = reason;
  return absl::OkStatus();
}

void DeviceMemory::EndMove(const Buffer& /*buffer*/) {
  MutexLock lock(mutex_);
  moving_buffer_ = nullptr;
  making_room_ = false;
}

void DeviceMemory::EndMove(const Block& /*block*/) {
  MutexLock lock(mutex_);
  moving_block_ = nullptr;
}

DeviceMemory::Blocks DeviceMemory::ChooseVictims(uint64_t size,
                                                 const BankSet& banks) {
  MutexLock lock(mutex_);
  making_room_ = true;
  // Pages that are being allocated or wiped take room but cannot be evicted, so
  // wait until all that the ledger counts belong to live blocks.
  while (true) {
    uint64_t live = 0;
    for (const Placement& each : placements_) {
      if (each.bank && !each.block->weak_from_this().expired()) {
        live += each.block->size();
      }
    }
    if (live == ledger_->total()) break;
    changed_.Wait(mutex_);
  }
  for (uint32_t bank = 0; bank < kMostBanks; ++bank) {
    if (!banks[bank]) continue;
    uint64_t room = ledger_->Room(bank);
    const BankSet overlapping = ledger_->Overlapping(BankSet().set(bank));
    Blocks victims;
    for (const Placement& each : placements_) {
      if (!each.bank || !overlapping[*each.bank]) continue;
      if (std::ranges::count(pins_, each.block, &Pin::block) > 0) continue;
      victims.push_back(each.block->weak_from_this());
      room += each.block->size();
      if (room >= size) return victims;
    }
  }
  return {};
}

DeviceMemory::Blocks DeviceMemory::FindForeignBlocks(
    const Isolation& isolation) {
  MutexLock lock(mutex_);
  Blocks foreign;
  while (ledger_ && ledger_->HasOthersIn(isolation.banks, isolation.tenant)) {
    const BankSet banks = ledger_->Overlapping(isolation.banks);
    for (const Placement& each : placements_) {
      if (each.block->heap().tenant() != isolation.tenant && each.bank &&
          banks[*each.bank] && !each.block->weak_from_this().expired()) {
        foreign.push_back(each.block->weak_from_this());
      }
    }
    if (!foreign.empty()) break;
    changed_.Wait(mutex_);
  }
  return foreign;
}

}  // namespace polaris::server
