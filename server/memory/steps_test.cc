#include "server/memory/steps.h"

#include "server/memory/memory_fixture.h"

namespace polaris::server {
namespace {

using CopyStepsTest = MemoryFixture;

// Steps of a few bytes reach the cases that real ones reach only in gigabytes.
TEST_F(CopyStepsTest, OverlappingRowsBehaveAsThroughATemporary) {
  constexpr uint64_t kSize = 400;
  const auto buffer = heap_->Allocate(kSize).value();
  const Region whole = Region::Within(buffer, Rect::Flat(0, kSize)).value();
  Random random;
  for (int i = 0; i < 20000; ++i) {
    const std::string before = random.Bytes(kSize);
    ByteReader reader(AsBytes(before.data(), kSize));
    ASSERT_THAT(whole.Write(reader), IsOk());
    const uint64_t width = random.Between(0, 12);
    const uint64_t height = random.Between(0, 12);
    const auto pick = [&] {
      return Rect{random.Between(0, 60), width, height,
                  width + random.Skewed(12)};
    };
    const Rect to = pick();
    const Rect from = pick();
    std::string expected = before;
    for (uint64_t row = 0; row < height; ++row) {
      expected.replace(to.RowOffset(row), width, before, from.RowOffset(row),
                       width);
    }

    Steps steps =
        CopySteps(Region::Within(buffer, to).value(),
                  Region::Within(buffer, from).value(), 1 + random.Skewed(200));
    while (!steps().value()) {
    }
    const SharedBytes after = whole.Read().value();
    ASSERT_EQ(std::memcmp(after.bytes.data(), expected.data(), kSize), 0)
        << "case " << i;
  }
}

}  // namespace
}  // namespace polaris::server
