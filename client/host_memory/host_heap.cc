#include "client/host_memory/host_heap.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/bytes.h"
#include "base/status.h"
#include "client/host_memory/handover.h"

namespace polaris::internal {
namespace {

// The heap doubles from the first size to the second, and then grows by an
// eighth. So it has few segments, each of which costs a descriptor.
constexpr uint64_t kSmallestPart = kMiB;
constexpr uint64_t kLargestSpare = 64 * kMiB;

size_t InPages(size_t size) {
  return RoundUp(std::max<size_t>(size, 1), kPageSize);
}

}  // namespace

HostHeap::HostHeap(std::string server)
    : server_(std::move(server)), may_share_(server_.starts_with("unix:")) {}

absl::StatusOr<void*> HostHeap::Allocate(Carrier& carrier, size_t size) {
  // Rounding must not wrap round.
  const size_t pages = InPages(std::min<size_t>(size, PTRDIFF_MAX));
  if (void* const data = Take(pages)) return data;
  MutexLock growing(growth_mutex_);
  if (void* const data = Take(pages)) return data;
  absl::StatusOr<Part> part = NewPart(carrier, pages);
  if (!part.ok()) {
    return Prefixed(part.status(), "cannot allocate ", size,
                    " bytes of host memory: ");
  }
  std::byte* const data = part->segment->data();
  const size_t rest = part->segment->size() - pages;
  if (rest > 0) part->free.Give(pages, rest);
  part->used = part->untouched = pages;
  MutexLock lock(mutex_);
  if (revoked_) part->region = 0;
  if (part->region != 0) any_shared_ = true;
  size_ += part->segment->size();
  parts_.emplace(reinterpret_cast<uintptr_t>(data), *std::move(part));
  return data;
}

void HostHeap::Free(Carrier* carrier, void* data, size_t size) {
  MutexLock lock(mutex_);
  const auto address = reinterpret_cast<uintptr_t>(data);
  auto unused = PartAt(address);
  Part& part = unused->second;
  part.free.Give(address - unused->first, InPages(size));
  part.used -= InPages(size);
  if (part.used > 0 || unused->first == spare_) return;
  // One is kept, so that allocating and freeing in a loop costs little.
  if (part.segment->size() <= kLargestSpare) {
    unused = parts_.find(std::exchange(spare_, unused->first));
    if (unused == parts_.end() || unused->second.used > 0) return;
  }
  const Parts::node_type released = parts_.extract(unused);
  size_ -= released.mapped().segment->size();
  lock.Unlock();
  if (carrier != nullptr && released.mapped().region != 0) {
    UnshareMemory(*carrier, released.mapped().region);
  }
}

std::optional<v1::SharedLocation> HostHeap::Locate(Rect rows) {
  if (!any_shared_ || rows.empty()) return std::nullopt;
  MutexLock lock(mutex_);
  const auto found = PartAt(rows.offset);
  if (found == parts_.end() || found->second.region == 0) return std::nullopt;
  rows.offset -= found->first;
  if (rows.CheckedEnd().value_or(UINT64_MAX) > found->second.segment->size()) {
    return std::nullopt;
  }
  v1::SharedLocation location;
  location.set_region(found->second.region);
  location.set_offset(rows.offset);
  return location;
}

void HostHeap::Revoke(Rect rows) {
  MutexLock lock(mutex_);
  revoked_ = true;
  may_share_ = any_shared_ = false;
  const auto found = PartAt(rows.offset);
  if (found == parts_.end()) return;
  rows.offset -= found->first;
  found->second.segment->MakePrivate(rows);
}

void* HostHeap::Take(size_t size) {
  MutexLock lock(mutex_);
  for (auto& [address, part] : parts_) {
    const std::optional<uint64_t> offset = part.free.Take(size);
    if (!offset) continue;
    const bool dirty = *offset < part.untouched;
    part.untouched = std::max(part.untouched, *offset + size);
    part.used += size;
    std::byte* const data = part.segment->data() + *offset;
    lock.Unlock();
    if (dirty) std::memset(data, 0, size);
    return data;
  }
  return nullptr;
}

absl::StatusOr<HostHeap::Part> HostHeap::NewPart(Carrier& carrier,
                                                 size_t at_least) {
  const uint64_t held = size_;
  const size_t size = InPages(std::max<uint64_t>(
      {at_least, std::clamp(held, kSmallestPart, kLargestSpare), held / 8}));
  const bool share = may_share_ && carrier.Check().ok();
  auto segment = HostSegment::Create(size, share);
  // Near the limit, there may be no room to grow ahead of need.
  if (!segment.ok() && size > at_least) {
    segment = HostSegment::Create(at_least, share);
  }
  Part part;
  ASSIGN_OR_RETURN(part.segment, std::move(segment));
  if (part.segment->file() < 0) return part;
  // Memory that the daemon does not share works too, through the socket.
  const absl::StatusOr<uint64_t> region =
      ShareMemory(carrier, server_, part.segment->file(), part.segment->size());
  part.region = region.value_or(0);
  if (absl::IsFailedPrecondition(region.status())) may_share_ = false;
  return part;
}

HostHeap::Parts::iterator HostHeap::PartAt(uintptr_t address) {
  auto found = parts_.upper_bound(address);
  if (found == parts_.begin()) return parts_.end();
  --found;
  return address - found->first < found->second.segment->size() ? found
                                                                : parts_.end();
}

}  // namespace polaris::internal
