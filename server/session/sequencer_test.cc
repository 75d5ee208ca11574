#include <malloc.h>

#include <chrono>
#include <deque>
#include <string>
#include <thread>

#include "absl/strings/str_cat.h"
#include "server/command/command.h"
#include "server/session/session_fixture.h"
#include "server/tenant/limits.h"

namespace polaris::server {
namespace {

class QueueTest : public SessionFixture {
 protected:
  v1::Command Set(int value, const std::string& order) const {
    return Text(
        "memset { destination { handle: $0 } size: 1 value: $1 order { $2 } }",
        x_, value, order);
  }

  const uint64_t x_ = Malloc(4);
};

TEST_F(QueueTest, RunsInSequenceWhateverTheOrderOfArrival) {
  ASSERT_THAT(Send(Increment(x_, "queue: 1 sequence: 2")), IsOk());
  EXPECT_EQ(caller_->waiting(), 0);
  ASSERT_THAT(Send(Set(5, "queue: 1 sequence: 1")), IsOk());
  EXPECT_EQ(caller_->Next().id().sequence(), 1);
  EXPECT_EQ(caller_->Next().id().sequence(), 2);
  EXPECT_EQ(Read<int>(x_), 6);
}

TEST(QueuedBytes, CoverWhatALaunchHoldsWhereverItHasUnknownFields) {
  Random random;
  v1::Command clean = Text(R"(run_kernel { kernel: "k" xclbin: "x" order {}
      arguments { buffer {} } arguments { null {} } arguments { raw: "r" } })");
  clean.mutable_run_kernel()->mutable_arguments(2)->set_raw(random.Bytes(2000));
  for (int round = 0; round < 100; ++round) {
    v1::Command command = clean;
    for (google::protobuf::Message* message = &command;;) {
      const auto& reflection = *message->GetReflection();
      std::vector<const google::protobuf::FieldDescriptor*> fields;
      reflection.ListFields(*message, &fields);
      std::erase_if(fields,
                    [](const auto* field) { return !field->message_type(); });
      if (fields.empty() || random.OneIn(4)) {
        reflection.MutableUnknownFields(message)->AddLengthDelimited(
            99, random.Bytes(2000));
        break;
      }
      const auto* field = fields[random.Between(0, fields.size() - 1)];
      message =
          field->is_repeated()
              ? reflection.MutableRepeatedMessage(
                    message, field, static_cast<int>(random.Between(0, 2)))
              : reflection.MutableMessage(message, field);
    }
    const auto message = std::make_shared<v1::Command>(std::move(command));
    EXPECT_GE(Command::Decode(message, FakeCaller()).QueuedBytes(),
              message->SpaceUsedLong());
  }
}

TEST_F(QueueTest, ACancelledCommandNeverRunsAndItsQueueGoesOn) {
  // It waits for a command that never comes.
  ASSERT_THAT(
      Send(Set(7, "queue: 1 sequence: 1 wait_for { queue: 2 sequence: 1 }")),
      IsOk());
  EXPECT_TRUE(
      absl::IsCancelled(Do(Text("cancel { order { queue: 1 sequence: 1 } }"))));
  // This one has yet to arrive.
  EXPECT_TRUE(
      absl::IsCancelled(Do(Text("cancel { order { queue: 1 sequence: 2 } }"))));
  EXPECT_TRUE(absl::IsCancelled(Do(Set(8, "queue: 1 sequence: 2"))));
  EXPECT_THAT(Do(Increment(x_, "queue: 1 sequence: 3 acknowledged: 2")),
              IsOk());
  EXPECT_THAT(Do(Increment(x_, "queue: 2 sequence: 1")), IsOk());
  EXPECT_EQ(Read<int>(x_), 2);
}

TEST_F(QueueTest, ACancelledCommandLeavesNothingOfItsWaits) {
  std::string waits;
  for (int i = 1; i <= 64; ++i)
    absl::StrAppend(&waits, "wait_for { queue: 2 sequence: ", i, " }");
  v1::Command cancel = Text("cancel { order { queue: 1 $0 } }", waits);
  const int64_t before = mallinfo().uordblks;
  for (int i = 1; i <= 2000; ++i) {
    cancel.mutable_cancel()->mutable_order()->set_sequence(i);
    cancel.mutable_cancel()->mutable_order()->set_acknowledged(i - 1);
    ASSERT_TRUE(absl::IsCancelled(Do(cancel)));
  }
  // Kept, the waits would take 8 MB.
  EXPECT_LT(mallinfo().uordblks - before, 1000000);
  EXPECT_THAT(Do(Set(1, "queue: 2 sequence: 1")), IsOk());
}

TEST_F(QueueTest, CancellingACommandThatRunsOrHasEndedGivesItsOwnResult) {
  const v1::Command cancel = Text("cancel { order { queue: 1 sequence: 1 } }");
  Gate gate;
  ASSERT_THAT(Send(Increment(x_, "queue: 1 sequence: 1")), IsOk());
  ASSERT_TRUE(gate.Holds(1));
  ASSERT_THAT(Send(cancel), IsOk());
  gate.Open();
  EXPECT_TRUE(caller_->Next().has_run_kernel());
  EXPECT_TRUE(Result(cancel).has_run_kernel());
  EXPECT_EQ(Read<int>(x_), 1);
}

TEST_F(QueueTest, AResultSaysWhyItsCommandWasSkipped) {
  EXPECT_EQ(Result(Set(256, "queue: 1 sequence: 1")).reason(),
            v1::ErrorDetail::REASON_UNSPECIFIED);
  EXPECT_EQ(Result(Set(1, "queue: 1 sequence: 2")).reason(),
            v1::ErrorDetail::REASON_SKIPPED);
  EXPECT_EQ(
      Result(Set(1, "queue: 2 sequence: 1 wait_for { queue: 1 sequence: 1 }"))
          .reason(),
      v1::ErrorDetail::REASON_DEPENDENCY_FAILED);
}

TEST_F(QueueTest, QueuesAndComputeUnitsRunSideBySide) {
  const uint64_t others[] = {Malloc(4), Malloc(4)};
  Gate gate;
  ASSERT_THAT(Send(Increment(x_, "queue: 1 sequence: 1")), IsOk());
  ASSERT_THAT(Send(Increment(others[0], "queue: 2 sequence: 1")), IsOk());
  ASSERT_THAT(Send(Increment(others[1], "queue: 3 sequence: 1")), IsOk());
  ASSERT_TRUE(gate.Holds(2));
  EXPECT_EQ(Result(Set(9, "queue: 4 sequence: 1")).id().queue(), 4);
  gate.Open();
  for (int i = 0; i < 3; ++i) EXPECT_THAT(Next(), IsOk());
  EXPECT_EQ(Read<int>(others[1]), 1);
}

TEST_F(QueueTest, TheWaitForAComputeUnitIsQueueTimeAndNotDeviceTime) {
  const uint64_t others[] = {Malloc(4), Malloc(4)};
  Gate gate;
  ASSERT_THAT(Send(Increment(others[0], "queue: 1 sequence: 1")), IsOk());
  ASSERT_THAT(Send(Increment(others[1], "queue: 2 sequence: 1")), IsOk());
  ASSERT_TRUE(gate.Holds(2));
  const Instant sent = std::chrono::steady_clock::now();
  ASSERT_THAT(Send(Increment(x_, "queue: 3 sequence: 1")), IsOk());
  ASSERT_TRUE(Eventually(
      [&] { return cards_->all()[0]->scheduler().activity().waiting == 1; }));
  constexpr std::chrono::milliseconds kHeld(50);
  std::this_thread::sleep_for(kHeld);
  gate.Open();
  for (int i = 0; i < 3; ++i) {
    const v1::Result result = caller_->Next();
    const Span queued(result.run_kernel().queue_ns());
    const Span ran(result.run_kernel().device_ns());
    if (result.id().queue() == 3) {
      EXPECT_GE(queued, kHeld);
      EXPECT_LE(queued + ran, std::chrono::steady_clock::now() - sent);
    } else {
      EXPECT_GE(ran, kHeld);
    }
  }
}

TEST_F(QueueTest, ACommandSentAgainRunsOnce) {
  const v1::Command malloc =
      Text("malloc { size: 4 order { queue: 1 sequence: 1 } }");
  EXPECT_EQ(Result(malloc).malloc().handle(), Result(malloc).malloc().handle());

  Gate gate;
  const v1::Command increment = Increment(x_, "queue: 1 sequence: 2");
  ASSERT_THAT(Send(increment), IsOk());
  ASSERT_TRUE(gate.Holds(1));
  const auto second = std::make_shared<FakeCaller>();
  ASSERT_THAT(session_->Submit(increment, second), IsOk());
  gate.Open();
  EXPECT_EQ(second->Next().id().sequence(), 2);
  EXPECT_EQ(caller_->waiting(), 0);
  EXPECT_THAT(Do(increment), IsOk());
  EXPECT_EQ(Read<int>(x_), 1);
}

TEST_F(QueueTest, AFailureSkipsCommandsUntilAWaitReportsIt) {
  EXPECT_THAT(Do(Set(256, "queue: 1 sequence: 1")), IsInvalid("not a byte"));
  EXPECT_THAT(Do(Set(1, "queue: 1 sequence: 2")), IsAborted("not a byte"));
  EXPECT_EQ(Read<int>(x_), 0);
  EXPECT_THAT(Do(Text("wait { order { queue: 1 sequence: 3 } }")),
              IsInvalid("not a byte"));
  EXPECT_THAT(Do(Set(2, "queue: 1 sequence: 4")), IsOk());
  EXPECT_THAT(Do(Text("wait { order { queue: 1 sequence: 5 } }")), IsOk());
}

TEST_F(QueueTest, ACommandWaitsForAnotherQueue) {
  ASSERT_THAT(
      Send(Increment(x_,
                     "queue: 1 sequence: 1 wait_for { queue: 2 sequence: 1 }")),
      IsOk());
  ASSERT_THAT(Do(Set(5, "queue: 2 sequence: 1")), IsOk());
  ASSERT_THAT(Next(), IsOk());
  EXPECT_EQ(Read<int>(x_), 6);
}

TEST_F(QueueTest, AFailureReachesThoseThatWaitForItUntilAcknowledged) {
  const auto dependent = [&](int queue) {
    return Set(1,
               absl::StrCat("queue: ", queue,
                            " sequence: 1 wait_for { queue: 9 sequence: 1 }"));
  };
  ASSERT_THAT(Send(dependent(1)), IsOk());
  ASSERT_THAT(Do(Set(256, "queue: 9 sequence: 1")), IsInvalid("not a byte"));
  EXPECT_THAT(Next(), IsAborted("command 1 of queue 9"));
  EXPECT_THAT(Do(dependent(2)), IsAborted("command 1 of queue 9"));
  ASSERT_THAT(session_->Acknowledge(Text("queue: 9 sequence: 1"), *caller_),
              IsOk());
  EXPECT_THAT(Do(dependent(3)), IsOk());
}

TEST_F(QueueTest, ABadOrderIsRefused) {
  ASSERT_THAT(Do(Set(1, "queue: 1 sequence: 1")), IsOk());
  for (const auto& [order, cause] : {
           std::pair{"queue: 0 sequence: 1", "not a queue's number"},
           {"queue: 1 sequence: 0", "counts from 1"},
           {"queue: 1 sequence: 3 acknowledged: 2", "has not ended"},
           {"queue: 1 sequence: 1 acknowledged: 1", "already acknowledged"},
           {"queue: 1 sequence: 2 wait_for { queue: 1 sequence: 3 }",
            "cannot wait for"},
       }) {
    EXPECT_THAT(Send(Set(2, order)), IsInvalid(cause));
  }
  EXPECT_EQ(Read<int>(x_), 1);
}

TEST_F(QueueTest, TheNumberOfQueuesIsLimited) {
  v1::Command wait = Text("wait { order { sequence: 1 } }");
  for (uint64_t queue = 1; queue <= limits::kQueuesPerSession; ++queue) {
    wait.mutable_wait()->mutable_order()->set_queue(queue);
    ASSERT_THAT(Send(wait), IsOk());
  }
  EXPECT_THAT(Send(Set(1, "queue: 5000 sequence: 1")),
              IsExhausted("limit of 1024 queues"));
}

TEST_F(QueueTest, ACommandWaitsForUpTo64Others) {
  const auto after = [&](int others) {
    std::string order = "queue: 100 sequence: 1";
    for (int queue = 1; queue <= others; ++queue) {
      absl::StrAppend(&order, " wait_for { queue: ", queue, " sequence: 1 }");
    }
    return Set(100, order);
  };
  EXPECT_THAT(Send(after(65)),
              IsExhausted("limit of 64 commands in `wait_for`"));
  ASSERT_THAT(Send(after(64)), IsOk());
  for (int queue = 1; queue <= 64; ++queue) {
    ASSERT_EQ(Read<char>(x_), queue - 1);
    ASSERT_THAT(Do(Set(queue, absl::StrCat("queue: ", queue, " sequence: 1"))),
                IsOk());
  }
  ASSERT_THAT(Next(), IsOk());
  EXPECT_EQ(Read<char>(x_), 100);
}

TEST_F(QueueTest, ResultsCountAgainstTheSessionUntilAcknowledged) {
  v1::Command read = Text(
      "memcpy { kind: COPY_KIND_DEVICE_TO_HOST source { handle: $0 } size: $1 "
      "order { queue: 1 } }",
      Malloc(limits::kInlineBytes), limits::kInlineBytes);
  v1::Order& order = *read.mutable_memcpy()->mutable_order();
  absl::Status status;
  while (status.ok() && order.sequence() < 2000) {
    order.set_sequence(order.sequence() + 1);
    status = Do(read);
  }
  EXPECT_THAT(status, IsExhausted("limit of 268435456 bytes"));
  EXPECT_GT(order.sequence(), 1000);
  order.set_acknowledged(order.sequence() - 1);
  EXPECT_THAT(Do(read), IsOk());
}

TEST_F(QueueTest, ACommandCountsAsTheMemoryItHoldsNotItsSizeOnTheWire) {
  absl::Status status;
  for (int sequence = 2; status.ok() && sequence < 500; ++sequence) {
    v1::Command padded =
        Text("memcpy { order { queue: 1 sequence: $0 } }", sequence);
    padded.mutable_memcpy()->mutable_data()->reserve(kMiB);
    status = session_->Submit(std::move(padded), caller_).status();
  }
  EXPECT_THAT(status, IsExhausted("limit of 268435456 bytes"));
}

TEST_F(QueueTest, ALongBacklogDrainsWithoutRecursion) {
  constexpr uint64_t kCount = 50000;
  v1::Command set = Set(7, "queue: 1");
  for (uint64_t sequence = kCount; sequence > 0; --sequence) {
    set.mutable_memset()->mutable_order()->set_sequence(sequence);
    ASSERT_THAT(Send(set), IsOk());
  }
  for (uint64_t sequence = 1; sequence <= kCount; ++sequence) {
    ASSERT_EQ(caller_->Next().id().sequence(), sequence);
  }
}

// Runs nothing by itself: the test ends each command.
class DuplicateDownloadTest : public testing::Test {
 protected:
  struct StreamCaller final : Caller {
    void Post(std::shared_ptr<const Outcome> /*outcome*/) override {
      ++results;
    }
    void Flush() override {}
    void Abort(const absl::Status& /*why*/) override { aborted = true; }
    bool streams_data() const override { return true; }

