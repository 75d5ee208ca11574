#include "server/memory/region.h"

#include <shared_mutex>
#include <utility>

#include "base/status.h"

namespace polaris::server {

absl::StatusOr<Region> Region::Within(std::shared_ptr<Buffer> buffer,
                                      const Rect& rect) {
  RETURN_IF_ERROR(rect.CheckWithin(buffer->size(), "a buffer"));
  return Region(std::move(buffer),
                rect.empty() ? Rect::Flat(rect.offset, 0) : rect);
}

Region Region::Rows(uint64_t first, uint64_t count) const {
  return {buffer_, {rect_.RowOffset(first), rect_.width, count, rect_.pitch}};
}

absl::Status Region::Write(ByteReader& bytes) const {
  RETURN_IF_ERROR(buffer_->CheckInService());
  std::shared_lock lock(buffer_->heap().access());
  return buffer_->block().Write(InBlock(), bytes);
}

absl::StatusOr<SharedBytes> Region::Read() const {
  RETURN_IF_ERROR(buffer_->CheckInService());
  std::shared_lock lock(buffer_->heap().access());
  ASSIGN_OR_RETURN(SharedBytes view, buffer_->block().Read(InBlock()));
  // The view outlives the lock. If a buffer then left its slab, the view would
  // show the next buffer in the slot. And if a block moved, the view would keep
  // pages that nobody is charged for: a stalled download may do that to a
  // block's first pages, but to no later ones.
  if (buffer_->slot().size_in_slab == 0 && !buffer_->block().has_moved()) {
    return view;
  }
  return Unshared(std::move(view));
}

absl::Status Region::Show(absl::FunctionRef<void(ByteSpan)> use) const {
  RETURN_IF_ERROR(buffer_->CheckInService());
  std::shared_lock lock(buffer_->heap().access());
  ASSIGN_OR_RETURN(const SharedBytes view, buffer_->block().Read(InBlock()));
  use(view.bytes);
  return absl::OkStatus();
}

absl::Status Region::CopyFrom(const Region& source) const {
  RETURN_IF_ERROR(buffer_->CheckInService());
  RETURN_IF_ERROR(source.buffer_->CheckInService());
  std::shared_lock lock(buffer_->heap().access());
  return buffer_->block().Copy(InBlock(), source.buffer_->block(),
                               source.InBlock());
}

absl::Status Region::Fill(uint8_t value) const {
  RETURN_IF_ERROR(buffer_->CheckInService());
  std::shared_lock lock(buffer_->heap().access());
  return buffer_->block().Fill(InBlock().offset, rect_.width, value);
}

Launch::Argument Region::ToArgument() const {
  const uint64_t begin = buffer_->slot().start;
  return {buffer_->block().pages()->allocation,
          InBlock().offset,
          {},
          begin,
          begin + buffer_->size()};
}

Rect Region::InBlock() const {
  Rect rect = rect_;
  rect.offset += buffer_->slot().start;
  return rect;
}

}  // namespace polaris::server
