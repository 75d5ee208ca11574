#include "server/memory/block.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "base/status.h"
#include "server/memory/heap.h"
#include "server/memory/host_allocation.h"

namespace polaris::server {
namespace {

// A session's other commands wait for one step of a move at most.
constexpr uint64_t kMoveStepBytes = 2 * kMiB;

absl::Status CopyBetween(const Block::Pages& target, const Rect& to,
                         const Block::Pages& source, const Rect& from) {
  return target.bank && source.bank
             ? target.allocation->Copy(to, *source.allocation, from)
             : CopyThroughHost(*target.allocation, to, *source.allocation,
                               from);
}

absl::Status ZeroNewPages(const Block::Pages& pages) {
  if (!pages.bank) return absl::OkStatus();
  return pages.memory.ToClientStatus(pages.allocation->Fill(0, pages.size, 0));
}

}  // namespace

absl::StatusOr<std::shared_ptr<Block>> Block::Create(
    const std::shared_ptr<Heap>& heap, uint64_t size,
    const BankPreference& preference) {
  DeviceMemory& memory = heap->memory();
  ASSIGN_OR_RETURN(auto reservation, memory.Reserve(size, heap->quota()));
  std::shared_ptr<Block> block(new Block(heap, std::move(reservation)));
  auto pages = memory.AllocateInBank(block->size(), preference, heap->tenant());
  if (pages.ok()) {
    const absl::Status zeroed = ZeroNewPages(**pages);
    if (!zeroed.ok()) pages = zeroed;
  }
  if (!pages.ok()) {
    if (preference.must_be_in_bank &&
        absl::IsResourceExhausted(pages.status())) {
      return pages.status();
    }
    ASSIGN_OR_RETURN(pages,
                     memory.AllocateOnHost(block->size(), heap->tenant()));
  }
  block->ReplacePages(*std::move(pages));
  return block;
}

Block::Block(std::shared_ptr<Heap> heap, DeviceMemory::Reservation reservation)
    : heap_(std::move(heap)),
      memory_(heap_->memory()),
      reservation_(std::move(reservation)) {}

Block::~Block() { ReplacePages(nullptr); }

absl::Status Block::Write(const Rect& to, ByteReader& bytes) {
  RETURN_IF_ERROR(CheckNotLost());
  blank_ = false;
  return FinishWrite(to, pages_->allocation->Write(to, bytes));
}

absl::StatusOr<SharedBytes> Block::Read(const Rect& from) {
  RETURN_IF_ERROR(CheckNotLost());
  absl::StatusOr<SharedBytes> read = pages_->allocation->Read(from);
  if (!read.ok()) return memory_.ToClientStatus(read.status());
  return read;
}

absl::Status Block::Fill(uint64_t offset, uint64_t size, uint8_t value) {
  RETURN_IF_ERROR(CheckNotLost());
  if (value == 0 && blank_) return absl::OkStatus();
  blank_ = false;
  return FinishWrite(Rect::Flat(offset, size),
                     pages_->allocation->Fill(offset, size, value));
}

absl::Status Block::Copy(const Rect& to, Block& source, const Rect& from) {
  RETURN_IF_ERROR(CheckNotLost());
  RETURN_IF_ERROR(source.CheckNotLost());
  blank_ = false;
  return FinishWrite(to, CopyBetween(*pages_, to, *source.pages_, from));
}

absl::Status Block::CheckNotLost() const {
  if (pages_ == nullptr) return loss_;
  return pages_->bank ? memory_.CheckBanks() : absl::OkStatus();
}

absl::Status Block::FinishWrite(const Rect& rect, const absl::Status& status) {
  if (target_ && rect.offset < copied_ &&
      !memory_.ToClientStatus(CopyBetween(*target_, rect, *pages_, rect))
           .ok()) {
    target_is_stale_ = true;
  }
  return memory_.ToClientStatus(status);
}

absl::Status Block::MoveTo(std::unique_ptr<Pages> target) {
  const bool zeroed = blank_;
  if (zeroed) RETURN_IF_ERROR(ZeroNewPages(*target));
  absl::Status status;
  {
    std::unique_lock lock(heap_->access());
    target_ = std::move(target);
    target_is_stale_ = false;
    copied_ = zeroed && blank_ ? size() : 0;
    status = CheckNotLost();
    while (status.ok() && copied_ < size()) {
      status = CopyNextStep();
      // The lock is fair, so this lets in the commands that wait.
      lock.unlock();
      lock.lock();
    }
    if (target_is_stale_) {
      status.Update(absl::InternalError("a write failed while it was moved"));
    }
    has_moved_ = true;
    // The pages left over are released after the lock, since wiping is slow.
    target =
        status.ok() ? ReplacePages(std::move(target_)) : std::move(target_);
  }
  heap_->OnBlockMoved(*this);
  return status;
}

absl::Status Block::CopyNextStep() {
  RETURN_IF_ERROR(CheckNotLost());
  const Rect piece =
      Rect::Flat(copied_, std::min(kMoveStepBytes, size() - copied_));
  copied_ += piece.width;
  return memory_.ToClientStatus(CopyBetween(*target_, piece, *pages_, piece));
}

void Block::MarkLost(const absl::Status& why) {
  std::unique_ptr<Pages> gone;
  {
    std::lock_guard lock(heap_->access());
    loss_ = why;
    gone = ReplacePages(nullptr);
  }
  heap_->OnBlockMoved(*this);
}

std::unique_ptr<Block::Pages> Block::ReplacePages(
    std::unique_ptr<Pages> pages) {
  pages_.swap(pages);
  memory_.RecordPlacement(*this);
  // Blank pages on a card need no wipe. Emulated ones do, since that is what
  // gives the host back the pages that were read.
  if (pages && blank_ && memory_.may_block()) pages->needs_wipe = false;
  return pages;
}

}  // namespace polaris::server
