#include "server/memory/heap.h"

#include "server/memory/region.h"
#include "tests/support/test_device.h"
#include "tests/support/testing.h"

namespace polaris::server {
namespace {

class HeapTest : public testing::Test {
 protected:
  static Region Whole(const std::shared_ptr<const Buffer>& buffer) {
    return Region::Within(buffer, Rect::Flat(0, buffer->size)).value();
  }
  static bool IsZero(const SharedBytes& read) {
    return std::all_of(read.bytes.begin(), read.bytes.end(),
                       [](std::byte each) { return each == std::byte{0}; });
  }
  uint64_t Used() const { return memory_.used(0) + memory_.used(1); }

  const std::unique_ptr<Device> device_ = MakeDevice(16 * kMiB, 2);
  DeviceMemory memory_{*device_};
  const std::shared_ptr<Heap> heap_ = std::make_shared<Heap>(memory_);
};

TEST_F(HeapTest, NewMemoryIsZeroWhateverWasThere) {
  Random random;
  std::vector<std::shared_ptr<const Buffer>> live(20);
  for (int i = 0; i < 500; ++i) {
    auto& buffer = live[random.Between(0, live.size() - 1)];
    buffer = heap_->Allocate(1 + random.Skewed(200000), {}).value();
    ASSERT_TRUE(IsZero(Whole(buffer).Read().value()));
    ASSERT_EQ(buffer->start % 64, 0);
    ASSERT_THAT(Whole(buffer).Fill(0xff), IsOk());
  }
  live.clear();
  EXPECT_EQ(Used(), 0);
}

TEST_F(HeapTest, FreedMemoryIsWiped) {
  auto buffer = heap_->Allocate(kMiB, {}).value();
  ASSERT_THAT(Whole(buffer).Fill(0xff), IsOk());
  const SharedBytes view = Whole(buffer).Read().value();
  buffer.reset();
  EXPECT_TRUE(IsZero(view));
}

TEST_F(HeapTest, SmallBuffersShareSlabsButSessionsDoNot) {
  std::vector<std::shared_ptr<const Buffer>> live(100000);
  for (auto& buffer : live) buffer = heap_->Allocate(4, {}).value();
  EXPECT_EQ(Used(), 7 * Heap::kSlabSize);
  const auto foreign = std::make_shared<Heap>(memory_)->Allocate(4, {}).value();
  EXPECT_EQ(Used(), 8 * Heap::kSlabSize);
}

TEST_F(HeapTest, EveryPageCanBeUsed) {
  const auto first = heap_->Allocate(8 * kMiB, {}).value();
  const auto second = heap_->Allocate(8 * kMiB - kPageSize, {}).value();
  const auto last = heap_->Allocate(4, {});
  EXPECT_THAT(last, IsOk());
  EXPECT_THAT(heap_->Allocate(4, {}), IsExhausted("0 bytes free"));
}

TEST_F(HeapTest, ANamedBankIsObeyed) {
  const auto in_first = heap_->Allocate(4, 0).value();
  EXPECT_EQ(heap_->Allocate(4, 1).value()->block->bank(), 1);
  EXPECT_THAT(heap_->Allocate(8 * kMiB, 0), IsExhausted("bank DDR[0] has"));
}

TEST_F(HeapTest, MoreThanABankIsRefusedWithTheLimit) {
  for (const uint64_t size : {8 * kMiB + 1, UINT64_MAX}) {
    EXPECT_THAT(
        heap_->Allocate(size, {}),
        IsExhausted("one bank, and the emptiest bank DDR[0] has 8388608 "
                    "bytes free of 8388608 (8 MiB)"));
  }
}

}  // namespace
}  // namespace polaris::server
