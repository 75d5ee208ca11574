// When queued commands leave, and what holds them back.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <future>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "base/bytes.h"
#include "client/c_api/handles.h"
#include "client/queue/copy_window.h"
#include "client/transport/round_trip.h"
#include "tests/chaos/proxy.h"
#include "tests/pipeline/fixture.h"
#include "tests/pipeline/queue_fixture.h"
#include "tests/support/daemon.h"
#include "tests/support/testing.h"

namespace polaris {
namespace {

using std::chrono::milliseconds;

TEST_F(QueueTest, CommandsLeaveWithNoFurtherCallEvenAcrossACut) {
  Proxy proxy(daemon_.address(), Delayed);
  const Device device = Open(proxy.address());
  const Buffer counter = Counter(device);
  const Buffer large = device.Malloc(9 * kMiB);
  const std::string source(large.size(), 'x');
  Queue observer = device.CreateQueue();
  Queue queue = device.CreateQueue();
  for (int round = 1; round <= 3; ++round) {
    if (round == 2) queue.WriteAsync(large, source.data(), source.size());
    for (int i = 0; i < 10; ++i) Count(queue, counter);
    if (round == 3) proxy.CutAll();
    ASSERT_TRUE(
        Eventually([&] { return IntAt(observer, counter) == 10 * round; }));
  }
}

TEST_F(QueueTest, AQueuedFinishDoesNotLetCommandsPastAFailure) {
  const Device device = Open();
  const Buffer counter = Counter(device);
  Queue queue = device.CreateQueue();
  Event skipped;
  {
    const Frozen frozen(daemon_);
    queue.FillAsync(counter, 0, 9);
    ASSERT_EQ(polaris_queue_finish(queue.c_handle(), POLARIS_QUEUED, nullptr),
              nullptr);
    skipped = Count(queue, counter);
  }
  EXPECT_THAT([&] { skipped.Wait(); },
              ThrowsError(ErrorCode::kInvalidArgument, "do not fit"));
  EXPECT_EQ(IntAt(queue, counter), 0);
}

TEST_F(QueueTest, PeekingAtAFailureLeavesItsQueueSkipping) {
  const Device device = Open();
  const Buffer counter = Counter(device);
  Queue queue = device.CreateQueue();
  Event failed;
  {
    const Frozen frozen(daemon_);
    failed = queue.FillAsync(counter, 0, 9);
    EXPECT_EQ(polaris_event_state(failed.c_handle()), POLARIS_EVENT_PENDING);
  }
  EXPECT_THAT([&] { internal::Check(polaris_event_peek(failed.c_handle())); },
              ThrowsError(ErrorCode::kInvalidArgument, "do not fit"));
  EXPECT_EQ(polaris_event_state(failed.c_handle()), POLARIS_EVENT_FAILED);
  EXPECT_THAT([&] { queue.Finish(); },
              ThrowsError(ErrorCode::kInvalidArgument, "an earlier queued"));
  EXPECT_EQ(IntAt(queue, counter), 0);
}

TEST_F(QueueTest, AnAbandonedSessionFailsItsCommandsWithoutItsDaemon) {
  const Device device = Open();
  const Buffer counter = Counter(device);
  Queue queue = device.CreateQueue();
  const Frozen frozen(daemon_);
  const Event counted = Count(queue, counter);
  ASSERT_EQ(polaris_device_abandon_session(device.c_handle(), "no patience"),
            nullptr);
  EXPECT_THAT([&] { counted.Wait(); },
              ThrowsError(ErrorCode::kSessionLost, "no patience"));
  EXPECT_THAT([&] { device.CheckSession(); },
              ThrowsError(ErrorCode::kSessionLost, "no patience"));
}

TEST_F(QueueTest, NoQueuedCallWaitsForTheDaemon) {
  const Device device = Open();
  const Buffer buffer = device.Malloc(16 * kMiB);
  const std::string source = Random().Bytes(buffer.size());
  std::string back(buffer.size(), '?');
  Queue first = device.CreateQueue(), second = device.CreateQueue();
  Event read;
  {
    const Frozen frozen(daemon_);
    first.FillAsync(buffer, 1, buffer.size());
    second.WaitFor(first.WriteAsync(buffer, source.data(), source.size()));
    read = second.ReadAsync(back.data(), buffer, back.size());
    EXPECT_FALSE(read.done());
  }
  EXPECT_TRUE(Eventually([&] { return read.done(); }));
  EXPECT_TRUE(back == source);
}

TEST_F(QueueTest, ACopyInPiecesThatIsRefusedChangesNothing) {
  const Proxy proxy(daemon_.address(), [](int) {
    return Plan{.latency = milliseconds(20), .burst = 4 * kMiB};
  });
  const Device device = Open(proxy.address());
  const Buffer buffer = device.Malloc(kMiB);
  const std::string source = Random().Bytes(kMiB);
  Queue queue = device.CreateQueue();
  const std::string old = ReadAll(queue, buffer);
  EXPECT_THAT(
      [&] { queue.WriteAsync(buffer.At(1), source.data(), kMiB).Wait(); },
      ThrowsError(ErrorCode::kInvalidArgument, "do not fit"));
  EXPECT_TRUE(ReadAll(queue, buffer) == old);
}

TEST_F(QueueTest, TooMuchQueuedWorkHoldsTheCallerBackAndFailsNothing) {
  // More than the daemon lets a session queue.
  constexpr int kCopies = 2200;
  const Device device = Open();
  const Buffer buffer = device.Malloc(128 * kKiB);
  std::string host(buffer.size(), '?');
  Queue queue = device.CreateQueue();
  std::atomic<int> queued = 0;
  std::future<void> caller;
  {
    const Frozen frozen(daemon_);
    caller = std::async(std::launch::async, [&] {
      for (; queued < kCopies; ++queued)
        queue.ReadAsync(host.data(), buffer, host.size());
      queue.Finish();
    });
    ASSERT_TRUE(Eventually([&] { return queued > 150; }));
    std::this_thread::sleep_for(milliseconds(200));
    EXPECT_LT(queued, 256);
  }
  caller.get();
  EXPECT_EQ(host[0], 0);
}

TEST_F(QueueTest, ManySmallCopiesLeaveTheConnectionOfSmallCommands) {
  // The second connection, for bulk data, stops after its first bytes.
  Proxy proxy(daemon_.address(), [](int connection) {
    return connection == 1 ? Plan{Plan::kDelay, Plan::kToDaemon, 64 * kKiB,
                                  std::chrono::hours(1)}
                           : Plan();
  });
  const Device device = Open(proxy.address());
  const Buffer buffer = device.Malloc(100 * kKiB);
  const Buffer counter = Counter(device);
  const std::string source(buffer.size(), 'x');
  Queue queue = device.CreateQueue(), other = device.CreateQueue();
  {
    const Frozen frozen(daemon_);
    for (int i = 0; i < 100; ++i)
      queue.WriteAsync(buffer, source.data(), source.size());
  }
  EXPECT_TRUE(Eventually([&] { return proxy.struck(Plan::kDelay) == 1; }));
  EXPECT_EQ(IntAt(other, counter), 0);
  proxy.CutAll();
  EXPECT_TRUE(ReadAll(queue, buffer) == source);
}

TEST_F(QueueTest, AtTheLimitOfCallsBlockingCallsFailAndQueuedOnesWait) {
  const Device device = Open();
  internal::Link& link = device.c_handle()->session->link();
  const Buffer counter = Counter(device);
  std::vector<Buffer> buffers(3);
  for (Buffer& each : buffers) each = device.Malloc(kMiB);
  // This has the only queue with a stream.
  const Queue holder = device.CreateQueue();
  Queue queue = device.CreateQueue();
  const auto channel = link.GetChannel(internal::Route::kCommands).value();
  const auto submit = [&](const v1::SubmitRequest& request, bool last) {
    auto call = channel->Open("Submit", {});
    call->Write(Encode(request), last);
    return call;
  };
  // Reads whose turn never comes take most of what the session may queue, and
  // idle calls the rest.
  v1::SubmitRequest reads;
  for (int i = 0; i < 1100; ++i) {
    v1::MemcpyRequest& read = *reads.add_commands()->mutable_memcpy();
    read.mutable_order()->set_queue(999);
    read.mutable_order()->set_sequence(i + 2);
    read.set_kind(v1::COPY_KIND_DEVICE_TO_HOST);
    read.set_size(256 * kKiB);
  }
  std::vector<std::unique_ptr<internal::Stream>> calls(40);
  for (size_t i = 0; i < calls.size(); ++i) {
    calls[i] = submit({}, /*last=*/false);
    if (i % 10 != 9) continue;
    ASSERT_THAT(submit(reads, /*last=*/true)->Finish(),
                IsExhausted("past the limit"));
  }
  EXPECT_THAT([&] { queue.Free(std::move(buffers)); },
              ThrowsError(ErrorCode::kResourceExhausted, "open calls"));
  Count(queue, counter);
  EXPECT_FALSE(Count(queue, counter).done());
  calls.clear();
  EXPECT_EQ(IntAt(queue, counter), 2);
}

// A session's first exchanges are slow, and would leave its window too large.
TEST_F(QueueTest, EachBlockingCallMeasuresTheRoundTrip) {
  const Device device = Open();
  internal::RoundTrip& round_trip =
      device.c_handle()->session->link().round_trip();
  const Buffer counter = Counter(device);
  Queue queue = device.CreateQueue();
  const uint64_t before = round_trip.exchanges();
  for (int i = 0; i < 10; ++i) IntAt(queue, counter);
  EXPECT_EQ(round_trip.exchanges(), before + 10);
  EXPECT_GT(round_trip.estimate(), Span::zero());
}

TEST(RoundTrip, OnlyABeatThatMetNoCopyRaisesIt) {
  const auto at = [](int ms) { return Instant(milliseconds(ms)); };
  internal::RoundTrip round_trip;
  round_trip.NoteExchange(milliseconds(8));
  round_trip.NoteExchange(milliseconds(100));
  EXPECT_EQ(round_trip.estimate(), milliseconds(8));

  round_trip.BeginCopy();
  round_trip.BeginCopy();
  round_trip.NoteHeartbeat(milliseconds(100), at(1000));
  EXPECT_EQ(round_trip.estimate(), milliseconds(8));
  round_trip.EndCopy(at(1500));
  round_trip.NoteHeartbeat(milliseconds(100), at(2000));
  EXPECT_EQ(round_trip.estimate(), milliseconds(8));
  round_trip.NoteHeartbeat(milliseconds(4), at(3000));
  EXPECT_EQ(round_trip.estimate(), milliseconds(4));
  round_trip.EndCopy(at(3950));
  round_trip.NoteHeartbeat(milliseconds(100), at(4000));
  EXPECT_EQ(round_trip.estimate(), milliseconds(4));

  round_trip.NoteHeartbeat(milliseconds(100), at(5000));
  EXPECT_EQ(round_trip.estimate(), milliseconds(5));
}

TEST(CopyWindow, ItFollowsTheLinkWithinItsBounds) {
  using internal::CopyWindow;
  // A link that carries `rate` bytes a second, or a window each round trip.
  const auto settle = [](Span round_trip, double rate) {
    CopyWindow window;
    CopyWindow::Meter meter(window, round_trip);
    Instant now(std::chrono::seconds(1));
    for (int i = 0; i < 1000; ++i) {
      now += std::max(round_trip / meter.chunks(),
                      Span(static_cast<int64_t>(1e9 * kChunkBytes / rate)));
      meter.Arrived(kChunkBytes, now);
    }
    return meter.chunks();
  };
  EXPECT_EQ(settle(std::chrono::microseconds(60), 3e9),
            CopyWindow::kFewestChunks);
  EXPECT_EQ(settle(milliseconds(10), 1e7), CopyWindow::kFewestChunks);
  EXPECT_GE(settle(milliseconds(10), 2.5e9) * kChunkBytes, 2 * 25e6);
  EXPECT_EQ(settle(milliseconds(200), 3e9), CopyWindow::kMostChunks);
}

}  // namespace
}  // namespace polaris
