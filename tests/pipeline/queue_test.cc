// Failures, lifetimes and waits of the queues and events of polaris/client.h.
#include <sys/resource.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "tests/pipeline/fixture.h"
#include "tests/pipeline/queue_fixture.h"
#include "tests/support/testing.h"

namespace polaris {
namespace {

using std::chrono::milliseconds;
using testing::HasSubstr;

TEST_F(QueueTest, AFailureSkipsWhatFollowsUntilItIsThrown) {
  const Device device = Open();
  const Buffer counter = Counter(device);
  Queue queue = device.CreateQueue();
  const auto refused = ThrowsError(ErrorCode::kNotSupported, "absent");
  const Event good = Count(queue, counter);
  const Event bad = queue.RunAsync("absent", {});
  ASSERT_TRUE(Eventually([&] { return bad.done(); }));
  const Event skipped = Count(queue, counter);
  EXPECT_THAT([&] { IntAt(queue, counter); }, refused);
  EXPECT_EQ(IntAt(queue, counter), 1);
  EXPECT_THAT([&] { bad.Wait(); }, refused);
  EXPECT_THAT(
      [&] { skipped.launch(); },
      ThrowsError(ErrorCode::kNotSupported, "an earlier queued command"));
  EXPECT_THAT(good.launch().compute_unit, HasSubstr("krnl_arrayAdd"));

  EXPECT_THAT([&] { queue.RunAsync("absent", {}).Wait(); }, refused);
  Count(queue, counter);
  EXPECT_EQ(IntAt(queue, counter), 2);
}

TEST_F(QueueTest, AFailureReachesTheQueuesThatWaitForItWheneverItIsSeen) {
  const Device device = Open();
  const Buffer counter = Counter(device);
  Queue first = device.CreateQueue(), second = device.CreateQueue();
  Queue foreign = Open().CreateQueue();
  const auto refused = ThrowsError(ErrorCode::kNotSupported, "absent");
  for (int round = 0; round < 200; ++round) {
    const Event bad = first.RunAsync("absent", {});
    if (round % 4 == 0) {
      ASSERT_THAT([&] { bad.Wait(); }, refused);
    }
    second.WaitFor(bad);
    foreign.WaitFor(bad);
    const Event dependent = Count(second, counter);
    ASSERT_THAT([&] { bad.Wait(); }, refused);
    first.Finish();
    ASSERT_THAT([&] { dependent.Wait(); }, refused);
    ASSERT_THAT([&] { foreign.Finish(); }, refused);
  }
  EXPECT_EQ(IntAt(second, counter), 0);
}

TEST_F(QueueTest, BuffersAndQueuesMayGoWhileWorkIsQueued) {
  const Device device = Open();
  const Buffer counter = Counter(device);
  Event last;
  {
    Queue queue = device.CreateQueue();
    for (const bool by_destructor : {true, false}) {
      std::vector<Buffer> ones;
      ones.push_back(Counter(device));
      for (int i = 0; i < 500; ++i) {
        queue.RunAsync("krnl_arrayAdd", {counter, ones[0].At(4), counter, 1});
      }
      if (!by_destructor) device.CreateQueue().Free(std::move(ones));
    }
    last = Count(queue, counter);
  }
  EXPECT_TRUE(last.done());
  Queue queue = device.CreateQueue();
  EXPECT_EQ(IntAt(queue, counter), 1001);
}

TEST_F(QueueTest, ALostSessionEndsEveryEvent) {
  const Device device = Client({"", std::chrono::seconds(2)}).OpenDevice();
  const Buffer counter = Counter(device);
  Queue queue = device.CreateQueue();
  device.InjectFault(Fault::kHang);
  const Event events[] = {Count(queue, counter), Count(queue, counter)};
  daemon_.Kill();
  for (const Event& event : events) {
    EXPECT_THAT([&] { event.Wait(); },
                ThrowsError(ErrorCode::kSessionLost, "lost"));
  }
  EXPECT_THAT([&] { Count(queue, counter); },
              ThrowsError(ErrorCode::kSessionLost, "lost"));
}

TEST_F(QueueTest, ThreadsThatWaitOrIdleAreNotWoken) {
  const Device device = Open();
  const Buffer counter = Counter(device);
  Queue idle = device.CreateQueue(), busy = device.CreateQueue();
  Count(idle, counter).Wait();
  const auto usage = [] {
    rusage used{};
    getrusage(RUSAGE_SELF, &used);
    return used.ru_nvcsw + used.ru_nivcsw;
  };
  std::vector<std::jthread> waiters(2);
  const Frozen frozen(daemon_);
  const Event event = Count(busy, counter);
  for (std::jthread& waiter : waiters)
    waiter = std::jthread([event] { event.Wait(); });
  std::this_thread::sleep_for(milliseconds(100));
  const int64_t before = usage();
  std::this_thread::sleep_for(milliseconds(300));
  // A thread that kept looking would switch a thousand times.
  EXPECT_LT(usage() - before, 100);
}

// The event is of another daemon, which is frozen until the waiting queue has
// had ample time to run ahead.
class WaitForTest : public QueueTest {
 protected:
  Event Refused(Queue& queue) const {
    Event event = queue.FillAsync(counter_.At(8), 0, 1);
    EXPECT_TRUE(Eventually([&] { return event.done(); }));
    return event;
  }
  void ExpectFailureThenStillWaiting() {
    EXPECT_THROW(queue_.Finish(), Error);
    const Event next = Count(queue_, counter_);
    std::this_thread::sleep_for(milliseconds(200));
    EXPECT_FALSE(next.done());
    frozen_.reset();
    next.Wait();
    EXPECT_TRUE(slow_.done());
  }

  const Device device_ = Open();
  const Buffer counter_ = Counter(device_);
  Queue queue_ = device_.CreateQueue();
  Queue beside_ = device_.CreateQueue();
  Daemon far_daemon_;
  const Device far_ = Open();
  const Buffer far_counter_ = Counter(far_);
  Queue far_queue_ = far_.CreateQueue();
  std::optional<Frozen> frozen_{far_daemon_};
  const Event slow_ = Count(far_queue_, far_counter_);
};

TEST_F(WaitForTest, OutlastsACommandThatIsSkipped) {
  Refused(queue_);
  queue_.WaitFor(slow_);
  ExpectFailureThenStillWaiting();
}

TEST_F(WaitForTest, OutlastsTheFailureOfAnotherEventThatTheQueueWaitsFor) {
  queue_.WaitFor(Refused(beside_));
  queue_.WaitFor(slow_);
  ExpectFailureThenStillWaiting();
}

TEST_F(WaitForTest, AFailedEventIsReportedEvenIfTheNextCommandWasSkipped) {
  frozen_.reset();
  Refused(queue_);
  queue_.WaitFor(Refused(beside_));
  EXPECT_THROW(queue_.Finish(), Error);
  EXPECT_THAT([&] { queue_.Finish(); },
              ThrowsError(ErrorCode::kInvalidArgument,
                          "waits for an event that failed"));
  queue_.Finish();
}

}  // namespace
}  // namespace polaris
