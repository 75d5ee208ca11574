#ifndef CLIENT_QUEUE_DRIVER_H_
#define CLIENT_QUEUE_DRIVER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <thread>

#include "base/mutex.h"
#include "client/queue/context.h"
#include "client/queue/flush_policy.h"
#include "client/queue/reliable_queue.h"
#include "client/queue/submit_stream.h"
#include "client/queue/wait_resolver.h"

namespace polaris::internal {

// Connects a ReliableQueue to the network. Every command of the library is sent
// through one. Thread-safe.
//
// The work is done in turns, by one thread at a time. A turn sends what it can,
// and takes in what has arrived. A thread that waits for a command takes turns
// itself, and so does one that queues a command when a batch is due, since
// handing over to another thread would cost half a round trip. Only when nobody
// has for a moment does the driver's own thread step in.
//
// When the stream's connection breaks, the next turn waits for the Carrier to
// make a new one, opens a new stream, and sends all that is in flight again.
// Callers notice only the delay. If the session is lost instead, all commands
// fail.
class QueueDriver : public std::enable_shared_from_this<QueueDriver> {
 public:
  // The context must last until Disconnect().
  QueueDriver(QueueContext& context, uint64_t id)
      : context_(context), queue_(id), trace_(context.trace, id) {}

  // Queues a command. It waits only while too much is queued. If it fails,
  // nothing was queued. The first call starts the driver's thread. With
  // `caller_waits`, nothing is sent and no thread is woken, so AwaitBriefly()
  // must follow.
  absl::Status Enqueue(const CommandPtr& command, bool caller_waits = false);
  // Queues commands, and returns WaitClearingFailure() of the last. If the
  // first's `driver` is null afterwards, nothing was queued.
  absl::Status Run(std::span<const CommandPtr> commands);

  // These take a command of any driver.
  //
  // Returns when the command is done.
  static void Await(Command& command);
  // Returns whether it is done within `limit`. Even with no time, it sends the
  // command if that was held for a batch, and looks at what has arrived.
  static bool AwaitFor(Command& command, Span limit);
  // Returns whether it is done within one or two kBriefWait. It may return at
  // once, as for a streamed copy.
  static bool AwaitBriefly(Command& command);
  // Waits, and returns its failure for the program to see.
  static absl::Status WaitKeepingFailure(Command& command);
  // As WaitKeepingFailure(), and its queue then stops skipping commands for
  // that failure.
  static absl::Status WaitClearingFailure(Command& command);

  // The newest command that `matches` among those that are not done, or null.
  CommandPtr FindLast(absl::FunctionRef<bool(const Command&)> matches);
  // The queue's failure, unless the program has been told of it.
  absl::Status TakeUnreportedFailure();

  // Waits for all commands, drops a failure, and stops the thread. The driver
  // can then be used again.
  void Drain();
  // After Drain(): releases the stream. Commands may keep the rest for long.
  void Disconnect() { stream_.Reset(); }

 private:
  absl::Status CheckSize(const Command& command) const;
  void Append(const CommandPtr& command) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool HasRoomFor(uint64_t bytes) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool HasWork() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Whether the next step may take long, so that only a turn that waits takes
  // it.
  bool NeedsWaitingTurn() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // All of these may release the lock for a while.
  void TakeOrAwaitTurn() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void AwaitLocked(const Command& command)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void TakeBriefTurns(const Command& command)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void EndWait() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Has what is held sent now, by this thread or by the one that is taking a
  // turn.
  void Flush() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void TakeTurn(WaitMode mode) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // The steps of a turn. Each fails only if the session is lost.
  absl::Status Exchange(WaitMode mode) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status RecoverStream() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status AttendHead(const CommandPtr& command)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status ContinueCopy(const CommandPtr& command)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  bool Resolve(const CommandPtr& command) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void NumberCommands() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::optional<grpc::ByteBuffer> NextMessage()
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status TakeResults(v1::SubmitResponse& response)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void CompleteEnded() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void RunThread();

  QueueContext& context_;

  Mutex mutex_;
  ReliableQueue queue_ ABSL_GUARDED_BY(mutex_);
  WaitResolver resolver_ ABSL_GUARDED_BY(mutex_);
  FlushPolicy policy_ ABSL_GUARDED_BY(mutex_);
  // This queue's part of QueueContext::queued_bytes.
  uint64_t queued_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  // The route that the stream should be on.
  Route route_ ABSL_GUARDED_BY(mutex_) = Route::kCommands;

  bool in_turn_ ABSL_GUARDED_BY(mutex_) = false;
  CondVar turn_ended_;
  // Whether commands were queued during the present turn, and whether the
  // thread that takes it has been interrupted for them.
  enum class NewCommands { kNone, kUnannounced, kAnnounced };
  NewCommands new_commands_ ABSL_GUARDED_BY(mutex_) = NewCommands::kNone;
  // Threads that wait for a command, and so take turns.
  int waiters_ ABSL_GUARDED_BY(mutex_) = 0;

  std::thread thread_ ABSL_GUARDED_BY(mutex_);
  CondVar thread_needed_;
  bool thread_is_parked_ ABSL_GUARDED_BY(mutex_) = false;
  bool thread_must_stop_ ABSL_GUARDED_BY(mutex_) = false;

  // These belong to the thread that is taking a turn, or else to the lock's
  // holder.
  SubmitStream stream_{context_.carrier};
  Backoff backoff_{context_.carrier};
  QueueTrace trace_;
  // When a message left with nothing in flight before it, until an answer
  // comes.
  std::optional<Instant> asked_at_;
};

}  // namespace polaris::internal

#endif  // CLIENT_QUEUE_DRIVER_H_
