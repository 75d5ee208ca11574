#ifndef CLIENT_QUEUE_RELIABLE_QUEUE_H_
#define CLIENT_QUEUE_RELIABLE_QUEUE_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "client/queue/batch.h"
#include "client/queue/command.h"

namespace polaris::internal {

// The client's half of one of the daemon's queues. While the session lives, it
// sees to it that commands run in order and exactly once, however messages are
// lost, delayed or repeated. It has no thread, clock or I/O: its driver asks it
// what to send, and tells it what arrived. Not thread-safe.
//
// A command goes through three stages:
//
//   waiting    Append() has taken it, but it has no sequence number yet.
//   in flight  It has a number, and each new stream sends it again under
//              that number until its result arrives. The daemon runs a
//              number once, and keeps the result until we acknowledge it.
//   ended      It has its outcome, and is in ended().
//
// When a command fails, the queue keeps that one failure, and skips all later
// commands until ClearFailure().
class ReliableQueue {
 public:
  explicit ReliableQueue(uint64_t id) : id_(id) {}

  // Commands
  // --------

  void Append(CommandPtr command);

  // The first waiting command, if the queue could give it a number now. The
  // pointer lasts until the queue changes.
  const CommandPtr* NextToNumber() const;
  // Puts that command in flight. A streamed copy stays waiting, since each of
  // its calls takes a number of its own.
  void Number();

  // The first waiting command if nothing is in flight, and otherwise null.
  CommandPtr HeadIfIdle() const;
  // Ends that command without sending anything.
  void EndHead(const absl::Status& status,
               std::vector<CommandPtr> dependencies = {});

  // The commands that have ended, in order. The caller empties it.
  std::vector<CommandPtr>& ended() { return ended_; }
  // The newest command that `matches` among those that have not ended, or null.
  CommandPtr FindLast(absl::FunctionRef<bool(const Command&)> matches) const;
  bool empty() const { return waiting_.empty() && in_flight_.empty(); }
  // The first that is in flight, or null.
  CommandPtr oldest_in_flight() const {
    return in_flight_.empty() ? nullptr : in_flight_.front().command;
  }
  uint64_t data_bytes_in_flight() const { return data_bytes_in_flight_; }

  // Failures
  // --------

  // Null unless new commands are skipped.
  const std::shared_ptr<const Failure>& failure() const { return failure_; }
  void ClearFailure() { failure_ = nullptr; }

  // Lets the daemon forget a failed command. The daemon must remember it until
  // the commands of other queues that depend on it have arrived, or it would
  // run them. Number() does this too.
  void AcknowledgeFailure() { acknowledged_ = answered_; }

  // Ends all commands with `why`.
  void OnSessionLost(const absl::Status& why);

  // The Submit stream
  // -----------------

  // Whether there is anything to send on the stream or to read from it.
  bool needs_stream() const {
    return !in_flight_.empty() || OwesAcknowledgement();
  }
  bool awaits_results() const { return sent_ > 0; }

  // What to send next, which then counts as sent. Nothing if all has been.
  std::optional<Batch> TakeBatch();

  // Fails if the daemon has broken the protocol.
  absl::Status OnResult(v1::Result& result);

  // The stream has ended with `status`, and all that is in flight must be sent
  // again. The exception is a blocking call that the daemon has refused, and
  // cannot have seen on any earlier stream: it fails with that refusal.
  void OnStreamEnd(const absl::Status& status);

  // Streamed copies
  // ---------------

  // The order for the next call of the HeadIfIdle() command, a streamed copy.
  v1::Order OrderForCopy() const;

  // That call has ended with `status`. The copy stays waiting, unless it has
  // failed. If the call's fate is unknown, a CancelRequest is put in flight: a
  // late chunk could otherwise undo later work.
  void OnCopyCallEnd(const absl::Status& status, bool is_download);
  static bool IsFateUnknown(const absl::Status& status);

 private:
  struct InFlight {
    // The queue makes two commands itself: a WaitRequest, which stops the
    // daemon's skipping after a failure, and a CancelRequest for a copy's
    // broken call.
    enum class Role { kUser, kClearsFailure, kCancelsCopy };
    CommandPtr command;
    Role role;
  };

  bool OwesAcknowledgement() const;
  void PutInFlight(CommandPtr command, InFlight::Role role);
  InFlight TakeOldest();
  // Gives `command` this failure, unless it is being skipped for an earlier
  // one.
  void Fail(Command& command, const absl::Status& status,
            std::vector<CommandPtr> dependencies);
  // Skipped commands end without being sent, but only after those before them.
  void EndSkipped();

  const uint64_t id_;
  std::deque<CommandPtr> waiting_;
  // Their numbers follow `answered_`. The first `sent_` are on the current
  // stream.
  std::deque<InFlight> in_flight_;
  std::vector<CommandPtr> ended_;
  std::shared_ptr<const Failure> failure_;

  // The last number whose result has arrived.
  uint64_t answered_ = 0;
  // The last number whose result the daemon may forget.
  uint64_t acknowledged_ = 0;
  // The last number that may have reached the daemon on an earlier stream.
  uint64_t maybe_taken_ = 0;
  // The daemon has seen a failure, and skips commands until a WaitRequest.
  bool daemon_is_skipping_ = false;

  size_t sent_ = 0;
  uint64_t answered_on_stream_ = 0;
  uint64_t data_bytes_in_flight_ = 0;
  // About what the daemon keeps of results because it has not been told.
  uint64_t unacknowledged_bytes_ = 0;
};

}  // namespace polaris::internal

#endif  // CLIENT_QUEUE_RELIABLE_QUEUE_H_
