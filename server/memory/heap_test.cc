#include "server/memory/memory_fixture.h"

namespace polaris::server {
namespace {

using HeapTest = MemoryFixture;

TEST_F(HeapTest, NewMemoryIsZeroWhateverWasThere) {
  std::vector<std::shared_ptr<Buffer>> live(20);
  for (int i = 0; i < 500; ++i) {
    auto& buffer = live[random_.Between(0, live.size() - 1)];
    buffer = heap_->Allocate(1 + random_.Skewed(200000)).value();
    ASSERT_TRUE(Read(buffer) == std::string(buffer->size(), '\0'));
    ASSERT_EQ(Whole(buffer).ToArgument().offset % 64, 0);
    ASSERT_THAT(Whole(buffer).Fill(0xff), IsOk());
  }
  live.clear();
  EXPECT_EQ(Used(), 0);
}

TEST_F(HeapTest, FreedMemoryIsWiped) {
  ASSERT_THAT(Whole(heap_->Allocate(kMiB, In(0)).value()).Fill(0xff), IsOk());
  const auto next_owner = device_->Allocate(0, kMiB).value();
  EXPECT_EQ(next_owner->Read(Rect::Flat(kMiB / 2, 1))->bytes[0], std::byte{0});
}

TEST_F(HeapTest, SmallBuffersShareSlabsButSessionsDoNot) {
  std::vector<std::shared_ptr<Buffer>> live(100000);
  for (auto& buffer : live) buffer = heap_->Allocate(4).value();
  EXPECT_EQ(Used(), 7 * Heap::kSlabSize);
  const auto foreign = NewHeap()->Allocate(4).value();
  EXPECT_EQ(Used(), 8 * Heap::kSlabSize);
}

TEST_F(HeapTest, EveryPageCanBeUsed) {
  const auto first = heap_->Allocate(kBank).value();
  const auto second = heap_->Allocate(kBank - kPageSize).value();
  const auto last = heap_->Allocate(4);
  EXPECT_THAT(last, IsOk());
  EXPECT_THAT(heap_->Allocate(4), IsExhausted("0 bytes free of 16777216"));
}

TEST_F(HeapTest, ANamedBankIsObeyed) {
  const auto first = heap_->Allocate(4, In(0)).value();
  const auto second = heap_->Allocate(4, In(1)).value();
  EXPECT_EQ(Used(1), Heap::kSlabSize);
  EXPECT_THAT(heap_->Allocate(kBank, In(0)),
              IsExhausted("bank DDR[0] has 7340032 bytes free"));
}

TEST_F(HeapTest, MoreThanABankIsRefusedWithTheLimit) {
  for (const uint64_t size : {kBank + 1, UINT64_MAX}) {
    EXPECT_THAT(heap_->Allocate(size),
                IsExhausted("one bank, and the largest has 8388608 bytes"));
  }
}

TEST_F(HeapTest, TheQuotaAndTheHostBudgetAreEachNamed) {
  quota_->SetLimit(2 * kMiB);
  host_->SetLimit(kMiB);
  EXPECT_THAT(heap_->Allocate(3 * kMiB), IsExhausted("2097152 bytes of quota"));
  EXPECT_THAT(heap_->Allocate(2 * kMiB), IsExhausted("bytes on the host"));
  EXPECT_THAT(heap_->Allocate(kMiB), IsOk());
  EXPECT_EQ(quota_->used() + host_->used(), 0);
}

TEST_F(HeapTest, AGroupHoldsWhatNoneOfItsBanksCanAndSharesTheirRoom) {
  xclbin::Metadata hbm = emulated::Describe({}, 2, kBank / 2);
  hbm.banks.push_back({.tag = "HBM[0:1]", .size = kBank, .members = {0, 1}});
  Load(hbm);
  EXPECT_EQ(CapacityOf(hbm, BankSet().set()).total, kBank);
  const auto small = heap_->Allocate(kMiB).value();
  EXPECT_EQ(Used(0), kMiB);
  const auto large = heap_->Allocate(6 * kMiB).value();
  EXPECT_EQ(Used(2), 7 * kMiB);
  EXPECT_THAT(heap_->Allocate(2 * kMiB, In(1)), IsExhausted("1048576 bytes"));
}

}  // namespace
}  // namespace polaris::server
