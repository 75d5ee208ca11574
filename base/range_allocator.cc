#include "base/range_allocator.h"

namespace polaris {

void RangeAllocator::Give(uint64_t start, uint64_t size) {
  if (auto after = size_by_start_.find(start + size);
      after != size_by_start_.end()) {
    size += after->second;
    Remove(after->first, after->second);
  }
  if (auto before = size_by_start_.lower_bound(start);
      before != size_by_start_.begin()) {
    --before;
    if (before->first + before->second == start) {
      start = before->first;
      size += before->second;
      Remove(before->first, before->second);
    }
  }
  size_by_start_.emplace(start, size);
  size_and_start_.emplace(size, start);
}

std::optional<uint64_t> RangeAllocator::Take(uint64_t size) {
  const auto best = size_and_start_.lower_bound({size, 0});
  if (best == size_and_start_.end()) return std::nullopt;
  const auto [found, start] = *best;
  Remove(start, found);
  if (found > size) Give(start + size, found - size);
  return start;
}

bool RangeAllocator::TakeExactly(uint64_t start, uint64_t size) {
  if (!size_and_start_.contains({size, start})) return false;
  Remove(start, size);
  return true;
}

void RangeAllocator::HandOver(uint64_t start, uint64_t size,
                              RangeAllocator& other) {
  auto next = size_by_start_.lower_bound(start);
  while (next != size_by_start_.end() && next->first < start + size) {
    const auto [first, length] = *next++;
    Remove(first, length);
    other.Give(first, length);
  }
}

void RangeAllocator::Remove(uint64_t start, uint64_t size) {
  size_by_start_.erase(start);
  size_and_start_.erase({size, start});
}

}  // namespace polaris
