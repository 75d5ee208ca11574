#ifndef SERVER_SESSION_SEQUENCER_H_
#define SERVER_SESSION_SEQUENCER_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "absl/functional/any_invocable.h"
#include "server/session/caller.h"
#include "server/session/meter.h"
#include "server/session/workers.h"

namespace polaris::server {

// The queues of one session. It keeps the promises of the Order message in
// accelerator.proto: order, waits, results kept until acknowledged, and no
// command run twice. Thread-safe. Work in flight keeps it alive.
class Sequencer : public std::enable_shared_from_this<Sequencer> {
 public:
  // As Executor::Start().
  using Starter =
      std::function<void(std::shared_ptr<const v1::Command>, Caller&,
                         absl::AnyInvocable<void(v1::Result)>)>;

  Sequencer(
      Starter start, std::shared_ptr<Budget> queued_bytes, Workers& workers,
      std::shared_ptr<SessionMeter> meter = std::make_shared<SessionMeter>());

  // Results of commands that come from now on have a Timing.
  void RecordTiming();

  // Puts a command that has an order in its queue. Returns whether that makes
  // `caller` due one more result. Nothing runs or is sent before Advance().
  absl::StatusOr<bool> Admit(std::shared_ptr<const v1::Command> command,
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
  struct Entry {
    State state = State::kWaiting;
    std::shared_ptr<const v1::Command> command;
    // Null while a streamed copy waits to be sent again.
    std::shared_ptr<Caller> caller;
    bool streams_data = false;
    Budget::Charge charge;
    // Commands of other queues that it still waits for.
    int awaited = 0;
    // Set if one of those failed.
    absl::Status obstacle;
    // A streamed download has one once it was sent whole, even if it then
    // starts over.
    std::shared_ptr<const Outcome> outcome;
    // Set if its result is to have a Timing.
    std::optional<Instant> arrived;
    Instant started;
  };
  // By sequence.
  using Entries = std::map<uint64_t, Entry>;
  struct Queue;
  struct Dependent {
    Queue* queue;
    uint64_t sequence;
  };
  struct Queue {
    uint64_t id = 0;
    // All are above `acknowledged`.
    Entries entries;
    // The first that has not ended.
    Entries::iterator next = entries.end();
    uint64_t ended = 0;
    uint64_t acknowledged = 0;
    uint64_t newest_stream = 0;
    // The first since the last wait.
    absl::Status failure;
    // By the sequence that they wait for.
    std::multimap<uint64_t, Dependent> dependents;
    bool in_ready = false;

    // As entries.lower_bound().
    Entries::iterator PlaceOf(uint64_t sequence);
    // The command whose turn it is, if it has arrived.
    Entry* Head();
  };
  using Lock = std::unique_lock<std::mutex>;

  // All of these but Drain() and Finished() need the lock.
  absl::StatusOr<Queue*> FindQueue(uint64_t id);
  absl::StatusOr<Queue*> Enter(uint64_t id, uint64_t acknowledged,
                               const Caller& caller);
  absl::Status CheckWaits(const v1::Order& order);
  void Await(const v1::CommandId& other, Queue& queue, uint64_t sequence,
             Entry& entry);
  absl::StatusOr<bool> Readmit(Queue& queue, Entry& entry,
                               const std::shared_ptr<Caller>& caller);
  void MarkReady(Queue& queue);
  void StartHead(Queue& queue, Instant now, Lock& lock);
  void Report(Queue& queue, Entry& head, v1::Result result);
  void End(Queue& queue, Entry& head);
  void Post(const std::shared_ptr<Caller>& caller,
            std::shared_ptr<const Outcome> outcome);
  // For the thread that has set `draining_`.
  void Drain(Lock lock);
  void Finished(Queue& queue, uint64_t sequence, const Caller* attempt,
                v1::Result result);

  const Starter start_;
  const std::shared_ptr<Budget> queued_bytes_;
  Workers& workers_;
  const std::shared_ptr<SessionMeter> meter_;

  std::mutex mutex_;
  absl::Status closed_;
  absl::node_hash_map<uint64_t, Queue> queues_;
  // Queues whose head may be able to start.
  std::deque<Queue*> ready_;
  bool draining_ = false;
  bool timing_ = false;
  std::vector<std::shared_ptr<Caller>> to_flush_;
  std::vector<std::shared_ptr<Caller>> replaced_;
};

}  // namespace polaris::server

#endif  // SERVER_SESSION_SEQUENCER_H_
