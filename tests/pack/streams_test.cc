// Kernels that run together, and designs that cannot go on.
#include <unistd.h>

#include <fstream>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/pack/fixture.h"
#include "tests/support/testing.h"

namespace polaris {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using Ints = std::vector<int>;

const std::string& Joined() {
  static const std::string file = PackOrFail(
      {Data("joined.cpp"), "--config=" + Data("joined.cfg"), "--std=c++11",
       "--kernel=source,sink,count,poller,tasks,fill,polite,round_trip,"
       "slow_trip,endless,drain"});
  return file;
}

const std::string& Dataflow() {
  // With this macro, AMD's streams give 0 when they are empty.
  static const std::string file = PackOrFail(
      {Data("dataflow.cpp"), "-D__VITIS_HLS__",
       "-DALLOW_EMPTY_HLS_STREAM_READS",
       "--kernel=one_too_many,spins,feedback,polled_feedback,timed_feedback,"
       "feedback_and_array,row,delay,task_arguments,task_that_never_returns,"
       "task_writes,local_task,split_and_merge,blocks,own_thread,maths"});
  return file;
}

Ints Counting(int count, int first = 0) {
  Ints values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

template <typename Function>
Ints Mapped(Ints values, Function function) {
  for (int& value : values) value = function(value);
  return values;
}

// Runs a kernel that takes (in, out, n).
Ints Apply(User& user, const std::string& kernel, const Ints& values) {
  const Buffer in = user.Holding(values);
  const Buffer out = user.device.Malloc(in.size());
  user.Run(kernel, {in, out, values.size()});
  return user.Values<int>(out);
}

// Sends the values from source_N to sink_N.
Ints PassThrough(User& user, const Ints& values, int unit, bool sink_first) {
  const Buffer in = user.Holding(values);
  const Buffer out = user.device.Malloc(in.size());
  Queue beside = user.device.CreateQueue();
  const auto send = [&](Queue& queue) {
    return queue.RunAsync("source", {in, values.size()},
                          user.On("source", unit));
  };
  const auto receive = [&](Queue& queue) {
    return queue.RunAsync("sink", {out}, user.On("sink", unit));
  };
  const Event first = sink_first ? receive(beside) : send(beside);
  (sink_first ? send(user.queue) : receive(user.queue)).Wait();
  first.Wait();
  return user.Values<int>(out);
}

auto FailsWith(const std::string& text) {
  return testing::ThrowsMessage<Error>(HasSubstr(text));
}

// A number that changes if any thread of the daemon's workers runs.
uint64_t ActivityOfWorkers(pid_t daemon) {
  namespace fs = std::filesystem;
  uint64_t total = 0;
  for (const auto& thread :
       fs::directory_iterator(absl::StrCat("/proc/", daemon, "/task"))) {
    std::ifstream children(thread.path() / "children");
    for (pid_t worker = 0; children >> worker;) {
      for (const auto& each :
           fs::directory_iterator(absl::StrCat("/proc/", worker, "/task"))) {
        std::ifstream status(each.path() / "status");
        for (std::string word; status >> word;) {
          if (word == "State:" && status >> word && word == "R")
            total += random();
          uint64_t count = 0;
          if (word.ends_with("ctxt_switches:") && status >> count)
            total += count;
        }
      }
    }
  }
  return total;
}

TEST(Streams, WordsPassThroughEveryKindOfKernelWhicheverIsLaunchedFirst) {
  const LoggedDaemon daemon;
  User user(Joined());
  Random random;
  int seen = 0;
  for (int round = 0; round < 20; ++round) {
    const Ints values = Counting(1 + random.Skewed(20'000), round);
    const Ints expected =
        Mapped(values, [&](int value) { return 2 * (value + seen++) + 20; });
    ASSERT_TRUE(PassThrough(user, values, 1, round % 2 == 0) == expected)
        << round;
  }
}

TEST(Streams, EachUnitAndEachSessionHasItsOwnState) {
  const LoggedDaemon daemon;
  for (int session = 0; session < 2; ++session) {
    User user(Joined());
    EXPECT_THAT(Apply(user, "round_trip", {5, 5}), ElementsAre(5, 6));
    EXPECT_THAT(PassThrough(user, {5}, 1, true), ElementsAre(30));
  }
}

TEST(Streams, OneHoldsItsDepthAndItsRegistersAndKeepsThemBetweenLaunches) {
  const LoggedDaemon daemon;
  User user(Joined());
  const Buffer facts = user.device.Malloc(sizeof(int));
  user.Run("fill", {facts});
  EXPECT_EQ(user.Values<int>(facts)[0], 104);
  user.Run("fill", {facts});
  EXPECT_EQ(user.Values<int>(facts)[0], 0);
}

TEST(Streams, AnIdleDesignSleeps) {
  LoggedDaemon daemon;
  User user(Joined());
  // One design has a kernel that polls, and the other passes words for ever.
  PassThrough(user, {1, 2, 3}, 1, true);
  const Buffer out = user.device.Malloc(4);
  user.Run("sink", {out}, 4);
  const pid_t pid = daemon->process().pid();
  EXPECT_TRUE(Eventually([&] {
    const uint64_t before = ActivityOfWorkers(pid);
    std::this_thread::sleep_for(std::chrono::milliseconds(300));
    return before > 0 && ActivityOfWorkers(pid) == before;
  }));
  EXPECT_THAT(PassThrough(user, {1}, 1, false), ElementsAre(28));
}

TEST(Streams, StagesInTurnDoNotDeadlockOnStreamsThatHardwareWouldDrain) {
  const LoggedDaemon daemon;
  for (const char* kernel : {"round_trip", "slow_trip"}) {
    User user(Joined());
    EXPECT_TRUE(Apply(user, kernel, Counting(5000)) ==
                Mapped(Counting(5000), [](int value) { return 2 * value; }))
        << kernel;
  }
}

TEST(Streams, ADeadlockNamesEachKernelStreamAndLine) {
  // No time limit is what ends it.
  const LoggedDaemon daemon({"--stream_timeout=0"});
  User user(Joined());
  Queue beside = user.device.CreateQueue();
  const Event first = beside.RunAsync("polite", {}, user.On("polite", 1));
  const std::string line = LineOf("joined.cpp", "Waits here");
  const auto stuck = testing::ThrowsMessage<Error>(
      AllOf(HasSubstr("polite_1 waits to read the empty stream "
                      "polite_2.out:polite_1.in at " +
                      line),
            HasSubstr("polite_2 waits to read the empty stream "
                      "polite_1.out:polite_2.in at " +
                      line)));
  EXPECT_THAT([&] { user.Run("polite", {}, 2); }, stuck);
  EXPECT_THAT([&] { first.Wait(); }, stuck);

  const Buffer out = user.device.Malloc(4);
  EXPECT_THAT([&] { user.Run("sink", {out}, 5); },
              FailsWith("sink_5.in (which no stream_connect line joins)"));
}

TEST(Streams, AWaitForAnotherLaunchIsLoggedAndThenGivenUp) {
  const LoggedDaemon daemon({"--stream_timeout=4s"});
  User user(Joined());
  const Buffer in = user.Holding(Counting(5000));
  const Buffer out = user.device.Malloc(in.size());
  Queue beside = user.device.CreateQueue();
  const Event sink = beside.RunAsync("sink", {out}, user.On("sink", 1));
  Queue third = user.device.CreateQueue();
  const Event unread =
      third.RunAsync("source", {in, 5000}, user.On("source", 2));
  ASSERT_TRUE(daemon.EventuallyLogs("source_1 is not running"));
  EXPECT_THAT(
      daemon.log(),
      HasSubstr("poller_1 polls the empty stream count_1.out:poller_1.in"));
  user.Run("source", {in, 1});
  sink.Wait();
  EXPECT_THAT([&] { unread.Wait(); },
              testing::ThrowsMessage<Error>(
                  AllOf(HasSubstr("stuck for 4s (--stream_timeout): source_2 "
                                  "waits to write the full stream"),
                        HasSubstr("sink_2 is not running"))));
}

TEST(Streams, ACrashEndsTheJoinedLaunchesAndTheDesignStartsAfresh) {
  const LoggedDaemon daemon;
  User user(Joined());
  EXPECT_THAT(Apply(user, "round_trip", {1}), ElementsAre(1));
  EXPECT_THAT(
      [&] { Apply(user, "round_trip", {-1}); },
      FailsWith("ended with count_2, to which streams join it, and which "
                "crashed on a null pointer (at " +
                LineOf("joined.cpp", "Crashes here")));
  EXPECT_THAT(Apply(user, "round_trip", {1}), ElementsAre(1));
}

TEST(Streams, OpenClPipesJoinKernels) {
  const LoggedDaemon daemon({"--stream_timeout=0"});
  User user(PackOrFail({Data("pipes.cl"), "--kernel=produce,consume"}));
  const Buffer in = user.Holding(Counting(3000));
  const Buffer out = user.device.Malloc(in.size());
  Queue beside = user.device.CreateQueue();
  const Event produced =
      beside.RunAsync("produce", {in, 3000}, user.On("produce", 1));
  user.Run("consume", {out, 3000});
  produced.Wait();
  EXPECT_TRUE(user.Values<int>(out) ==
              Mapped(Counting(3000), [](int value) { return 2 * value; }));

  beside.RunAsync("consume", {out, 1}, user.On("consume", 1));
  EXPECT_TRUE(daemon.EventuallyLogs(
      "consume_1 waits to read the empty pipe \"items\""));
  user.Run("produce", {in, 1});
}

TEST(Dataflow, AReadThatNothingCanFillNamesItsStream) {
  const LoggedDaemon daemon({"--stream_timeout=0"});
  User user(Dataflow());
  EXPECT_THAT(
      [&] {
        Apply(user, "one_too_many", {1, 2});
      },
      FailsWith("waits to read the empty stream \"lanes[1]\" at " +
                LineOf("dataflow.cpp", "out[i] = in.read()")));
  EXPECT_THAT([&] { Apply(user, "spins", {1}); },
              FailsWith("polls the empty stream \"never\""));
}

TEST(Dataflow, FeedbackGivesTheRightResult) {
  const LoggedDaemon daemon;
  User user(Dataflow());
  for (const int count : {1, 3000}) {
    const Ints values = Counting(count, 1);
    const Ints doubled = Mapped(values, [](int value) { return 2 * value; });
    EXPECT_TRUE(Apply(user, "feedback", values) == doubled);
    EXPECT_TRUE(Apply(user, "polled_feedback", values) == doubled);
    EXPECT_TRUE(Apply(user, "row", values) ==
                Mapped(doubled, [](int value) { return value + 10; }));
  }
}

TEST(Dataflow, FeedbackThatCannotBeRunRightFailsAndSaysWhy) {
  const LoggedDaemon daemon;
  User user(Dataflow());
  EXPECT_THAT([&] { Apply(user, "timed_feedback", Counting(50)); },
              FailsWith("polled the stream \"answers\" at " +
                        LineOf("dataflow.cpp", "answers.empty()") +
                        " before a later stage wrote 50 words"));
  EXPECT_THAT([&] { Apply(user, "feedback_and_array", Counting(50)); },
              FailsWith("declares nothing but streams and constants"));
  EXPECT_THAT(Apply(user, "delay", {1, 2, 3}), ElementsAre(0, 1, 2));
}

TEST(Dataflow, ATaskSeesEachLaunchsArgumentsAndKeepsItsState) {
  const LoggedDaemon daemon;
  User user(Dataflow());
  EXPECT_THAT(Apply(user, "task_arguments", {1, 2}), ElementsAre(4, 1000007));
  EXPECT_THAT(Apply(user, "task_arguments", {10}), ElementsAre(2000030));
  EXPECT_THAT(Apply(user, "task_arguments", {7}), ElementsAre(3000021));
  for (const int count : {3000, 2, 500}) {
    EXPECT_TRUE(Apply(user, "task_writes", Counting(count)) ==
                Ints(count, count));
  }
  EXPECT_THAT(Apply(user, "task_that_never_returns", {1, 2}),
              ElementsAre(2, 4));
  EXPECT_THAT(Apply(user, "task_that_never_returns", {3, 4}),
              ElementsAre(6, 8));
  EXPECT_THAT([&] { Apply(user, "task_that_never_returns", {1}); },
              FailsWith("in the middle of its function"));
}

TEST(Dataflow, TheOtherChannelsAndThreadsWorkInEachLaunch) {
  const LoggedDaemon daemon;
  User user(Dataflow());
  for (const int count : {5000, 7}) {
    const Ints doubled =
        Mapped(Counting(count), [](int value) { return 2 * value; });
    EXPECT_TRUE(Apply(user, "local_task", Counting(count)) == doubled);
    EXPECT_TRUE(Apply(user, "split_and_merge", Counting(count)) == doubled);
    EXPECT_THAT(Apply(user, "blocks", Counting(8)),
                ElementsAre(3, 2, 1, 0, 7, 6, 5, 4));
  }
  EXPECT_THAT(Apply(user, "own_thread", {4, 5}), ElementsAre(4, 5));
  EXPECT_THAT(Apply(user, "maths", Ints(6, 16)),
              ElementsAre(4, 4, 1, -1, 256, 6));
}

}  // namespace
}  // namespace polaris
