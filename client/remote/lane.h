#ifndef CLIENT_REMOTE_LANE_H_
#define CLIENT_REMOTE_LANE_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "client/remote/connection.h"
#include "client/remote/task.h"
#include "client/remote/trace.h"

namespace polaris::internal {

// A queue of the daemon, with the Submit stream that feeds it. For one thread
// at a time.
//
// A command is sent again, under the same order, until it is answered or the
// session is lost. And since what was sent on a broken connection may still
// arrive at any time, a place that it named never goes to another command.
class Lane {
 public:
  Lane(Connection& connection, uint64_t queue)
      : connection_(connection),
        link_(connection.link()),
        queue_(queue),
        track_(link_.timeline(), queue) {}

  Connection& connection() const { return connection_; }
  Track& track() { return track_; }

  // Many commands in flight
  // -----------------------

  // Refuses a task that no message could carry. Any thread may call this.
  absl::Status CheckSize(const Task& task) const;
  // Gives a task with a request the next place. After a failure, the daemon
  // skips the tasks that were pushed before it was known, and runs later ones.
  void Push(const TaskPtr& task);
  // Sends what it can, and takes in what has arrived. With Pace::kNow, it never
  // waits. Otherwise it waits for one thing to happen, which may be the mending
  // of a connection, or Interrupt().
  void Step(Pace pace);
  // Any thread may call this.
  void Interrupt();
  // The tasks that have their status, in order. The caller empties it.
  std::vector<TaskPtr>& ended() { return ended_; }
  // Whether Step() has anything to wait for.
  bool busy() const { return !tasks_.empty() || writing_ || OwesAnswer(); }
  // Whether only a Step() that may wait can get further.
  bool stuck() const { return !tasks_.empty() && (!stream_ || closed_); }
  // A failure is not acknowledged before this or the next Push(), since the
  // daemon would then run a late command that waits for the failed one.
  void AcknowledgeFailure();

  // One batch at a time, while no task is in flight
  // -----------------------------------------------

  // Adds a command to the batch, and returns its request for the caller to fill
  // in, as in Add(&v1::Command::mutable_free).
  template <typename Request>
  Request& Add(Request* (v1::Command::*place)()) {
    return *(batch_.add_commands()->*place)();
  }

  // Sends the batch and waits for all of it. Returns its first failure, or else
  // the last command's result, which is valid until the next Run().
  absl::StatusOr<const v1::Result*> Run();

  // Drops a batch that was not sent.
  void Discard() { batch_.clear_commands(); }

  // Gives the next place to a copy that travels on a stream of its own. One of
  // the following four functions must then settle it.
  absl::Status BeginCopy(v1::Order& order);
  // Its first call succeeded. A download must be acknowledged.
  void EndCopy(bool acknowledge);
  // Asks the daemon, after a call that failed. Returns the copy's result, or
  // nothing if it has not ended, and so is not settled.
  absl::StatusOr<std::optional<absl::Status>> AskAboutCopy();
  // The daemon turned its only call away.
  absl::Status SkipCopy();
  // Leaves a download unfinished for good, by moving to a new queue. Returns
  // false, and settles nothing, if there is none to spare.
  bool AbandonCopy();

 private:
  bool OwesAnswer() const;
  void Advance(Pace pace);
  // Returns whether `stream_` was already on the right connection.
  bool Attach(Pace pace);
  void Replace(std::unique_ptr<Stream> stream);
  // How many more tasks the next message takes.
  size_t CountSendable();
  void Send();
  void Take(Stream::Event event);
  void TakeResult(v1::Result& result);
  void Recover();
  // Ends all tasks, and gives their places back.
  void Drop(const absl::Status& why);

  Connection& connection_;
  Link& link_;
  uint64_t queue_;
  // The last command whose result has arrived.
  uint64_t answered_ = 0;
  // The last that the daemon may be told so of.
  uint64_t acknowledged_ = 0;
  // About what the daemon keeps of results until it is told.
  uint64_t unacknowledged_bytes_ = 0;
  // The daemon skips commands until a wait clears the failure.
  bool failed_ = false;
  // The wait that does so, which reports the failure once more.
  TaskPtr clearing_wait_;

  // Those after `answered_`. The first `sent_` went on `stream_`.
  std::deque<TaskPtr> tasks_;
  size_t sent_ = 0;
  uint64_t bytes_in_flight_ = 0;
  // When a message left with nothing before it, until an answer comes.
  std::optional<Instant> asked_at_;
  std::vector<TaskPtr> ended_;
  // Whether one of them may have reached the daemon, or may yet, with no word.
  bool in_doubt_ = false;
  // Whether they ask about a copy.
  bool asking_ = false;
  // Why they were last dropped.
  absl::Status dropped_;
  Retries retries_{link_};

  // Which connection the stream should be on, and is.
  bool wants_bulk_ = false;
  bool on_bulk_ = false;
  std::shared_ptr<Channel> channel_;
  // It must outlive a read of the stream.
  grpc::ByteBuffer reply_;
  // Held to change `stream_`, and by Interrupt().
  std::mutex stream_mutex_;
  std::unique_ptr<Stream> stream_;
  bool writing_ = false;
  bool reading_ = false;
  // A result has come on it.
  bool proven_ = false;
  // An operation has failed, so the stream takes no more.
  bool closed_ = false;

  v1::SubmitRequest batch_;
  v1::SubmitResponse response_;
  Track track_;
};

// Runs `work`. An exception from it, such as std::bad_alloc, would leave
// unknown how far a queue has got, so it takes the session with it.
template <typename Work>
absl::Status WithoutUnwinding(Link& link, Work work) {
  try {
    return work();
  } catch (const std::exception& error) {
    return link.Lose(error.what());
  }
}

}  // namespace polaris::internal

#endif  // CLIENT_REMOTE_LANE_H_
