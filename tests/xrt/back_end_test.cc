// What the back end asks of the driver, and how it meets faults.
#include <chrono>
#include <thread>

#include "tests/support/test_kernels.h"
#include "tests/xrt/card_test.h"

namespace polaris::server::xrt_backend {
namespace {

using absl::StatusCode;
using std::chrono::milliseconds;
using testing::FieldsAre;
using testing::Gt;

constexpr uint64_t kLarge = kMiB;
const Rect kWhole = Rect::Flat(0, kLarge);
// The host needs a DMA to write each of these.
const Rect kNarrowRows = {0, 4, 100, 8};

bool Running(const std::future<absl::Status>& launch) {
  return launch.wait_for(milliseconds(0)) == std::future_status::timeout;
}

// Bytes to the card, bytes from it, engine copies and launches.
template <typename Work>
std::tuple<uint64_t, uint64_t, uint64_t, uint64_t> Traffic(Work work) {
  const ModelCards::Counts before = Cards().counts();
  work();
  const ModelCards::Counts after = Cards().counts();
  return {after.bytes_to_device - before.bytes_to_device,
          after.bytes_from_device - before.bytes_from_device,
          after.engine_copies - before.engine_copies,
          after.launches - before.launches};
}

class Routes : public CardTest {
 protected:
  auto OfFill(uint64_t offset, uint64_t size, uint32_t bank = 0) {
    const auto memory = Allocate(2 * kLarge, bank);
    return Traffic([&] { EXPECT_THAT(memory->Fill(offset, size, 7), IsOk()); });
  }
  auto OfCopy(const Rect& to, const Rect& from, uint32_t source_bank = 1) {
    const auto source = Allocate(2 * kLarge, source_bank);
    return Traffic([&] {
      EXPECT_THAT(Allocate(2 * kLarge)->Copy(to, *source, from), IsOk());
    });
  }
};

TEST_F(Routes, TransfersSyncOnlyWhatTheyTouch) {
  Open(Usual());
  const auto memory = Allocate(kLarge);
  for (const Rect& rect : {Rect::Flat(4099, 63), Rect{3, 5, 4, 8192}}) {
    const std::string bytes(rect.size(), 'x');
    EXPECT_THAT(Traffic([&] { Write(*memory, rect, bytes); }),
                FieldsAre(rect.size(), 0, 0, 0));
    EXPECT_THAT(Traffic([&] { Read(*memory, rect); }),
                FieldsAre(0, rect.size(), 0, 0));
  }
  const uint64_t syncs = Cards().counts().syncs;
  Read(*memory, {0, 4, 1000, 64});
  EXPECT_EQ(Cards().counts().syncs, syncs + 1) << "close rows take one DMA";
}

TEST_F(Routes, WithNothingElseTheHostDoesTheWork) {
  Open(NoHelpers());
  EXPECT_THAT(OfFill(1, kLarge), FieldsAre(kLarge, 0, 0, 0));
  EXPECT_THAT(OfCopy(kWhole, kWhole), FieldsAre(kLarge, kLarge, 0, 0));
}

TEST_F(Routes, OnlyManyNarrowRowsAreWorthAKernel) {
  Open(Usual());
  EXPECT_THAT(OfCopy(kNarrowRows, {0, 4, 100, 4}), FieldsAre(0, 0, 0, 1));
  EXPECT_THAT(OfFill(1, kLarge), FieldsAre(kLarge, 0, 0, 0));
  EXPECT_THAT(OfCopy(kWhole, Rect::Flat(3, kLarge)),
              FieldsAre(kLarge, kLarge, 0, 0));
  EXPECT_THAT(OfCopy({0, 4, 2, 8}, {0, 4, 2, 4}), FieldsAre(8, 8, 0, 0));
  const Rect wide_rows = {0, 64 * kKiB, 16, 128 * kKiB};
  EXPECT_THAT(OfCopy(wide_rows, wide_rows), FieldsAre(kLarge, kLarge, 0, 0));
  EXPECT_THAT(OfCopy({0, 4, 100, 4}, kNarrowRows), FieldsAre(400, 796, 0, 0))
      << "rows that are close together are read in one DMA";
}

TEST_F(Routes, TheEngineTakesWholeBlocksThatLineUp) {
  Open(Usual(), /*copy_engine=*/true);
  EXPECT_THAT(OfCopy(kWhole, Rect::Flat(64, kLarge)), FieldsAre(0, 0, 1, 0));
  EXPECT_THAT(OfCopy(Rect::Flat(1, kLarge), Rect::Flat(65, kLarge)),
              FieldsAre(64, 64, 1, 0));
  EXPECT_THAT(OfCopy(kWhole, Rect::Flat(4, kLarge)),
              FieldsAre(kLarge, kLarge, 0, 0));
  EXPECT_THAT(OfCopy({0, 128, 100, 256}, {0, 128, 100, 256}),
              FieldsAre(0, 0, 0, 1));
  EXPECT_THAT(OfFill(0, 2 * kLarge), FieldsAre(256 * kKiB, 0, Gt(0), 0));
  EXPECT_THAT(OfFill(0, kLarge / 2), FieldsAre(kLarge / 2, 0, 0, 0));
}

TEST_F(Routes, OurKernelIsKnownByItsParametersHoweverTheirTypesAreSpelt) {
  xclbin::Metadata xclbin = Usual();
  auto& copy = xclbin.kernels[IndexOf(xclbin, "krnl_copy2d")].parameters;
  copy[2].type = "long";
  Open(xclbin);
  EXPECT_THAT(OfCopy(kNarrowRows, kNarrowRows), FieldsAre(0, 0, 0, 1));
  std::swap(copy[2].name, copy[3].name);
  Open(xclbin);
  EXPECT_THAT(OfCopy(kNarrowRows, kNarrowRows), FieldsAre(400, 796, 0, 0));
}

TEST_F(Routes, AUnitMustReachTheBanks) {
  xclbin::Metadata xclbin = Usual();
  auto& units = xclbin.kernels[IndexOf(xclbin, "krnl_copy2d")].units;
  units[0].banks[0] = units[0].banks[1] = {1};
  units[1].banks[0] = {0};
  Open(xclbin);
  EXPECT_THAT(OfCopy(kNarrowRows, kNarrowRows, 0), FieldsAre(0, 0, 0, 1));
  EXPECT_THAT(OfCopy(kNarrowRows, kNarrowRows, 1), FieldsAre(400, 796, 0, 0));
}

std::vector<Launch::Argument> CopyOfNothing() {
  std::vector<Launch::Argument> arguments(8, Scalar<uint64_t>(0));
  arguments[0] = arguments[1] = {};
  return arguments;
}

TEST_F(Routes, UnitsThatClientsUseAreLeftAlone) {
  Open(Usual());
  const uint64_t before = Cards().counts().launches;
  Cards().Hang("krnl_copy2d");
  std::future<absl::Status> launches[] = {
      Start("krnl_copy2d", CopyOfNothing(), 0),
      Start("krnl_copy2d", CopyOfNothing(), 1)};
  ASSERT_TRUE(
      Eventually([&] { return Cards().counts().launches == before + 2; }));
  EXPECT_THAT(OfCopy(kNarrowRows, kNarrowRows), FieldsAre(400, 796, 0, 0));
  Cards().Release();
  for (auto& launch : launches) EXPECT_THAT(launch.get(), IsOk());
}

TEST_F(Routes, ACopyInsideDoneDoesNotWaitForItself) {
  Open(Usual());
  const auto memory = Allocate(kLarge);
  const auto source = Allocate(kLarge);
  std::promise<absl::Status> copied;
  std::future<absl::Status> result = copied.get_future();
  device_->Start(
      {IndexOf(xclbin_->metadata, "increment"), 0, {{memory, 0, {}}}},
      [&, copied = std::move(copied)](const absl::Status&) mutable {
        copied.set_value(memory->Copy(kNarrowRows, *source, kNarrowRows));
      });
  EXPECT_THAT(result.get(), IsOk());
}

using Launches = CardTest;

TEST_F(Launches, ScalarsOfEverySizeArriveAndNoneLingers) {
  Open(With({"record"}));
  const auto out = Allocate();
  for (const int n : {-1, 2}) {
    ASSERT_THAT(Start("record", {{out, 0, {}},
                                 Scalar<int8_t>(n),
                                 Scalar<uint16_t>(n),
                                 Scalar<int64_t>(n),
                                 Scalar<uint64_t>(n),
                                 Scalar<float>(n),
                                 Scalar<double>(n),
                                 Scalar(Pair{n, 9})})
                    .get(),
                IsOk());
    Recorded got{};
    std::memcpy(&got, Read(*out, Rect::Flat(0, sizeof(got))).data(),
                sizeof(got));
    EXPECT_THAT(
        got, FieldsAre(n, static_cast<uint16_t>(n), n, static_cast<uint64_t>(n),
                       n, n, FieldsAre(n, 9)));
  }
}

TEST_F(Launches, ARunReportsAndReleasesEachLaunchOnceAsItGoes) {
  Open(Usual());
  const size_t kernel = IndexOf(xclbin_->metadata, "increment");
  // A run that is very quick, or stalls, has only its end to report.
  EXPECT_TRUE(Eventually([&] {
    std::vector<Launch> run;
    std::vector<std::weak_ptr<Allocation>> memory;
    for (size_t i = 0; i < kLongestRun; ++i) {
      run.push_back({kernel, 0, {{Allocate(), 0, {}}}});
      memory.push_back(run[i].arguments[0].allocation);
    }
    size_t last = 0;
    int reports = 0;
    std::promise<absl::Status> ended;
    const auto check = [&](std::span<const Instant> starts, bool settled) {
      ++reports;
      last += starts.size() - 1;
      for (size_t i = 0; i < kLongestRun; ++i)
        EXPECT_EQ(memory[i].expired(), i < last || (settled && i > last)) << i;
    };
    device_->StartRun(std::move(run), check, [&](const absl::Status& status) {
      ended.set_value(status);
    });
    EXPECT_THAT(ended.get_future().get(), IsOk());
    return reports > 1;
  }));
}

TEST_F(Launches, AShortenedRunEndsBeforeItsTimeAndItsLastLaunch) {
  Open(Usual());
  const size_t kernel = IndexOf(xclbin_->metadata, "increment");
  const auto x = Allocate();
  // On a busy machine a run can reach its time before the card hears of this.
  EXPECT_TRUE(Eventually([&] {
    Write(*x, Rect::Flat(0, 4), BytesOf({0}));
    const Instant due = SteadyNow() + kRunTime;
    size_t started = 1;
    std::promise<absl::Status> ended;
    device_->StartRun(
        std::vector(kLongestRun, Launch{kernel, 0, {{x, 0, {}}}}),
        [&](std::span<const Instant> starts, bool /*settled*/) {
          started += starts.size() - 1;
        },
        [&](const absl::Status& status) { ended.set_value(status); });
    device_->ShortenRun(kernel, 0);
    EXPECT_THAT(ended.get_future().get(), IsOk());
    const bool early = SteadyNow() < due && started < kLongestRun;
    EXPECT_EQ(Read(*x, Rect::Flat(0, 4)), BytesOf({static_cast<int>(started)}));
    return early;
  }));
}

TEST_F(Launches, RunOnTheUnitAskedForAndNeverOnAClone) {
  xclbin::Metadata xclbin = Usual();
  auto& units = xclbin.kernels[IndexOf(xclbin, "increment")].units;
  units[0].banks[0] = {0};
  units[1].banks[0] = {1};
  Open(xclbin, /*copy_engine=*/true);
  for (const uint32_t bank : {0, 1}) {
    const auto x = Allocate(kPageSize, bank);
    Write(*x, Rect::Flat(0, 4), BytesOf({41}));
    EXPECT_THAT(Start("increment", {{x, 0, {}}}, bank).get(), IsOk());
    EXPECT_THAT(Start("increment", {{x, 0, {}}}, 1 - bank).get(),
                Fails(StatusCode::kFailedPrecondition, "not wired to DDR"));
    EXPECT_EQ(Read(*x, Rect::Flat(0, 4)), BytesOf({42}));
  }
}

TEST_F(Launches, ABankGroupHoldsMoreThanOneBankDoes) {
  xclbin::Metadata xclbin = Usual();
  xclbin.banks.push_back({"MBG", 0, xclbin::Bank::Kind::kDdr, true, 0, {0, 1}});
  xclbin.kernels[IndexOf(xclbin, "increment")].units[0].banks[0] = {0, 1, 2};
  Open(xclbin);
  const uint64_t size = 2 * kBankSize - kPageSize;
  const auto wide = Allocate(size, 2);
  Write(*wide, Rect::Flat(size - 4, 4), BytesOf({1}));
  EXPECT_THAT(Start("increment", {{wide, size - 4, {}}}).get(), IsOk());
  EXPECT_EQ(Read(*wide, Rect::Flat(size - 4, 4)), BytesOf({2}));
  EXPECT_THAT(device_->Allocate(0, kPageSize), IsExhausted("DDR[0]"));
  EXPECT_THAT(device_->Allocate(1, kPageSize), IsOk());
}

TEST_F(Launches, StreamedKernelsRunTogetherAndALoadResetsThem) {
  constexpr int kCount = 10 * kStreamDepth;
  const auto total = [&] {
    const auto in = Allocate();
    const auto out = Allocate();
    Write(*in, Rect::Flat(0, 4 * kCount), BytesOf(std::vector(kCount, 1)));
    auto consumer = Start("consume", {{out, 0, {}}, Scalar(kCount)});
    EXPECT_THAT(Start("produce", {{in, 0, {}}, Scalar(kCount)}).get(), IsOk());
    EXPECT_THAT(consumer.get(), IsOk());
    return Read(*out, Rect::Flat(4 * (kCount - 1), 4));
  };
  Open(With({"produce", "consume"}));
  EXPECT_EQ(total(), BytesOf({kCount}));
  EXPECT_EQ(total(), BytesOf({2 * kCount}));
  ASSERT_THAT(device_->Load(xclbin_), IsOk());
  EXPECT_EQ(total(), BytesOf({kCount}));
}

TEST_F(Launches, AnIdleCardIsNotPolled) {
  Open(Usual());
  ASSERT_THAT(Start("increment", {{Allocate(), 0, {}}}).get(), IsOk());
  const uint64_t polls = Cards().counts().polls;
  std::this_thread::sleep_for(milliseconds(250));
  EXPECT_EQ(Cards().counts().polls, polls);
}

using Loading = CardTest;

// XRT 2.13 would go on using the unit numbers of the first xclbin.
TEST_F(Loading, UnitsAreFoundWhereEachXclbinHasThem) {
  Open(Usual());
  for (size_t i = 0; i < 3; ++i) {
    xclbin::Metadata xclbin = With({"gated", "record", "increment"});
    std::swap(xclbin.kernels[i % 3], xclbin.kernels[2]);
    ASSERT_THAT(Load(xclbin), IsOk());
    const auto x = Allocate();
    Write(*x, Rect::Flat(0, 4), BytesOf({1}));
    ASSERT_THAT(Start("increment", {{x, 0, {}}}).get(), IsOk());
    ASSERT_EQ(Read(*x, Rect::Flat(0, 4)), BytesOf({2}));
  }
}

TEST_F(Loading, TheOldXclbinCanReturnAfterAFailure) {
  Open(Usual());
  Cards().FailNextLoads(2);
  EXPECT_THAT(Load(NoHelpers()), Fails(StatusCode::kInternal, "dmesg"));
  EXPECT_THAT(Load(Usual()), Fails(StatusCode::kInternal, "dmesg"));
  EXPECT_THAT(device_->Check(), IsOk());
  EXPECT_THAT(device_->Allocate(0, kPageSize),
              Fails(StatusCode::kFailedPrecondition, "no xclbin"));
  ASSERT_THAT(Load(Usual()), IsOk());
  EXPECT_THAT(Start("increment", {{Allocate(), 0, {}}}).get(), IsOk());
}

TEST_F(Loading, WaitsForAnotherProgramToLeave) {
  Open(Usual());
  const auto other = OpenCard(ModelCards::Bdf()).value();
  EXPECT_THAT(other->Load(xclbin_),
              Fails(StatusCode::kInternal, "another program"));
  device_.reset();
  EXPECT_THAT(other->Load(xclbin_), IsOk());
}

TEST_F(Loading, FreeRunningKernelsAreNotOpened) {
  xclbin::Metadata xclbin = Usual();
  xclbin.kernels.push_back({"relay", {}, {{"relay_1", {}}}, {}, {}, true});
  Open(xclbin);
  EXPECT_THAT(Start("increment", {{Allocate(), 0, {}}}).get(), IsOk());
}

using Faults = CardTest;

TEST_F(Faults, AHungUnitHoldsUpNothingButLoading) {
  Open(Usual());
  const auto x = Allocate();
  Cards().Hang("gated");
  auto hung = Start("gated", {{x, 0, {}}});
  for (int i = 0; i < 1000; ++i) {
    ASSERT_THAT(Start("increment", {{x, 4, {}}}).get(), IsOk());
  }
  EXPECT_THAT(device_->Check(), IsOk());
  EXPECT_THAT(device_->Load(xclbin_),
              Fails(StatusCode::kFailedPrecondition, "xbutil reset"));
  EXPECT_TRUE(Running(hung));
  Cards().Release();
  EXPECT_THAT(hung.get(), IsOk());
}

TEST_F(Faults, ClosingEndsAHungLaunchAndLeavesTheCardLocked) {
  Open(Usual());
  Cards().Hang("gated");
  const uint64_t launches = Cards().counts().launches;
  auto hung = Start("gated", {{Allocate(), 0, {}}});
  ASSERT_TRUE(Eventually([&] { return Cards().counts().launches > launches; }));
  device_.reset();
  EXPECT_THAT(hung.get(), IsUnavailable("closed"));
  EXPECT_THAT(OpenCard(ModelCards::Bdf()).value()->Load(xclbin_),
              Fails(StatusCode::kInternal, "xbutil reset"));
}

TEST_F(Faults, AHungHelperIsGivenUpOnAndItsMemorySetAside) {
  Open(Usual(), false, {.helper_limit = milliseconds(20)});
  const auto memory = Allocate(kLarge);
  const auto overdue = Fails(StatusCode::kDeadlineExceeded, "xbutil reset");
  const auto source = Allocate();
  const auto copy_into = [&](const std::shared_ptr<Allocation>& target) {
    return target->Copy(kNarrowRows, *source, kNarrowRows);
  };
  Cards().Hang("krnl_copy2d");
  EXPECT_THAT(copy_into(memory), overdue);
  EXPECT_THAT(memory->Read(Rect::Flat(0, 1)), overdue);
  EXPECT_THAT(Start("increment", {{memory, 0, {}}}).get(), overdue);
  EXPECT_THAT(Start("increment", {{Allocate(), 0, {}}}).get(), IsOk());

  const uint64_t freed = Cards().counts().buffers_freed;
  EXPECT_THAT(copy_into(Allocate()), overdue);
  EXPECT_EQ(Cards().counts().buffers_freed, freed);
  EXPECT_THAT(copy_into(Allocate()), IsOk()) << "both units are busy";

  auto behind = Start("krnl_copy2d", CopyOfNothing());
  Cards().Release();
  EXPECT_THAT(behind.get(), IsOk());
  EXPECT_TRUE(Eventually([&] { return memory->Read(Rect::Flat(0, 1)).ok(); }));
}

TEST_F(Faults, WhicheverCallMeetsALostCardSaysSo) {
  using Memory = std::shared_ptr<Allocation>;
  const std::function<absl::Status(Memory)> calls[] = {
      [&](const Memory&) { return device_->Check(); },
      [&](const Memory&) { return device_->Allocate(0, kPageSize).status(); },
      [](const Memory& x) { return x->Read(kWhole).status(); },
      [](const Memory& x) { return x->Fill(0, 1, 0); },
      [](const Memory& x) { return x->Wipe(); },
      [&](const Memory& x) {
        return x->Copy(kWhole, *x, {kLarge, kLarge});
      },
      [&](const Memory& x) {
        return Start("increment", {{x, 0, {}}}).get();
      },
      [&](Memory x) {
        x.reset();
        return device_->Load(xclbin_);
      },
  };
  for (const bool returns : {false, true}) {
    for (const auto& call : calls) {
      Open(With({"krnl_fill", "increment"}));
      Memory memory = Allocate(2 * kLarge);
      ASSERT_THAT(Start("increment", {{memory, 0, {}}}).get(), IsOk());
      Cards().Unplug();
      if (returns) Cards().Plug();
      EXPECT_THAT(call(std::move(memory)), IsUnavailable(ModelCards::Bdf()));
      EXPECT_THAT(device_->Check(), IsUnavailable(ModelCards::Bdf()));
    }
  }
}

TEST_F(Faults, ACardThatReturnedBeforeAnyLoadIsLostToo) {
  Cards().Plug();
  device_ = OpenCard(ModelCards::Bdf()).value();
  Cards().Plug();
  EXPECT_THAT(Load(Usual()), IsUnavailable("gone"));
}

TEST_F(Faults, LosingTheCardEndsHungLaunches) {
  Open(Usual());
  Cards().Hang("gated");
  auto hung = Start("gated", {{Allocate(), 0, {}}});
  Cards().Unplug();
  EXPECT_THAT(device_->Check(), IsUnavailable("no card"));
  EXPECT_THAT(hung.get(), IsUnavailable("no card"));
}

}  // namespace
}  // namespace polaris::server::xrt_backend
