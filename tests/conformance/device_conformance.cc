#include "tests/conformance/device_conformance.h"

#include <future>
#include <vector>

#include "tests/support/testing.h"

namespace polaris::server {

void DeviceConformance::SetUp() {
  Subject subject = GetParam()();
  device_ = std::move(subject.device);
  xclbin_ = subject.xclbin;
  ASSERT_NE(device_, nullptr) << "there is no device";
  ASSERT_THAT(device_->Accepts(loaded()), IsOk());
  ASSERT_THAT(device_->Load(xclbin_), IsOk());
  const std::vector<xclbin::Kernel>& kernels = loaded().kernels;
  while (array_add_ < kernels.size() && array_add().name != "krnl_arrayAdd") {
    ++array_add_;
  }
  ASSERT_LT(array_add_, kernels.size()) << "krnl_arrayAdd is not loaded";
}

std::shared_ptr<Allocation> DeviceConformance::Allocate(uint64_t size,
                                                        size_t argument,
                                                        size_t unit) {
  return device_
      ->Allocate(array_add().units[unit].banks[argument].front(),
                 RoundUp(size, kPageSize))
      .value();
}

void Write(Allocation& allocation, const Rect& to, const std::string& bytes) {
  // In two spans, as data comes from the network.
  const ByteSpan all = AsBytes(bytes.data(), bytes.size());
  ByteReader reader(all.first(all.size() / 3));
  reader.Append(all.subspan(all.size() / 3));
  EXPECT_THAT(allocation.Write(to, reader), IsOk());
  EXPECT_EQ(reader.remaining(), 0);
}

std::string Read(Allocation& allocation, const Rect& from) {
  const SharedBytes read = allocation.Read(from).value();
  return {reinterpret_cast<const char*>(read.bytes.data()), read.bytes.size()};
}

std::string BytesOf(const std::vector<int>& values) {
  return {reinterpret_cast<const char*>(values.data()), 4 * values.size()};
}

std::future<absl::Status> Start(Device& device, Launch launch) {
  std::promise<absl::Status> ended;
  std::future<absl::Status> ending = ended.get_future();
  device.Start(std::move(launch),
               [ended = std::move(ended)](const absl::Status& status) mutable {
                 ended.set_value(status);
               });
  return ending;
}

void DeviceConformance::WriteByKernel(const std::shared_ptr<Allocation>& sums,
                                      uint64_t offset, int count, int a,
                                      int b) {
  const Rect all = Rect::Flat(0, 4 * count);
  Launch launch{array_add_, 0, {}};
  for (const int value : {a, b}) {
    const auto addend = Allocate(all.size(), launch.arguments.size());
    Write(*addend, all, BytesOf(std::vector(count, value)));
    launch.arguments.push_back({addend, 0, {}});
  }
  launch.arguments.push_back({sums, offset, {}});
  launch.arguments.push_back(Scalar(count));
  ASSERT_THAT(Start(*device_, std::move(launch)).get(), IsOk());
}

namespace {

constexpr uint64_t kSize = 256 * kKiB;
const Rect kWhole = Rect::Flat(0, kSize);

// Somewhere in [begin, end).
Rect Place(Random& random, uint64_t width, uint64_t height, uint64_t begin,
           uint64_t end) {
  Rect rect{0, width, height, width + random.Skewed(200)};
  rect.offset = random.Between(begin, end - rect.end());
  return rect;
}

std::string Gather(const std::string& model, const Rect& rect) {
  std::string packed;
  for (uint64_t row = 0; row < rect.height; ++row) {
    packed += model.substr(rect.RowOffset(row), rect.width);
  }
  return packed;
}

void Scatter(const std::string& packed, const Rect& rect, std::string& model) {
  for (uint64_t row = 0; row < rect.height; ++row) {
    model.replace(rect.RowOffset(row), rect.width, packed, row * rect.width,
                  rect.width);
  }
}

TEST_P(DeviceConformance, RefusesAnXclbinForAnotherPlatform) {
  xclbin::Metadata foreign = loaded();
  foreign.platform = "some_other_card";
  foreign.interface_uuid = std::string(32, 'f');
  EXPECT_THAT(device_->Accepts(foreign), testing::Not(IsOk()));
  EXPECT_THAT(device_->Check(), IsOk());
}

TEST_P(DeviceConformance, WipingClearsMemoryButNotWhatWasRead) {
  auto allocation = Allocate(kSize);
  Write(*allocation, Rect::Flat(kSize / 2, 6), "secret");
  {
    const SharedBytes lent = allocation->Read(Rect::Flat(kSize / 2, 6)).value();
    ASSERT_THAT(allocation->Wipe(), IsOk());
    allocation.reset();
    EXPECT_EQ(std::memcmp(lent.bytes.data(), "secret", 6), 0);
  }
  EXPECT_EQ(Read(*Allocate(kSize), kWhole).find("secret"), std::string::npos);
}

TEST_P(DeviceConformance, RowsAtAnyOffsetLeaveTheirNeighboursAlone) {
  Random random;
  const auto allocation = Allocate(kSize);
  std::string model = random.Bytes(kSize);
  Write(*allocation, kWhole, model);
  for (int i = 0; i < 200; ++i) {
    const Rect rect =
        Place(random, 1 + random.Skewed(5000), 1 + random.Skewed(20), 0, kSize);
    ASSERT_EQ(Read(*allocation, rect), Gather(model, rect));
    const std::string bytes = random.Bytes(rect.size());
    Write(*allocation, rect, bytes);
    Scatter(bytes, rect, model);
    ASSERT_TRUE(Read(*allocation, kWhole) == model);
  }
}

TEST_P(DeviceConformance, FillsExactlyItsRange) {
  Random random;
  const auto allocation = Allocate(kSize);
  for (int i = 0; i < 200; ++i) {
    std::string model = random.Bytes(kSize);
    Write(*allocation, kWhole, model);
    const Rect rect = Place(random, 1 + random.Skewed(kSize - 1), 1, 0, kSize);
    const uint8_t value = random.OneIn(2) ? 0 : random.Between(1, 255);
    ASSERT_THAT(allocation->Fill(rect.offset, rect.width, value), IsOk());
    model.replace(rect.offset, rect.width, rect.width,
                  static_cast<char>(value));
    ASSERT_TRUE(Read(*allocation, kWhole) == model);
  }
}

TEST_P(DeviceConformance, CopiesRowsBetweenAndWithinAllocations) {
  Random random;
  const std::shared_ptr<Allocation> allocations[] = {Allocate(kSize),
                                                     Allocate(kSize)};
  std::string models[] = {random.Bytes(kSize), random.Bytes(kSize)};
  for (const int i : {0, 1}) Write(*allocations[i], kWhole, models[i]);
  for (int i = 0; i < 200; ++i) {
    const uint64_t width = 1 + random.Skewed(5000);
    const uint64_t height = 1 + random.Skewed(20);
    Rect to = Place(random, width, height, 0, kSize / 2);
    Rect from = Place(random, width, height, kSize / 2, kSize);
    if (random.OneIn(2)) std::swap(to, from);
    const uint64_t source = random.Between(0, 1);
    ASSERT_THAT(allocations[0]->Copy(to, *allocations[source], from), IsOk());
    Scatter(Gather(models[source], from), to, models[0]);
    ASSERT_TRUE(Read(*allocations[0], kWhole) == models[0]);
  }
}

// Large enough, and often aligned enough, for every route of a back end.
TEST_P(DeviceConformance, LargeFillsAndCopiesBetweenBanksAreExact) {
  constexpr uint64_t kLarge = 2 * kMiB;
  const Rect all = Rect::Flat(0, kLarge);
  Random random;
  uint32_t last_bank = loaded().banks.size() - 1;
  while (!loaded().banks[last_bank].usable() ||
         loaded().banks[last_bank].size < 2 * kLarge) {
    --last_bank;
  }
  const std::shared_ptr<Allocation> allocations[] = {
      Allocate(kLarge), device_->Allocate(last_bank, kLarge).value()};
  std::string models[] = {random.Bytes(kLarge), random.Bytes(kLarge)};
  for (const int i : {0, 1}) Write(*allocations[i], all, models[i]);
  for (int i = 0; i < 30; ++i) {
    const uint64_t height = random.Between(1, 3);
    const uint64_t width = random.Between(60 * kKiB, 300 * kKiB);
    const Rect to = Place(random, width, height, 0, kLarge / 2 - 256);
    Rect from = Place(random, width, height, kLarge / 2, kLarge);
    if (!random.OneIn(4)) {
      from = to;
      from.offset += kLarge / 2 + 64 * random.Between(0, 3);
    }
    const uint64_t source = random.Between(0, 1);
    ASSERT_THAT(allocations[0]->Copy(to, *allocations[source], from), IsOk());
    Scatter(Gather(models[source], from), to, models[0]);
    ASSERT_TRUE(Read(*allocations[0], all) == models[0]);

    const Rect filled = Place(random, 3 * width, 1, 0, kLarge / 2);
    ASSERT_THAT(allocations[0]->Fill(filled.offset, filled.width, i), IsOk());
    Scatter(std::string(filled.width, static_cast<char>(i)), filled, models[0]);
    ASSERT_TRUE(Read(*allocations[0], all) == models[0]);
  }
}

TEST_P(DeviceConformance, ReadsAndCopiesSeeWhatAKernelWrote) {
  const auto sums = Allocate(kSize, 2);
  const auto copy = Allocate(kSize);
  int sum = 0;
  for (const Rect& rect : {Rect::Flat(4, 8), Rect{0, 4, 3, 8},
                           Rect{0, 4, 20, 8192}, Rect::Flat(4, kSize - 8)}) {
    const Rect packed{rect.offset, rect.width, rect.height, rect.width};
    WriteByKernel(sums, 0, kSize / 4, sum++, 1);
    EXPECT_TRUE(Read(*sums, rect) ==
                BytesOf(std::vector(rect.size() / 4, sum)));
    WriteByKernel(sums, 0, kSize / 4, sum++, 1);
    ASSERT_THAT(copy->Copy(packed, *sums, rect), IsOk());
    EXPECT_TRUE(Read(*copy, packed) ==
                BytesOf(std::vector(rect.size() / 4, sum)));
  }
}

TEST_P(DeviceConformance, RowsSpareWhatAKernelWritesBetweenThem) {
  const auto sums = Allocate(kPageSize, 2);
  const auto source = Allocate(kPageSize);
  const Rect rows{0, 4, 2, 8};
  std::jthread rewriter([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      Write(*sums, rows, "leftrite");
      EXPECT_THAT(sums->Copy(rows, *source, rows), IsOk());
      EXPECT_THAT(sums->Fill(1, 3, 0), IsOk());
      std::this_thread::yield();
    }
  });
  for (int i = 0; i < 50; ++i) {
    WriteByKernel(sums, 4, 1, i, 1);
    Write(*sums, rows, "leftrite");
    ASSERT_EQ(Read(*sums, Rect::Flat(4, 4)), BytesOf({i + 1}));
  }
}

TEST_P(DeviceConformance, APointerMayBeNullOrAtTheEndOfItsAllocation) {
  const Launch launch{
      array_add_, 0, {{}, {}, {Allocate(kSize, 2), kSize, {}}, Scalar(0)}};
  EXPECT_THAT(Start(*device_, launch).get(), IsOk());
}

TEST_P(DeviceConformance, DoneMayStartTheNextLaunch) {
  const Launch launch{array_add_, 0, {{}, {}, {}, Scalar(0)}};
  std::promise<std::future<absl::Status>> second;
  auto started = second.get_future();
  device_->Start(launch, [&, second = std::move(second)](
                             const absl::Status& first) mutable {
    EXPECT_THAT(first, IsOk());
    second.set_value(Start(*device_, launch));
  });
  EXPECT_THAT(started.get().get(), IsOk());
}

TEST_P(DeviceConformance, NothingIsLeftOverToBlockTheNextLoad) {
  for (int round = 0; round < 2; ++round) {
    auto sums = Allocate(kSize, 2);
    ASSERT_THAT(sums->Fill(0, kSize, 0), IsOk());
    WriteByKernel(sums, 0, 1, round, 1);
    const SharedBytes lent = sums->Read(Rect::Flat(0, 4)).value();
    sums.reset();
    ASSERT_THAT(device_->Load(xclbin_), IsOk());
    EXPECT_EQ(std::memcmp(lent.bytes.data(), BytesOf({round + 1}).data(), 4),
              0);
  }
}

TEST_P(DeviceConformance, ABankIsFiniteAndGetsItsMemoryBack) {
  const uint32_t bank = array_add().units[0].banks[0].front();
  const uint64_t most = loaded().banks[bank].size / 4 * 3;
  for (int round = 0; round < 3; ++round) {
    const auto allocation = Allocate(most);
    EXPECT_THAT(device_->Allocate(bank, RoundUp(most, kPageSize)),
                IsExhausted(""));
  }
}

TEST_P(DeviceConformance, BytesThatWereReadHoldNoCapacityAndNoSecrets) {
  const uint32_t bank = array_add().units[0].banks[0].front();
  const uint64_t most = loaded().banks[bank].size / 4 * 3;
  auto first = Allocate(most);
  Write(*first, Rect::Flat(0, 6), "public");
  const SharedBytes lent = first->Read(Rect::Flat(0, 6)).value();
  first.reset();
  const auto second = Allocate(most);
  Write(*second, Rect::Flat(0, 6), "secret");
  EXPECT_NE(std::memcmp(lent.bytes.data(), "secret", 6), 0);
}

TEST_P(DeviceConformance, AllUnitsRunAtOnceOnPointersIntoAllocations) {
  constexpr int kCount = 1000;
  std::vector<int> a(kCount + 2, 1);
  std::vector<int> sums(kCount + 2, -1);
  for (int i = 1; i <= kCount; ++i) {
    a[i] = i * i;
    sums[i] = 2 * a[i];
  }
  const Rect all = Rect::Flat(0, 4 * a.size());
  for (const bool brief : {false, true}) {
    std::vector<std::shared_ptr<Allocation>> outputs;
    std::vector<std::future<absl::Status>> endings;
    for (size_t unit = 0; unit < array_add().units.size(); ++unit) {
      Launch launch{array_add_, unit, {}, brief};
      for (size_t i = 0; i < 3; ++i) {
        launch.arguments.push_back({Allocate(all.size(), i, unit), 4, {}});
        Write(*launch.arguments[i].allocation, all,
              BytesOf(i < 2 ? a : std::vector<int>(a.size(), -1)));
      }
      launch.arguments.push_back(Scalar(kCount));
      outputs.push_back(launch.arguments[2].allocation);
      endings.push_back(Start(*device_, std::move(launch)));
    }
    for (size_t unit = 0; unit < outputs.size(); ++unit) {
      ASSERT_THAT(endings[unit].get(), IsOk());
      EXPECT_EQ(outputs[unit].use_count(), 1);
      EXPECT_EQ(Read(*outputs[unit], all), BytesOf(sums));
    }
  }
}

TEST_P(DeviceConformance, ThreadsCanShareAnAllocation) {
  constexpr uint64_t kShare = 1001;
  const auto allocation = Allocate(kSize);
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (uint64_t thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&, thread] {
      Random random(thread);
      for (int i = 0; i < 200; ++i) {
        const std::string bytes = random.Bytes(kShare);
        Write(*allocation, Rect::Flat(thread * kShare, kShare), bytes);
        ASSERT_EQ(Read(*allocation, Rect::Flat(thread * kShare, kShare)),
                  bytes);
      }
    });
  }
}

}  // namespace
}  // namespace polaris::server