    int results = 0;
    bool aborted = false;
  };

  std::shared_ptr<StreamCaller> Download(const std::string& order) {
    auto caller = std::make_shared<StreamCaller>();
    const v1::Command command =
        Text("memcpy { kind: COPY_KIND_DEVICE_TO_HOST order { queue: 1 $0 } }",
             order);
    EXPECT_THAT(
        sequencer_->Admit(
            Command::Decode(std::make_shared<v1::Command>(command), *caller),
            caller),
        IsOk());
    sequencer_->Advance();
    return caller;
  }

  WorkerThreads workers_;
  std::deque<Executor::Done> started_;
  const std::shared_ptr<Sequencer> sequencer_ = std::make_shared<Sequencer>(
      [this](const auto& /*command*/, Caller& /*caller*/, Executor::Done done,
             const auto& /*successors*/) {
        started_.push_back(std::move(done));
      },
      std::make_shared<Budget>("bytes", UINT64_MAX), workers_,
      Tenant("test", {}).NewSessionMeter());
};

TEST_F(DuplicateDownloadTest, OneThatDiedLeavesTheDownloadAcknowledgeable) {
  Download("sequence: 1");
  started_.at(0)({});
  Download("sequence: 1");
  started_.at(1)(ResultOf(absl::CancelledError()));
  Download("sequence: 2 acknowledged: 1");
  EXPECT_EQ(started_.size(), 3);
}

TEST_F(DuplicateDownloadTest, OneThatStillRunsIsEndedAndNotTakenForTheNext) {
  Download("sequence: 1");
  started_.at(0)({});
  const auto late = Download("sequence: 1");
  const auto next = Download("sequence: 2 acknowledged: 1");
  EXPECT_TRUE(late->aborted);
  started_.at(1)({});
  EXPECT_EQ(next->results, 0);
  started_.at(2)({});
  EXPECT_EQ(next->results, 1);
}

}  // namespace
}  // namespace polaris::server
