#include "base/range_allocator.h"

#include <vector>

#include "tests/support/testing.h"

namespace polaris {
namespace {

TEST(RangeAllocator, NeverOverlapsAndFailsOnlyWhenNothingFits) {
  constexpr uint64_t kTotal = 500;
  RangeAllocator allocator;
  allocator.Give(0, kTotal);
  std::string model(kTotal, '.');
  std::vector<std::pair<uint64_t, uint64_t>> taken;
  Random random;
  for (int i = 0; i < 5000; ++i) {
    if (!taken.empty() && random.OneIn(3)) {
      std::swap(taken[random.Between(0, taken.size() - 1)], taken.back());
      const auto [start, size] = taken.back();
      taken.pop_back();
      allocator.Give(start, size);
      model.replace(start, size, size, '.');
      continue;
    }
    const std::string hole(random.Between(1, 40), '.');
    const std::optional<uint64_t> start = allocator.Take(hole.size());
    ASSERT_EQ(start.has_value(), model.find(hole) != std::string::npos);
    if (!start) continue;
    ASSERT_EQ(model.substr(*start, hole.size()), hole);
    model.replace(*start, hole.size(), hole.size(), '#');
    taken.emplace_back(*start, hole.size());
  }
  EXPECT_FALSE(allocator.TakeExactly(0, kTotal));
  for (const auto& [start, size] : taken) allocator.Give(start, size);
  EXPECT_TRUE(allocator.TakeExactly(0, kTotal));
}

}  // namespace
}  // namespace polaris
