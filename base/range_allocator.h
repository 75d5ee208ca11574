#ifndef BASE_RANGE_ALLOCATOR_H_
#define BASE_RANGE_ALLOCATOR_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <utility>

namespace polaris {

// Hands out ranges of numbers, best fit first, in logarithmic time. Starts with
// nothing to give. Not thread-safe. Sizes are never 0.
class RangeAllocator {
 public:
  // Makes a range available: a new one, or one that Take() returned. It merges
  // with free ranges that it touches.
  void Give(uint64_t start, uint64_t size);

  std::optional<uint64_t> Take(uint64_t size);

  // Withdraws this range if it is all free and touches no other free range.
  bool TakeExactly(uint64_t start, uint64_t size);

  // Moves to `other` the free ranges within the given range. No free range may
  // cross its ends.
  void HandOver(uint64_t start, uint64_t size, RangeAllocator& other);

 private:
  void Remove(uint64_t start, uint64_t size);

  std::map<uint64_t, uint64_t> size_by_start_;
  std::set<std::pair<uint64_t, uint64_t>> size_and_start_;
};

}  // namespace polaris

#endif  // BASE_RANGE_ALLOCATOR_H_
