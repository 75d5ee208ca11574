// Copies between two daemons.

#include <algorithm>
#include <fstream>
#include <string>

#include "base/bytes.h"
#include "tests/pool/daemons.h"

namespace polaris {
namespace {

class Relay : public testing::Test {
 protected:
  const Daemon a_;
  Daemon b_;
  const Client client_{{ListOf(a_, b_)}};
  const Device devices_[2] = {client_.OpenDevice(0), client_.OpenDevice(1)};
  Queue queues_[2] = {devices_[0].CreateQueue(), devices_[1].CreateQueue()};
};

TEST_F(Relay, RandomCopiesMatchAModel) {
  constexpr size_t kSize = 20 * kMiB;
  Random random;
  const Buffer buffers[2] = {devices_[0].Malloc(kSize),
                             devices_[1].Malloc(kSize)};
  std::string models[2] = {random.Bytes(kSize), random.Bytes(kSize)};
  for (const int i : {0, 1})
    queues_[i].Write(buffers[i], models[i].data(), kSize);
  for (int step = 0; step < 60 / kSlowdown; ++step) {
    const size_t to = random.Between(0, 1);
    const size_t from = 1 - to;
    const size_t width =
        random.OneIn(3) ? random.Between(0, kSize) : random.Skewed(kSize);
    const size_t most_rows = std::min<size_t>(kSize / (width + 64), 20'000);
    const size_t height =
        random.OneIn(2) || most_rows == 0 ? 1 : random.Between(0, most_rows);
    const size_t pitches[2] = {width + random.Between(0, 64),
                               width + random.Between(0, 64)};
    const auto start = [&](size_t pitch) {
      return random.Between(
          0, kSize - (height == 0 ? 0 : (height - 1) * pitch + width));
    };
    const size_t starts[2] = {start(pitches[0]), start(pitches[1])};
    Queue& queue = queues_[random.Between(0, 1)];
    if (height == 1) {
      queue
          .CopyAsync(buffers[to].At(starts[to]), buffers[from].At(starts[from]),
                     width)
          .Wait();
    } else {
      queue.Copy2D(buffers[to].At(starts[to]), pitches[to],
                   buffers[from].At(starts[from]), pitches[from], width,
                   height);
    }
    for (size_t row = 0; row < height; ++row) {
      models[from].copy(&models[to][starts[to] + row * pitches[to]], width,
                        starts[from] + row * pitches[from]);
    }
    ASSERT_TRUE(ReadAll(queues_[to], buffers[to]) == models[to]) << step;
  }
}

TEST_F(Relay, ACopyComesAfterItsQueuesEarlierCommands) {
  const Buffer from = devices_[0].Malloc(16 * kMiB);
  const Buffer to = devices_[1].Malloc(4);
  for (int value = 1; value <= 20; ++value)
    queues_[0].FillAsync(from, value, from.size());
  queues_[0].Copy(to, from.At(from.size() - 4), 4);
  EXPECT_EQ(ReadAll(queues_[1], to), std::string(4, 20));
}

TEST_F(Relay, ACopyThatLeavesEitherBufferChangesNothing) {
  const Buffer large = devices_[0].Malloc(20 * kMiB);
  const Buffer small = devices_[1].Malloc(large.size() - 1);
  queues_[0].Fill(large, 1, large.size());
  EXPECT_THAT([&] { queues_[0].Copy(small, large, large.size()); },
              ThrowsError(ErrorCode::kInvalidArgument, ""));
  EXPECT_THAT([&] { queues_[0].Copy(large, small, large.size()); },
              ThrowsError(ErrorCode::kInvalidArgument, ""));
  EXPECT_TRUE(ReadAll(queues_[0], large) == std::string(large.size(), 1));
  EXPECT_TRUE(ReadAll(queues_[1], small) == std::string(small.size(), 0));
}

TEST_F(Relay, ALongCopyTakesLittleOfTheClientsMemory) {
  if (kSlowdown > 1) GTEST_SKIP() << "a sanitizer keeps freed memory";
  const auto peak = [] {
    std::ifstream status("/proc/self/status");
    uint64_t kilobytes = 0;
    for (std::string word; status >> word;) {
      if (word == "VmHWM:") status >> kilobytes;
    }
    return kilobytes * kKiB;
  };
  const Buffer from = devices_[0].Malloc(512 * kMiB);
  const Buffer to = devices_[1].Malloc(from.size());
  queues_[0].Fill(from.At(from.size() - 1), 9, 1);
  // This resets the peak.
  std::ofstream("/proc/self/clear_refs") << 5;
  const uint64_t before = peak();
  queues_[0].Copy(to, from, from.size());
  EXPECT_LT(peak() - before, 96 * kMiB);
  char last = 0;
  queues_[1].Read(&last, to.At(to.size() - 1), 1);
  EXPECT_EQ(last, 9);
}

}  // namespace
}  // namespace polaris
