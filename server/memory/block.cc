#include "server/memory/block.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "server/memory/heap.h"
#include "server/memory/host_allocation.h"

namespace polaris::server {
namespace {

// A session's other commands wait for one of these at most.
constexpr uint64_t kMoveStepBytes = 2 * kMiB;

absl::Status CopyBetween(const Block::Storage& target, const Rect& to,
                         const Block::Storage& source, const Rect& from) {
  return target.bank() && source.bank()
             ? target.allocation()->Copy(to, *source.allocation(), from)
             : CopyThroughHost(*target.allocation(), to, *source.allocation(),
                               from);
}

absl::Status Zero(DeviceMemory& memory, const Block::Storage& fresh,
                  uint64_t size) {
  if (!fresh.bank()) return absl::OkStatus();
  return memory.Explain(fresh.allocation()->Fill(0, size, 0));
}

}  // namespace

absl::StatusOr<std::shared_ptr<Block>> Block::Create(
    const std::shared_ptr<Heap>& heap, uint64_t size,
    const Preference& preference) {
  DeviceMemory& memory = heap->memory();
  ASSIGN_OR_RETURN(auto reservation, memory.Reserve(size, heap->quota()));
  std::shared_ptr<Block> block(new Block(heap, std::move(reservation)));
  DeviceMemory::Placed storage =
      memory.InBank(block->size(), preference, heap->tenant());
  if (storage.ok()) {
    const absl::Status zeroed = Zero(memory, **storage, block->size());
    if (!zeroed.ok()) storage = zeroed;
  }
  if (!storage.ok()) {
    if (preference.insist && absl::IsResourceExhausted(storage.status())) {
      return storage.status();
    }
    ASSIGN_OR_RETURN(storage, memory.OnHost(block->size(), heap->tenant()));
  }
  block->Settle(*std::move(storage));
  return block;
}

Block::Block(std::shared_ptr<Heap> heap, DeviceMemory::Reservation reservation)
    : heap_(std::move(heap)),
      memory_(heap_->memory()),
      reservation_(std::move(reservation)) {
  heap_->AddBlock(size());
}

Block::~Block() {
  Settle(nullptr);
  heap_->RemoveBlock(size());
}

absl::Status Block::Write(const Rect& to, ByteReader& bytes) {
  RETURN_IF_ERROR(Check());
  blank_ = false;
  return Changed(to, storage_->allocation()->Write(to, bytes));
}

absl::StatusOr<SharedBytes> Block::View(const Rect& from) {
  RETURN_IF_ERROR(Check());
  absl::StatusOr<SharedBytes> read = storage_->allocation()->Read(from);
  if (!read.ok()) return memory_.Explain(read.status());
  return read;
}

absl::StatusOr<SharedBytes> Block::Read(const Rect& from) {
  ASSIGN_OR_RETURN(SharedBytes view, View(from));
  // A view keeps all of its storage, which after a move nobody is charged for.
  // A stalled download can do that to the first storage, but to no later one.
  return has_moved_ ? Unshared(std::move(view)) : view;
}

absl::Status Block::Fill(uint64_t offset, uint64_t size, uint8_t value) {
  RETURN_IF_ERROR(Check());
  if (value == 0 && blank_) return absl::OkStatus();
  blank_ = false;
  return Changed(Rect::Flat(offset, size),
                 storage_->allocation()->Fill(offset, size, value));
}

absl::Status Block::Copy(const Rect& to, Block& source, const Rect& from) {
  RETURN_IF_ERROR(Check());
  RETURN_IF_ERROR(source.Check());
  blank_ = false;
  return Changed(to, CopyBetween(*storage_, to, *source.storage_, from));
}

absl::Status Block::Check() const {
  if (lost()) return loss_;
  return bank() ? memory_.CheckBanks() : absl::OkStatus();
}

absl::Status Block::Changed(const Rect& rect, const absl::Status& status) {
  if (next_ && rect.offset < copied_ &&
      !memory_.Explain(CopyBetween(*next_, rect, *storage_, rect)).ok()) {
    next_is_stale_ = true;
  }
  return memory_.Explain(status);
}

absl::Status Block::MoveTo(std::unique_ptr<Storage> target) {
  const bool zeroed = blank_;
  if (zeroed) RETURN_IF_ERROR(Zero(memory_, *target, size()));
  absl::Status status;
  {
    std::unique_lock lock(heap_->access());
    next_ = std::move(target);
    next_is_stale_ = false;
    copied_ = zeroed && blank_ ? size() : 0;
    status = Check();
    while (status.ok() && copied_ < size()) {
      status = MoveStep();
      lock.unlock();
      lock.lock();
    }
    if (next_is_stale_) {
      status.Update(absl::InternalError("a write failed while it was moved"));
    }
    has_moved_ = true;
    // Whichever is left over is released after the lock, as that takes long.
    target = status.ok() ? Settle(std::move(next_)) : std::move(next_);
  }
  heap_->Refile(*this);
  return status;
}

absl::Status Block::MoveStep() {
  RETURN_IF_ERROR(Check());
  const Rect piece =
      Rect::Flat(copied_, std::min(kMoveStepBytes, size() - copied_));
  copied_ += piece.width;
  return memory_.Explain(CopyBetween(*next_, piece, *storage_, piece));
}

void Block::Lose(const absl::Status& why) {
  std::unique_ptr<Storage> gone;
  {
    std::lock_guard lock(heap_->access());
    loss_ = why;
    gone = Settle(nullptr);
  }
  heap_->Refile(*this);
}

std::unique_ptr<Block::Storage> Block::Settle(
    std::unique_ptr<Storage> storage) {
  std::lock_guard lock(memory_.mutex_);
  std::list<Block*>& resident = memory_.resident_;
  if (bank()) resident.erase(listed_);
  storage_.swap(storage);
  // Wiping emulated memory is what gives the host back the pages that were
  // read.
  if (storage && blank_ && memory_.may_block()) storage->SkipWipe();
  if (bank()) listed_ = resident.insert(resident.end(), this);
  memory_.changed_.notify_all();
  return storage;
}

}  // namespace polaris::server
