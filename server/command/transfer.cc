#include "server/command/transfer.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "server/memory/steps.h"

namespace polaris::server {

Transfer::Transfer(Direction direction, const Region& region, Done done)
    : direction_(direction),
      rect_(region.rect().Flattened()),
      may_block_(region.may_block()),
      heap_(region.buffer().heap().shared_from_this()),
      region_(region.Flattened()),
      done_(std::move(done)) {}

template <typename Work>
bool Transfer::Use(Work work) {
  MutexLock lock(mutex_);
  if (ending_) return false;
  in_use_ = true;
  lock.Unlock();
  const absl::Status status = work(*region_);
  lock.Lock();
  in_use_ = false;
  if (status.ok() && !ending_) return true;
  if (!ending_) ending_ = status;
  const absl::Status ending = *ending_;
  lock.Unlock();
  Finish(ending);
  return false;
}

void Transfer::Write(const ByteReader& bytes, absl::AnyInvocable<void()> next) {
  const uint64_t size = bytes.remaining();
  if (size > rect_.size() - position_) {
    return End(Invalid("a copy of ", rect_.size(), " bytes came with at least ",
                       position_ + size, " bytes of data"));
  }
  if (size == 0) return next();
  heap_->Run(!may_block_,
             [self = shared_from_this(), bytes = bytes,
              position = std::exchange(position_, position_ + size),
              next = std::move(next)]() mutable {
               self->Store(position, std::move(bytes), std::move(next));
             });
}

// Only narrow rows that lie far apart need more than one step.
void Transfer::Store(uint64_t position, ByteReader bytes,
                     absl::AnyInvocable<void()> next) {
  const uint64_t end =
      position + std::min(bytes.remaining(), rect_.BytesWithin(kStepBytes));
  const bool goes_on = Use([&](const Region& to) -> absl::Status {
    while (position < end) {
      const Region piece = to.Piece(position, end - position);
      RETURN_IF_ERROR(piece.Write(bytes));
      position += piece.size();
    }
    return absl::OkStatus();
  });
  if (!goes_on) return;
  if (bytes.remaining() == 0) return next();
  heap_->Run(/*brief=*/false,
             [self = shared_from_this(), end, bytes = std::move(bytes),
              next = std::move(next)]() mutable {
               self->Store(end, std::move(bytes), std::move(next));
             });
}

absl::Status Transfer::CloseUpload() {
  if (position_ < rect_.size()) {
    return Invalid("the stream ended after ", position_, " of the copy's ",
                   rect_.size(), " bytes");
  }
  End(absl::OkStatus());
  return absl::OkStatus();
}

void Transfer::Read(
    uint64_t limit,
    absl::AnyInvocable<void(absl::StatusOr<SharedBytes>)> next) {
  if (loans_ == nullptr) {
    loans_.reset(this, [weak = weak_from_this()](void*) {
      // gRPC gives bytes back deep inside its own code, so leave that first.
      if (const std::shared_ptr<Transfer> self = weak.lock()) {
        self->heap_->Run(/*brief=*/false,
                         [self] { self->End(absl::OkStatus()); });
      }
    });
  }
  if (position_ == rect_.size()) return next(SharedBytes());
  heap_->Run(!may_block_, [self = shared_from_this(), limit,
                           next = std::move(next)]() mutable {
    self->Fetch(limit, std::move(next));
  });
}

void Transfer::Fetch(
    uint64_t limit,
    absl::AnyInvocable<void(absl::StatusOr<SharedBytes>)> next) {
  absl::StatusOr<SharedBytes> read;
  const bool goes_on = Use([&](const Region& from) {
    limit = std::min(limit, rect_.BytesWithin(kStepBytes));
    read = from.Piece(position_, limit).Read();
    return absl::OkStatus();
  });
  if (!goes_on) return;
  if (!read.ok()) return next(read.status());
  position_ += read->bytes.size();
  using Owners = std::pair<decltype(read->owner), decltype(loans_)>;
  next(SharedBytes{read->bytes, std::make_shared<Owners>(read->owner, loans_)});
}

void Transfer::CloseDownload() { loans_.reset(); }

void Transfer::End(const absl::Status& status) {
  MutexLock lock(mutex_);
  if (ending_) return;
  ending_ = status;
  if (in_use_) return;
  lock.Unlock();
  Finish(status);
}

void Transfer::Finish(absl::Status status) {
  const std::shared_ptr<Transfer> self = shared_from_this();
  heap_->AfterDropping([this] { region_.reset(); },
                       [self, status = std::move(status)] {
                         std::exchange(self->done_, nullptr)(ResultOf(status));
                       });
}

}  // namespace polaris::server
