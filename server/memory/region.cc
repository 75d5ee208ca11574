#include "server/memory/region.h"

#include <utility>

#include "base/status.h"

namespace polaris::server {

absl::StatusOr<Region> Region::Within(std::shared_ptr<const Buffer> buffer,
                                      const Rect& rect) {
  if (rect.pitch < rect.width) {
    return Invalid("pitch ", rect.pitch, " is less than the width, ",
                   rect.width);
  }
  const std::optional<uint64_t> end = rect.CheckedEnd();
  if (!end || *end > buffer->size) {
    return Invalid(
        rect.height == 1 ? "" : absl::StrCat(rect.height, " rows of "),
        rect.width, " bytes",
        rect.height == 1 ? "" : absl::StrCat(" with pitch ", rect.pitch),
        " at offset ", rect.offset, " do not fit in a buffer of ", buffer->size,
        " bytes");
  }
  return Region(std::move(buffer),
                rect.empty() ? Rect::Flat(rect.offset, 0) : rect);
}

Region Region::Rows(uint64_t first, uint64_t count) const {
  return {buffer_, {rect_.RowOffset(first), rect_.width, count, rect_.pitch}};
}

absl::Status Region::Write(ByteReader& bytes) const {
  return allocation().Write(InAllocation(rect_), bytes);
}

absl::StatusOr<SharedBytes> Region::Read() const {
  return allocation().Read(InAllocation(rect_));
}

absl::Status Region::CopyFrom(const Region& source) const {
  return allocation().Copy(InAllocation(rect_), source.allocation(),
                           source.InAllocation(source.rect_));
}

absl::Status Region::Fill(uint8_t value) const {
  return allocation().Fill(InAllocation(rect_).offset, rect_.width, value);
}

Launch::Argument Region::ToArgument() const {
  return {buffer_->block->allocation(), InAllocation(rect_).offset, {}};
}

Rect Region::InAllocation(Rect rect) const {
  rect.offset += buffer_->start;
  return rect;
}

}  // namespace polaris::server
