#include <atomic>
#include <thread>

#include "server/memory/memory_fixture.h"

namespace polaris::server {
namespace {

using Pins = DeviceMemory::Pins;

class PlacerTest : public MemoryFixture {
 protected:
  // A buffer, and what it should hold.
  struct Held {
    std::shared_ptr<Buffer> buffer;
    std::string bytes;
  };

  Held Make(uint64_t size, const BankPreference& preference = {}) {
    Held held{heap_->Allocate(size, preference).value(), random_.Bytes(size)};
    Write(Whole(held.buffer), held.bytes);
    return held;
  }
  static Need Wants(const Held& held, uint64_t banks) {
    return {held.buffer.get(), BankSet(banks), 0, true};
  }
  absl::Status Place(const Needs& needs) {
    Pins pins(memory_);
    return PlaceAndPin(memory_, needs, std::nullopt, pins).status;
  }
  static bool Intact(const Held& held) {
    return Read(held.buffer) == held.bytes;
  }
};

TEST_F(PlacerTest, TwoBuffersOfOneSlabCanGoToDifferentBanks) {
  const Held a = Make(100, In(0));
  const Held b = Make(100, In(0));
  const Needs needs = {Wants(a, 0b01), Wants(b, 0b10)};
  EXPECT_FALSE(Pins(memory_).TryAdd(needs));
  EXPECT_THAT(Place(needs), IsOk());
  EXPECT_TRUE(Pins(memory_).TryAdd(needs));
  EXPECT_TRUE(Intact(a) && Intact(b));
}

TEST_F(PlacerTest, IdleBuffersMakeRoomButPinnedOnesNeverMove) {
  const Held old = Make(6 * kMiB, In(1));
  const Held next = Make(6 * kMiB, In(0));
  {
    Pins pins(memory_);
    ASSERT_TRUE(pins.TryAdd({Wants(old, 0b10)}));
    EXPECT_THAT(Place({Wants(next, 0b10)}), IsExhausted("DDR[1] has 2097152"));
    EXPECT_THAT(Place({Wants(old, 0b01)}), IsAborted("another launch"));
  }
  EXPECT_THAT(Place({Wants(next, 0b10)}), IsOk());
  EXPECT_EQ(memory_.usage().on_host, 6 * kMiB);
  EXPECT_TRUE(Intact(old) && Intact(next));
}

TEST_F(PlacerTest, ABufferStaysPinnedUntilItsLastLaunchLetsGo) {
  const Held held = Make(kMiB, In(0));
  Pins first(memory_);
  Pins second(memory_);
  ASSERT_TRUE(first.TryAdd({Wants(held, 0b01)}));
  ASSERT_TRUE(second.TryAdd({Wants(held, 0b01)}));
  first.Release();
  EXPECT_THAT(Place({Wants(held, 0b10)}), IsAborted("another launch"));
  second.Release();
  EXPECT_THAT(Place({Wants(held, 0b10)}), IsOk());
}

TEST_F(PlacerTest, AFailedPlacementPinsNothing) {
  const Held first = Make(6 * kMiB, In(0));
  const Held second = Make(6 * kMiB, In(1));
  const Needs needs = {Wants(first, 0b01), Wants(second, 0b01)};
  Pins pins(memory_);
  EXPECT_THAT(PlaceAndPin(memory_, needs, std::nullopt, pins).status,
              IsExhausted("DDR[0]"));
  EXPECT_THAT(Place({Wants(first, 0b10), Wants(second, 0b01)}), IsOk());
}

TEST_F(PlacerTest, TheBanksStayOpenAfterAFailedEvacuation) {
  const Held held = Make(kMiB, In(0));
  Pins pins(memory_);
  ASSERT_TRUE(pins.TryAdd({Wants(held, 0b01)}));
  EXPECT_THAT(EvacuateBanks(memory_),
              IsAborted("a launch or its fixed address holds it"));
  const Held next = Make(kMiB, In(0));
  EXPECT_EQ(Used(0), 2 * kMiB);
}

TEST_F(PlacerTest, ABufferWithAChoiceMakesWayForOneWithNone) {
  const Held either = Make(6 * kMiB, In(1));
  const Held only = Make(6 * kMiB, In(0));
  EXPECT_THAT(Place({Wants(either, 0b11), Wants(only, 0b10)}), IsOk());
  EXPECT_TRUE(Intact(either) && Intact(only));
}

TEST_F(PlacerTest, AtItsQuotaASmallBufferMovesWithItsSlab) {
  const Held held = Make(100, In(0));
  quota_->SetLimit(Heap::kSlabSize);
  EXPECT_THAT(Place({Wants(held, 0b10)}), IsOk());
  EXPECT_EQ(Used(1), Heap::kSlabSize);
  EXPECT_TRUE(Intact(held));
}

TEST_F(PlacerTest, ASmallBufferFitsABankThatItsSlabDoesNot) {
  const Held held = Make(100);
  Load(emulated::Describe({}, 1, 128 * kKiB));
  EXPECT_THAT(Place({Wants(held, 0b1)}), IsOk());
  EXPECT_TRUE(Intact(held));
}

TEST_F(PlacerTest, BytesOnTheirWayToAClientSurviveAMove) {
  for (const uint64_t size : {uint64_t{100}, kMiB}) {
    const Held neighbour = Make(100, In(0));
    const Held held = Make(size, In(0));
    const SharedBytes lent = Whole(held.buffer).Read().value();
    ASSERT_THAT(Place({Wants(held, 0b10)}), IsOk());
    const Held successor = Make(size, In(0));
    EXPECT_EQ(std::memcmp(lent.bytes.data(), held.bytes.data(), size), 0);
  }
}

TEST_F(PlacerTest, AViewCanHoldOnlyTheFirstPlaceOfABuffer) {
  const Held held = Make(6 * kMiB, In(0));
  std::vector<SharedBytes> stalled;
  // More than the emulated banks' files have room for.
  for (int i = 0; i < 24; ++i) {
    stalled.push_back(
        Region::Within(held.buffer, Rect::Flat(0, 1))->Read().value());
    ASSERT_THAT(Place({Wants(held, i % 2 == 0 ? 0b10 : 0b01)}), IsOk());
  }
}

TEST_F(PlacerTest, OthersAllocationsAndFreesNeverMakeAPlacementFail) {
  std::jthread churn([heap = NewHeap()](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      EXPECT_THAT(
          Whole(heap->Allocate(5 * kMiB, {.banks = 0b10}).value()).Fill(1),
          IsOk());
    }
  });
  for (int i = 0; i < 200 / kSlowdown; ++i) {
    const Held blank{heap_->Allocate(6 * kMiB, {.banks = 0}).value(), ""};
    ASSERT_THAT(Place({Wants(blank, 0b10)}), IsOk());
  }
}

TEST_F(PlacerTest, ALostDeviceTakesItsBuffersButNotThoseOnTheHost) {
  const Held saved = Make(kMiB);
  Load(emulated::Describe({}, 2, kBank));
  const Held small = Make(100);
  memory_.MarkClosed();
  const auto lost = Fails(absl::StatusCode::kDataLoss, "were lost when card");
  EXPECT_THAT(Whole(small.buffer).Read(), lost);
  AbandonBanks(memory_);
  memory_.Attach(*device_);
  Load(emulated::Describe({}, 2, kBank));
  EXPECT_THAT(Whole(small.buffer).Read(), lost);
  EXPECT_THAT(Whole(small.buffer).Fill(0), lost);
  EXPECT_THAT(Place({Wants(small, 0b11)}), lost);
  EXPECT_TRUE(Intact(saved) && Intact(Make(100)));
}

TEST_F(PlacerTest, OnlyWhatAHungKernelMayWriteIsSetAside) {
  const Held in = Make(100);
  const Held out = Make(100);
  {
    Pins pins(memory_);
    ASSERT_TRUE(
        pins.TryAdd({{in.buffer.get(), 0b11, 0, false}, Wants(out, 0b11)}));
    pins.SetAside();
    EXPECT_TRUE(Intact(in));
    EXPECT_THAT(Whole(out.buffer).Read(),
                Fails(absl::StatusCode::kFailedPrecondition, "set aside"));
  }
  EXPECT_TRUE(Intact(out));
}

TEST_F(PlacerTest, BuffersKeepTheirBytesWhileTheyAreWrittenAndMoved) {
  std::vector<Held> all;
  for (const uint64_t size : {5 * kMiB, 3 * kMiB, 5 * kMiB, 64 * kKiB, kKiB}) {
    all.push_back(Make(size));
  }
  std::atomic<bool> done = false;
  std::thread writer([&] {
    Random random(2);
    while (!done) {
      Held& held = all[random.Between(0, all.size() - 1)];
      const std::string bytes = random.Bytes(random.Between(1, kKiB));
      const uint64_t at = random.Between(0, held.bytes.size() - bytes.size());
      Write(Region::Within(held.buffer, Rect::Flat(at, bytes.size())).value(),
            bytes);
      held.bytes.replace(at, bytes.size(), bytes);
      EXPECT_EQ(Read(heap_->Allocate(3).value()), std::string(3, '\0'));
    }
  });
  for (int i = 0; i < 60 / kSlowdown; ++i) {
    if (random_.OneIn(10)) Load(emulated::Describe({}, 2, kBank));
    const Held& held = all[random_.Between(0, all.size() - 1)];
    EXPECT_THAT(Place({Wants(held, random_.Between(1, 2))}), IsOk());
  }
  done = true;
  writer.join();
  for (const Held& held : all) EXPECT_TRUE(Intact(held));
  all.clear();
  EXPECT_EQ(Used() + quota_->used(), 0);
}

}  // namespace
}  // namespace polaris::server
