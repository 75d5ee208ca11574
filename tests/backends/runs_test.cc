// Queued launches that the device starts one after another by itself, and other
// ways in which small commands are spared a wait for a card.
#include "base/clock.h"
#include "tests/backends/fixture.h"

namespace polaris {
namespace {

class RunsTest : public testing::TestWithParam<Backend> {
 protected:
  static constexpr size_t kCount = 64;

  // Keeps the queue busy, so that what is queued next arrives before its turn.
  void HoldQueue() { queue_.FillAsync(large_, 1, large_.size()); }

  // All but the first of a run start the moment that their turn comes.
  static size_t CountFollowers(const std::vector<Event>& events) {
    return std::ranges::count_if(events, [](const Event& event) {
      return event.launch().queue_time.count() == 0;
    });
  }

  Event Add(Location a, Location b, Location sums, size_t count) {
    return queue_.RunAsync("krnl_arrayAdd", {a, b, sums, count});
  }

  Ints Read(const Buffer& buffer) {
    Ints read(buffer.size() / sizeof(int));
    queue_.Read(read.data(), buffer, buffer.size());
    return read;
  }

  Rig rig_{GetParam()};
  const Daemon daemon_{rig_.WithBuiltins().Flags()};
  const Device device_ = Client().OpenDevice();
  Queue queue_ = device_.CreateQueue();
  const Buffer large_ = device_.Malloc(32 * kMiB);
};
ON_BOTH_BACKENDS(RunsTest);

TEST_P(RunsTest, EachLaunchHasItsOwnArgumentsAndSeesThoseBefore) {
  Random random(1);
  std::vector<Buffer> buffers;
  std::vector<std::vector<uint32_t>> model(4, std::vector<uint32_t>(kCount));
  for (std::vector<uint32_t>& values : model) {
    for (uint32_t& value : values) value = random.Between(0, 999);
    queue_.Write(buffers.emplace_back(device_.Malloc(4 * kCount)),
                 values.data(), 4 * kCount);
  }
  size_t followers = 0;
  for (int round = 0; round < 4; ++round) {
    HoldQueue();
    std::vector<Event> events;
    for (int i = 0; i < 300; ++i) {
      // The inputs are never the output, since the kernel may work in any
      // order.
      const size_t to = random.Between(0, 3),
                   a = (to + random.Between(1, 3)) % 4,
                   b = (to + random.Between(1, 3)) % 4;
      const size_t first = random.Between(0, kCount - 1),
                   count = random.Between(0, kCount - first);
      events.push_back(Add(buffers[a], buffers[b].At(4 * first),
                           buffers[to].At(4 * first), count));
      for (size_t k = 0; k < count; ++k)
        model[to][first + k] = model[a][k] + model[b][first + k];
    }
    followers += CountFollowers(events);
  }
  for (size_t i = 0; i < buffers.size(); ++i)
    EXPECT_EQ(Read(buffers[i]), Ints(model[i].begin(), model[i].end()));
  EXPECT_GT(followers, 0);
}

TEST_P(RunsTest, ABadLaunchFailsInItsPlaceAndNoneAfterItRuns) {
  const Buffer ones = device_.Malloc(4 * kCount),
               sums = device_.Malloc(4 * kCount);
  queue_.Write(ones, Ints(kCount, 1).data(), ones.size());
  for (int i = 0; i < 50; ++i) Add(ones, ones, sums, 0);
  HoldQueue();
  constexpr size_t kBad = 40;
  std::vector<Event> events(kCount);
  for (size_t i = 0; i < kCount; ++i) {
    events[i] = Add(ones, ones, sums.At(4 * i), i == kBad ? kCount : 1);
  }
  EXPECT_THAT([&] { events.back().Wait(); },
              ThrowsError(ErrorCode::kInvalidArgument,
                          "an earlier queued command failed"));
  EXPECT_THAT([&] { events[kBad].Wait(); },
              ThrowsError(ErrorCode::kInvalidArgument, "needs 256 bytes"));
  events.resize(kBad);
  EXPECT_GT(CountFollowers(events), 0);
  Ints expected(kBad, 2);
  expected.resize(kCount);
  EXPECT_EQ(Read(sums), expected);
}

TEST_P(RunsTest, ALongLaunchDoesNotHoldBackTheResultsBeforeIt) {
  constexpr int kSide = 2048;
  const Buffer in = device_.Malloc(4 * kSide * kSide),
               out = device_.Malloc(in.size());
  const auto multiply = [&](int side) {
    return queue_.RunAsync(
        "krnl_gemm", {in, in, out, nullptr, side, side, side, 0, 0, side, side,
                      side, 1.0F, 0.0F, 0, 0});
  };
  // On a busy machine a run can end early, before it has reached the long one.
  EXPECT_TRUE(Eventually([&] {
    for (int i = 0; i < 50; ++i) multiply(1);
    HoldQueue();
    multiply(1);
    const Event brief = multiply(1);
    const Event slow = multiply(kSide);
    const Event last = multiply(1);
    brief.Wait();
    const Instant answered = SteadyNow();
    const Span slow_time = slow.launch().device_time;
    const bool slow_was_running = SteadyNow() - answered > slow_time / 2;
    EXPECT_GT(slow_time, brief.launch().device_time);
    EXPECT_EQ(CountFollowers({last}), 0);
    return slow_was_running && CountFollowers({brief, slow}) == 2;
  }));
}

TEST_P(RunsTest, ALaunchThatAnotherQueueAwaitsEndsItsRun) {
  const Buffer sums = device_.Malloc(4);
  Queue other = device_.CreateQueue();
  const auto ends_there = [&] {
    for (int i = 0; i < 50; ++i) Add(sums, sums, sums, 1);
    HoldQueue();
    std::vector<Event> events(4);
    for (Event& event : events) event = Add(sums, sums, sums, 1);
    other.WaitFor(events[1]);
    other.Fill(sums, 0, 0);
    return CountFollowers({events[1], events[3]}) == 2 &&
           CountFollowers({events[2]}) == 0;
  };
  // The daemon must hear of the wait before the run begins, so a try can fail.
  // And one run can end there by chance.
  EXPECT_TRUE(
      Eventually([&] { return ends_there() && ends_there() && ends_there(); }));
}

TEST_P(RunsTest, SessionsThatShareAKernelTakeTurnsLaunchByLaunch) {
  const Buffer sums = device_.Malloc(4);
  const Device other = Client().OpenDevice();
  const Buffer theirs = other.Malloc(4);
  for (int i = 0; i < 50; ++i) Add(sums, sums, sums, 1);
  queue_.Finish();
  other.CreateQueue().Run("krnl_arrayAdd", {theirs, theirs, theirs, 1});
  HoldQueue();
  std::vector<Event> events(5);
  for (Event& event : events) event = Add(sums, sums, sums, 1);
  // The kernel counts as shared for a tenth of a second from the first of
  // these.
  EXPECT_EQ(CountFollowers({events[1]}), 0);
}

using XrtSlabs = XrtFixture;

TEST_F(XrtSlabs, ALoopOfAllocationsSparesTheDriverAndCostsNobodyMemory) {
  Start();
  ASSERT_TRUE(Adder().Adds("y"));
  const Device device = Client().OpenDevice();
  Queue queue = device.CreateQueue();
  const auto loop = [&] {
    for (int i = 0; i < 200; ++i) {
      const Buffer buffer = device.Malloc(kPageSize);
      ASSERT_EQ(ReadAll(queue, buffer), std::string(kPageSize, '\0'));
      queue.Fill(buffer, 1, kPageSize);
    }
  };
  const uint64_t before = cards_.counts().buffers_made;
  loop();
  EXPECT_LT(cards_.counts().buffers_made - before, 100);
  EXPECT_EQ(daemon_->Used(), 0);

  // All the memory of the larger xclbin, for another session.
  const Device other = Client().OpenDevice();
  loop();
  const Buffer half = other.Malloc(64 * kMiB);
  EXPECT_NO_THROW(other.Malloc(64 * kMiB));
}

}  // namespace
}  // namespace polaris
