#include "server/session/transfer.h"

#include <utility>

#include "base/status.h"
#include "proto/protocol.h"
#include "server/session/limits.h"

namespace polaris::server {

Transfer::Transfer(Direction direction, const Region& region, Workers& workers,
                   Done done)
    : direction_(direction),
      rect_(region.rect().Flattened()),
      workers_(workers),
      region_(region.Flattened()),
      done_(std::move(done)) {}

template <typename Work>
bool Transfer::Use(Work work) {
  std::unique_lock lock(mutex_);
  if (ending_) return false;
  in_use_ = true;
  lock.unlock();
  const absl::Status status = work(*region_);
  lock.lock();
  in_use_ = false;
  if (status.ok() && !ending_) return true;
  if (!ending_) ending_ = status;
  FinishIfIdle(lock);
  return false;
}

void Transfer::Write(ByteReader& bytes, absl::AnyInvocable<void()> next) {
  const uint64_t size = bytes.remaining();
  if (size > rect_.size() - position_) {
    return End(Invalid("a copy of ", rect_.size(), " bytes came with at least ",
                       position_ + size, " bytes of data"));
  }
  if (size == 0) return next();
  const uint64_t position = std::exchange(position_, position_ + size);
  workers_.Run(IsBrief(size), [self = shared_from_this(), position, &bytes,
                               next = std::move(next)]() mutable {
    if (self->Use(
            [&](const Region& to) { return to.Write(position, bytes); })) {
      next();
    }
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

void Transfer::Read(absl::AnyInvocable<void(SharedBytes)> next) {
  if (loans_ == nullptr) {
    loans_.reset(this, [weak = weak_from_this()](void*) {
      // gRPC gives bytes back deep inside its own code, so leave that first.
      if (const std::shared_ptr<Transfer> self = weak.lock()) {
        self->workers_.Post([self] { self->End(absl::OkStatus()); });
      }
    });
  }
  if (position_ == rect_.size()) return loans_.reset();
  const uint64_t position = position_;
  const uint64_t size = rect_.Piece(position, kChunkBytes).size();
  position_ += size;
  workers_.Run(IsBrief(size), [self = shared_from_this(), position,
                               next = std::move(next)]() mutable {
    SharedBytes read;
    if (self->Use([&](const Region& from) -> absl::Status {
          ASSIGN_OR_RETURN(read, from.Piece(position, kChunkBytes).Read());
          return absl::OkStatus();
        })) {
      using Owners = std::pair<decltype(read.owner), decltype(loans_)>;
      next({read.bytes, std::make_shared<Owners>(read.owner, self->loans_)});
    }
  });
}

bool Transfer::IsBrief(uint64_t bytes) const {
  // Copying a chunk where it was received keeps it in that core's cache. Only
  // narrow rows that lie far apart can make it slow.
  return bytes * (rect_.Footprint() / rect_.size()) <= limits::kMessageBytes;
}

void Transfer::End(const absl::Status& status) {
  std::unique_lock lock(mutex_);
  if (ending_) return;
  ending_ = status;
  FinishIfIdle(lock);
}

void Transfer::FinishIfIdle(std::unique_lock<std::mutex>& lock) {
  if (in_use_) return;
  lock.unlock();
  workers_.Run(region_->ReleaseCost() <= Workers::kBriefBytes,
               [self = shared_from_this()] {
                 self->region_.reset();
                 std::exchange(self->done_, nullptr)(*self->ending_);
               });
}

}  // namespace polaris::server
