#ifndef CLIENT_COMPAT_PIPELINED_CALLS_H_
#define CLIENT_COMPAT_PIPELINED_CALLS_H_

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "base/mutex.h"
#include "polaris/client.h"

namespace polaris::compat {

// Work for a queue. It passes `mode` and `event` on to its last command.
using Work = absl::FunctionRef<void(Queue&, int mode, polaris_event_t** event)>;

// POLARIS_PIPELINE=1: queues the calls of polaris.h that return no data, and
// keeps their results what they would be if each had waited. Thread-safe.
// Failures throw polaris::Error.
//
// Each thread has a queue for each device, so its calls stay in order, and
// threads still run side by side. A call also waits for those of other queues
// that wrote its blocks, or read the blocks that it writes.
//
// This class keeps the account of who has been told of a failure. Say that
// thread A's queued write of a block fails. A's queue skips calls until A has
// been told, and is then replaced. If thread B reads that block first, B is
// told, and that one write is excused: it fails no more readers. A's other
// skipped calls still do. Once none of A's calls can fail anyone, its queue is
// dropped, even if A was never told.
class PipelinedCalls {
 public:
  // Past this many busy queues, calls wait as usual.
  static constexpr size_t kMostQueues = 64;

  // Never used twice, unlike a context's address.
  using ContextId = uint64_t;

  struct Use {
    // The block's first address.
    uintptr_t block;
    bool written;
  };

  // With `defer`, the work may only be queued.
  void Run(const Device& device, ContextId context, std::span<const Use> uses,
           bool defer, Work work);

  // Frees a block once the queued calls that use it have ended.
  void Free(ContextId context, Buffer buffer);
  // For a block that is being freed.
  void Forget(uintptr_t block);

  // Both wait for the context's calls, and throw the first failure whose own
  // thread has not been told. The caller of Close() cannot pass that on, so it
  // excuses no call.
  void Synchronize(ContextId context) { Finish(context, /*closing=*/false); }
  void Close(ContextId context) { Finish(context, /*closing=*/true); }

  // Lets go of the idle queues, and so of their sessions. Waits for no call.
  void DropIdle();
  // Gives up the sessions with this server, and their queued calls.
  void Abandon(std::string_view server);

 private:
  using QueueId = uint64_t;

  // A call that was queued.
  struct Call {
    ~Call() { polaris_event_destroy(event); }
    bool succeeded() const {
      return polaris_event_state(event) == POLARIS_EVENT_SUCCEEDED;
    }
    bool failed() const {
      return polaris_event_state(event) == POLARIS_EVENT_FAILED;
    }

    polaris_event_t* event = nullptr;
    QueueId queue = 0;
    ContextId context = 0;
    // It failed, and a caller that depended on it has been told so.
    bool excused = false;
  };
  using Calls = std::vector<std::shared_ptr<Call>>;

  struct ThreadQueue {
    QueueId id;
    uint64_t thread;
    Device device;
    Queue queue;
    // From the oldest call that is not known to have succeeded, each with the
    // calls of other queues that it waits for. After a failure, no more are
    // added.
    std::deque<std::pair<std::shared_ptr<Call>, Calls>> unconfirmed = {};
    // Each context's last call, until the context has been told of its failure.
    std::map<ContextId, std::shared_ptr<Call>> last_calls = {};
    // Another thread has been told of its failure.
    bool reported_elsewhere = false;
  };
  // A thread holds one of these while it uses the queue.
  using QueuePtr = std::shared_ptr<ThreadQueue>;

  // Null if all are busy.
  QueuePtr TakeQueue(const Device& device);
  // For a call that has thrown. If a queued call's failure is the cause, this
  // throws that, and records who has been told.
  void ThrowQueuedFailure(const QueuePtr& own, const Calls& dependencies);
  void Finish(ContextId context, bool closing);

  // Drops the calls that have succeeded. Returns whether the queue has failed.
  static bool HasFailed(ThreadQueue& queue);
  // Whether it succeeded, or its own thread has been told that it did not.
  bool IsSettled(const Call& call) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Notes that the failure of `call`, and those that caused it, have been
  // reported.
  void NoteReported(const Call& call) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Whether no thread uses it, and it has failed in a way that concerns nobody.
  bool IsSpent(const QueuePtr& queue) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Whether no thread uses it, and nothing would be lost with it.
  bool CanDrop(const QueuePtr& queue) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Mutex mutex_;
  QueueId last_queue_ ABSL_GUARDED_BY(mutex_) = 0;
  std::map<QueueId, QueuePtr> queues_ ABSL_GUARDED_BY(mutex_);
  // For each block, each queue's last write (true), and its last read since
  // (false).
  absl::flat_hash_map<uintptr_t,
                      std::vector<std::pair<std::shared_ptr<Call>, bool>>>
      uses_ ABSL_GUARDED_BY(mutex_);
  // Held while a free is queued, so that `last_frees_` has the last. It is
  // never held together with `mutex_`.
  Mutex free_mutex_;
  std::map<ContextId, Event> last_frees_ ABSL_GUARDED_BY(free_mutex_);
};

}  // namespace polaris::compat

#endif  // CLIENT_COMPAT_PIPELINED_CALLS_H_
