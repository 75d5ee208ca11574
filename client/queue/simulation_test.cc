// Runs ReliableQueue and WaitResolver against a model of the daemon, over a
// network that loses, delays and repeats messages.
#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <memory>
#include <random>
#include <vector>

#include "client/queue/model_daemon_test.h"
#include "client/queue/reliable_queue.h"
#include "client/queue/wait_resolver.h"
#include "tests/support/testing.h"

namespace polaris::internal {
namespace {

// A pointer that is only ever compared.
template <typename T>
std::shared_ptr<T> Token(void* address) {
  return {std::shared_ptr<void>(), static_cast<T*>(address)};
}

class Simulation {
 public:
  struct Faults {
    int lost = 0, late = 0, repeated = 0, refused = 0;
    int total() const { return lost + late + repeated + refused; }
  };

  // What the program asked for.
  struct Call {
    CommandPtr command;
    int queue;
    enum Kind { kFill, kCopy, kFinish } kind;
    bool fails;
    // Earlier calls.
    std::vector<int> dependencies;
    bool copied = false;
  };

  Simulation(uint64_t seed, Faults& faults) : random_(seed), faults_(faults) {}

  void Add(int queue, Call::Kind kind, bool fails, bool blocking,
           std::vector<int> dependencies) {
    v1::MemsetRequest fill;
    fill.set_size(calls_.size());
    fill.set_value(fails);
    const CommandPtr command =
        kind == Call::kFinish
            ? Command::Make("", v1::Command::kWait, v1::WaitRequest())
            : Command::Make("", v1::Command::kMemset, fill);
    Client& client = clients_[queue];
    if (kind == Call::kCopy)
      command->request.streamed_copy = Token<StreamedCopy>(this);
    command->request.blocking = blocking;
    command->driver = Token<QueueDriver>(&client);
    // The program gets the event of a blocking call only once that has ended.
    std::erase_if(dependencies, [this](int other) {
      return other < 0 || (calls_[other].command->request.blocking &&
                           !calls_[other].command->done());
    });
    for (const int other : dependencies)
      command->waits.dependencies.push_back(calls_[other].command);
    names_[command.get()] = calls_.size();
    calls_.push_back(
        {command, queue, kind, fails && kind != Call::kFinish, dependencies});
    client.queue.Append(command);
    if (blocking) client.blocked_on = command;
    Complete(client);
  }

  // Makes random calls amid faults, and then lets all of them end.
  void Run(int steps) {
    for (int i = 0; i < steps; ++i) {
      if (OneIn(4)) Program();
      Step(/*with_faults=*/true);
    }
    for (int i = 0; !clients_[0].queue.empty() || !clients_[1].queue.empty();
         ++i) {
      ASSERT_LT(i, 100000) << "a queue is stuck";
      Step(/*with_faults=*/false);
    }
    // Whatever is still on its way must change nothing.
    while (!late_.empty()) DeliverLate();
    for (int i = 0; i < steps; ++i) daemon_.Step(i % 2 + 1);
  }

  void Check() const {
    std::vector<int> runs(calls_.size()), position(calls_.size());
    std::array<uint64_t, 2> last{};
    for (int at = 0; const uint64_t name : daemon_.work) {
      ASSERT_GE(name, last[calls_[name].queue]) << "work was done out of order";
      last[calls_[name].queue] = name;
      ++runs[name];
      position[name] = at++;
    }
    for (size_t name = 0; name < calls_.size(); ++name) {
      const auto& [command, queue, kind, fails, dependencies, copied] =
          calls_[name];
      SCOPED_TRACE(name);
      ASSERT_TRUE(command->done());
      const Outcome& outcome = command->outcome;
      const bool own_failure = outcome.failure && !outcome.skipped &&
                               absl::IsInvalidArgument(outcome.failure->status);
      if (outcome.failure && !outcome.skipped &&
          absl::IsAborted(outcome.failure->status)) {
        ASSERT_TRUE(std::ranges::any_of(outcome.failure->dependencies,
                                        &Command::failed))
            << "the daemon skipped it for no reason";
      }
      if (kind == Call::kFill) {
        ASSERT_EQ(runs[name], command->succeeded() || own_failure ? 1 : 0);
      } else {
        ASSERT_EQ(runs[name] > 0, kind == Call::kCopy && command->succeeded());
      }
      ASSERT_TRUE(fails ? command->failed() : !own_failure);
      if (!command->succeeded() && runs[name] == 0) continue;
      for (const int other : dependencies) {
        if (calls_[other].queue == queue) continue;
        ASSERT_TRUE(calls_[other].command->succeeded());
        ASSERT_TRUE(runs[name] == 0 || position[other] <= position[name]);
      }
    }
  }

