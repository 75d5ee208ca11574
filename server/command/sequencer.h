#ifndef SERVER_COMMAND_SEQUENCER_H_
#define SERVER_COMMAND_SEQUENCER_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "absl/functional/any_invocable.h"
#include "base/mutex.h"
#include "server/command/caller.h"
#include "server/command/command.h"
#include "server/memory/worker_threads.h"

namespace polaris::server {

// The queues of one session. It keeps the promises of the Order message in
// accelerator.proto: order, waits, results kept until acknowledged, and no
// command run twice. Thread-safe. Work in flight keeps it alive.
class Sequencer : public std::enable_shared_from_this<Sequencer> {
  struct Queue;

 public:
  // The launches that wait right behind a running one, with the same plan and
  // nothing else to wait for. They may run without a turn of their own.
  class Successors {
   public:
    struct Success {
      v1::Result result;
      Instant ended;
    };

    // The first of them, in order.
    std::vector<std::shared_ptr<const v1::Command>> Peek(size_t most) const;
    // The running launch and the next ones have succeeded. The one after those
    // now runs, and its result is the one that the starter still owes.
    void Skip(std::vector<Success> successes) const;

   private:
    friend class Sequencer;
    Successors(std::shared_ptr<Sequencer> sequencer, Queue& queue,
               uint64_t turn)
        : sequencer_(std::move(sequencer)), queue_(&queue), turn_(turn) {}

    std::shared_ptr<Sequencer> sequencer_;
    Queue* queue_;
    uint64_t turn_;
  };

  // Starts a command, with the contract of Executor::Start().
  using Starter = std::function<void(const Command&, Caller&,
                                     absl::AnyInvocable<void(v1::Result)>,
                                     std::optional<Successors>)>;

  Sequencer(Starter start, std::shared_ptr<Budget> queued_bytes,
            WorkerThreads& workers, std::shared_ptr<SessionMeter> meter);

  // Results of commands that come from now on have a Timing.
  void RecordTiming();

  // Puts a command that has an order in its queue. Returns whether `caller` is
  // now owed one more result. Nothing runs or is sent before Advance().
  absl::StatusOr<bool> Admit(Command command,
                             const std::shared_ptr<Caller>& caller);
  absl::Status Acknowledge(const v1::CommandId& last, const Caller& caller);

  // Starts every command whose turn has come, and sends the results there are.
  void Advance();

  // Forgets all commands and results, and refuses new ones with `why`.
  void Close(const absl::Status& why);

 private:
  enum class State {
    kWaiting,
    kRunning,
    // A streamed download that was sent, but not yet acknowledged.
    kHolding,
    kEnded,
  };
  struct Dependent {
    Queue* queue;
    uint64_t sequence;
  };
  // Other queues' commands, by the sequence that they wait for.
  using Dependents = std::multimap<uint64_t, Dependent>;

  struct QueuedCommand {
    State state = State::kWaiting;
    // Its message is released when it ends.
    Command command;
    // Who gets the result. Null while a streamed copy waits to be sent again.
    std::shared_ptr<Caller> caller;
    // Set by a CancelRequest. The command never starts after that.
    bool cancelled = false;
    Budget::Charge charge;
    // Its places among other queues' dependents, for as long as it waits for
    // them.
    std::vector<std::pair<Queue*, Dependents::iterator>> awaited;
    // Set if a command that it waited for has failed.
    absl::Status dependency_failure;
    // Set when the result is known. A streamed download keeps it once all bytes
    // were sent, even if the download then starts over.
    std::shared_ptr<const Outcome> outcome;
    // Set if its result is to have a Timing.
    std::optional<Instant> arrived;
    Instant started;
  };
  // By sequence.
  using Commands = std::map<uint64_t, QueuedCommand>;
  struct Queue {
    uint64_t id = 0;
    // Commands are erased when they are acknowledged.
    Commands commands;
    // The first command that has not ended.
    Commands::iterator next = commands.end();
    // The sequences up to which commands have ended, and been acknowledged.
    uint64_t ended = 0;
    uint64_t acknowledged = 0;
    uint64_t newest_stream = 0;
    // The sequence of the command that was started last, or 0 once its result,
    // or that of the last successor that ran with it, is in.
    uint64_t turn = 0;
    // The first failure since the last wait. Commands are skipped while it is
    // set.
    absl::Status failure;
    Dependents dependents;
    bool in_ready = false;

    // As commands.lower_bound().
    Commands::iterator PlaceOf(uint64_t sequence);
    // The command whose turn it is, if it has arrived.
    QueuedCommand* Head();
    // Whether the command after `command` is one of its Successors.
    bool HasSuccessor(Commands::const_iterator command) const;
  };
  absl::StatusOr<Queue*> FindQueue(uint64_t id)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Applies an acknowledgement. Refuses a Submit stream that is older than the
  // newest that has used the queue, so that late messages of a broken stream
  // change nothing.
  absl::StatusOr<Queue*> Enter(uint64_t id, uint64_t acknowledged,
                               const Caller& caller)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status CheckWaits(const v1::Order& order)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void AddDependency(const v1::CommandId& other, Dependent dependent,
                     QueuedCommand& entry)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // As Admit(), for a resent command or a cancellation, whose sequence number
  // `entry` already has.
  absl::StatusOr<bool> Readmit(Queue& queue, QueuedCommand& entry,
                               const Command& repeat,
                               const std::shared_ptr<Caller>& caller)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void MarkReady(Queue& queue) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // These two release the lock while they start commands and send results.
  // Only the thread that has set `draining_` calls them.
  void Drain() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void StartHead(Queue& queue, Instant now)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Keeps the result of the queue's first command, and posts it to its caller.
  void Report(Queue& queue, QueuedCommand& head, v1::Result result,
              Instant ended) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Moves the queue past its first command.
  void End(Queue& queue, QueuedCommand& head)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Post(const std::shared_ptr<Caller>& caller,
            std::shared_ptr<const Outcome> outcome)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void OnFinished(Queue& queue, uint64_t turn, const Caller* attempt,
                  v1::Result result) ABSL_LOCKS_EXCLUDED(mutex_);

  const Starter start_;
  const std::shared_ptr<Budget> queued_bytes_;
  WorkerThreads& workers_;
  const std::shared_ptr<SessionMeter> meter_;

  Mutex mutex_;
  absl::Status closed_ ABSL_GUARDED_BY(mutex_);
  absl::node_hash_map<uint64_t, Queue> queues_ ABSL_GUARDED_BY(mutex_);
  // Queues whose head may be able to start.
  std::deque<Queue*> ready_ ABSL_GUARDED_BY(mutex_);
  bool draining_ ABSL_GUARDED_BY(mutex_) = false;
  bool timing_ ABSL_GUARDED_BY(mutex_) = false;
  // Callers that Drain() must flush, and that it must abort as superseded.
  std::vector<std::shared_ptr<Caller>> to_flush_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::shared_ptr<Caller>> replaced_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace polaris::server

#endif  // SERVER_COMMAND_SEQUENCER_H_