  // Has a client send what it can. Returns how many commands that was.
  size_t Send(int queue) {
    Client& client = clients_[queue];
    while (const CommandPtr* next = client.queue.NextToNumber()) {
      if ((*next)->request.streamed_copy || !Resolve(client, *next)) break;
      client.queue.Number();
    }
    const std::optional<Batch> batch = client.queue.TakeBatch();
    if (!batch) return 0;
    grpc::ByteBuffer wire = EncodeBatch(*batch);
    EXPECT_THAT(Decode(wire, client.stream->requests.emplace_back()), IsOk());
    return batch->commands.size();
  }

 private:
  // This does what a QueueDriver does, one step at a time.
  struct Client {
    explicit Client(uint64_t id) : queue(id) {}
    ReliableQueue queue;
    WaitResolver resolver;
    std::shared_ptr<ModelStream> stream = std::make_shared<ModelStream>();
    CommandPtr blocked_on;
    size_t next_to_end = 0;
  };

  bool OneIn(int odds) { return random_() % odds == 0; }

  void Program() {
    const int queue = OneIn(2);
    Client& client = clients_[queue];
    if (client.blocked_on && !client.blocked_on->done()) return;
    if (client.queue.failure() && OneIn(2)) {
      client.queue.failure()->reported = true;
      client.queue.ClearFailure();
    }
    const Call::Kind kind = OneIn(8)   ? Call::kCopy
                            : OneIn(8) ? Call::kFinish
                                       : Call::kFill;
    std::vector<int> dependencies(OneIn(3) ? 1 + random_() % 3 : 0);
    for (int& each : dependencies)
      each = static_cast<int>(calls_.size() - 1 - random_() % 4);
    const bool fails = OneIn(12);
    const bool blocking = OneIn(4);
    Add(queue, kind, fails, blocking, dependencies);
  }

  void Step(bool with_faults) {
    const int queue = OneIn(2);
    Client& client = clients_[queue];
    ModelStream& stream = *client.stream;
    if (with_faults && client.queue.needs_stream() && OneIn(6))
      Cut(client);
    else if (!late_.empty() && OneIn(6))
      DeliverLate();
    else if (!stream.requests.empty() && OneIn(2)) {
      const bool full = with_faults && OneIn(6);
      faults_.refused += full;
      daemon_.Receive(client.stream,
                      full ? static_cast<int>(random_() % 3) : INT32_MAX);
    } else if (!stream.results.empty() && OneIn(2)) {
      EXPECT_THAT(client.queue.OnResult(stream.results.front()), IsOk());
      stream.results.pop_front();
    } else if (stream.status && stream.results.empty()) {
      EXPECT_TRUE(absl::IsAborted(*stream.status) ||
                  absl::IsResourceExhausted(*stream.status))
          << *stream.status;
      client.queue.OnStreamEnd(*stream.status);
      client.stream = std::make_shared<ModelStream>();
    } else if (Send(queue) == 0 && !client.queue.needs_stream()) {
      AttendHead(client, with_faults);
    }
    daemon_.Step(1 + OneIn(2));
    Complete(client);
  }

  // The connection breaks. Results are lost, and requests are lost or arrive
  // later.
  void Cut(Client& client) {
    const auto broken =
        std::exchange(client.stream, std::make_shared<ModelStream>());
    faults_.repeated += client.queue.awaits_results();
    client.queue.OnStreamEnd(absl::UnavailableError("it broke"));
    const size_t survivors = random_() % (broken->requests.size() + 1);
    faults_.lost +=
        broken->results.size() + broken->requests.size() - survivors;
    broken->requests.resize(survivors);
    for (size_t i = 0; i < survivors; ++i) {
      late_.emplace_back(
          [this, broken] { daemon_.Receive(broken, INT32_MAX); });
    }
  }

  void DeliverLate() {
    std::swap(late_[random_() % late_.size()], late_.back());
    late_.back()();
    late_.pop_back();
    ++faults_.late;
  }

  bool Resolve(Client& client, const CommandPtr& command) {
    return client.resolver.Resolve(command, [&](const Command& other) {
      using enum WaitResolver::Relation;
      return other.driver == command->driver ? kSameQueue : kSameSession;
    });
  }

  void AttendHead(Client& client, bool with_faults) {
    const CommandPtr command = client.queue.HeadIfIdle();
    if (!command) return;
    if (!Resolve(client, command)) {
      const Waits& waits = command->waits;
      if (waits.barriers.empty() && waits.dependencies.front()->failed()) {
        client.queue.EndHead(absl::AbortedError(""), waits.dependencies);
      }
      return;
    }
    if (!command->request.streamed_copy) return;
    const size_t name = names_[command.get()];
    Call& call = calls_[name];
    if (call.copied) return client.queue.EndHead(absl::OkStatus());
    client.queue.Number();
    if (client.queue.needs_stream()) return;
    const auto copy = [this, order = client.queue.OrderForCopy(), name,
                       fails = call.fails, whole = !with_faults || OneIn(2)] {
      return std::pair(daemon_.Copy(order, name, fails, whole), whole);
    };
    absl::Status status = absl::UnavailableError("it broke");
    if (with_faults && OneIn(3)) {
      late_.emplace_back(copy);
    } else if (const auto [result, whole] = copy();
               whole && !(with_faults && OneIn(3))) {
      EXPECT_TRUE(result.ok() || absl::IsInvalidArgument(result)) << result;
      status = result;
    } else {
      ++faults_.lost;
    }
    call.copied = status.ok();
    client.queue.OnCopyCallEnd(status, /*is_download=*/OneIn(2));
  }

  void Complete(Client& client) {
    for (const CommandPtr& command : std::exchange(client.queue.ended(), {})) {
      EXPECT_GE(names_[command.get()], client.next_to_end)
          << "it ended out of order";
      client.next_to_end = names_[command.get()] + 1;
      client.resolver.Complete(*command);
    }
    if (client.queue.empty() && !client.resolver.has_dependents())
      client.queue.AcknowledgeFailure();
  }

  std::mt19937_64 random_;
  Faults& faults_;
  ModelDaemon daemon_;
  std::array<Client, 2> clients_ = {Client(1), Client(2)};
  std::vector<Call> calls_;
  std::map<const Command*, size_t> names_;
  std::vector<std::function<void()>> late_;
};

TEST(QueueSimulation, EachCommandRunsOnceAndInOrderWhateverTheNetworkDoes) {
  Simulation::Faults faults;
  for (uint64_t seed = 1; faults.total() < 120000; ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    Simulation simulation(seed, faults);
    simulation.Run(/*steps=*/400);
    if (!HasFailure()) simulation.Check();
    if (HasFailure()) return;
  }
  for (const int count :
       {faults.lost, faults.late, faults.repeated, faults.refused}) {
    EXPECT_GT(count, 5000);
  }
}

TEST(QueueSimulation, QueuesThatWaitForEachOtherSendAllBeforeAnyAnswer) {
  Simulation::Faults faults;
  Simulation simulation(1, faults);
  for (int i = 0; i < 100; ++i) {
    simulation.Add(i % 2, Simulation::Call::kFill, /*fails=*/false,
                   /*blocking=*/false, /*dependencies=*/{i - 1});
    ASSERT_EQ(simulation.Send(i % 2), 1);
  }
  simulation.Run(/*steps=*/0);
  simulation.Check();
}

TEST(ReliableQueue, ARefusedBlockingCallFailsOnlyIfItCannotHaveRun) {
  const absl::Status refusal = WithCommandsTaken(Exhausted("no room"), 0);
  for (const bool sent_before : {false, true}) {
    ReliableQueue queue(1);
    const CommandPtr command =
        Command::Make("", v1::Command::kMemset, v1::MemsetRequest());
    command->request.blocking = true;
    queue.Append(command);
    queue.Number();
    if (sent_before) {
      ASSERT_TRUE(queue.TakeBatch());
      queue.OnStreamEnd(absl::UnavailableError("it broke"));
    }
    ASSERT_TRUE(queue.TakeBatch());
    queue.OnStreamEnd(refusal);
    EXPECT_EQ(queue.ended().size(), sent_before ? 0 : 1);
    EXPECT_EQ(queue.TakeBatch().has_value(), sent_before);
  }
}

}  // namespace
}  // namespace polaris::internal
