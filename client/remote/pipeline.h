#ifndef CLIENT_REMOTE_PIPELINE_H_
#define CLIENT_REMOTE_PIPELINE_H_

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "client/remote/lane.h"
#include "client/remote/task.h"

namespace polaris::internal {

// The tasks of one Queue: when they leave, who drives the lane, and what a
// failure does to the rest. Thread-safe.
//
// One thread at a time drives the lane. A thread that waits for a task does so
// itself, and so does one that queues a task when a batch is due. Only when
// neither has for a moment does the pipeline's own thread step in, which starts
// with the first task that nobody waits for.
//
// A task only ever waits for tasks that were queued before it, so pipelines
// cannot deadlock.
class Pipeline : public std::enable_shared_from_this<Pipeline> {
 public:
  // The lane must last until Close() has returned.
  explicit Pipeline(Lane& lane) : lane_(lane), connection_(lane.connection()) {}

  // Waits only while too much is queued. If it fails, nothing was queued.
  absl::Status Enqueue(const TaskPtr& task);
  // Queues a task and waits for it. The caller keeps others from queueing.
  absl::Status Run(const TaskPtr& task);

  // These take a task of any pipeline.
  //
  // Waits for it to end.
  static void Await(Task& task);
  // Also returns its outcome, which counts as reporting a failure.
  static absl::Status Wait(Task& task);
  // As Wait(), but its pipeline goes on skipping, and has yet to report.
  static absl::Status Peek(Task& task);
  // Sets `excused` in a task that has failed, and in those that made it fail.
  static void Excuse(Task& task);
  // Whether it has ended within `limit`. Even with none, it looks at what has
  // arrived.
  static bool AwaitFor(Task& task, Span limit);
  // Runs `action` once it has ended, perhaps at once. That may be under a
  // pipeline's lock, so all that it may do is hand work to another thread.
  static void OnEnd(Task& task, std::function<void()> action);
  // Has it leave now, if it is held for a batch.
  static void Hurry(Task& task);

  // The last unfinished task that `matches`, or null.
  TaskPtr FindLast(absl::FunctionRef<bool(const Task&)> matches);
  // A failure that has not been reported, which this then is.
  absl::Status TakeFailure();
  // Whether it skips new tasks, for a failure that was reported elsewhere.
  bool HasKnownFailure();
  // Waits for all tasks, and lets go of the lane.
  void Close();

 private:
  using Lock = std::unique_lock<std::mutex>;

  // All of these need the lock.
  void Append(const TaskPtr& task);
  bool HasRoomFor(uint64_t cost) const;
  void AwaitLocked(const Task& task, Lock& lock);
  // Sends what is held, without waiting.
  void Flush(Lock& lock);
  // Takes one turn at the lane, which nobody may be driving.
  void Drive(Pace pace, Lock& lock);
  // Gives the lane all tasks that it can have now.
  void Admit();
  // Whether nothing but the daemon need hold the task back.
  bool IsReady(const TaskPtr& task);
  // Deals with the first task, which the lane cannot have.
  void Attend(Pace pace, Lock& lock);
  void EndFirst(absl::Status status, std::vector<TaskPtr> suspects);
  void InheritWaits(const Task& failed);
  void Pump();

  Lane& lane_;
  Connection& connection_;

  std::mutex mutex_;
  // Unfinished, in order. The lane has the first `admitted_`.
  std::deque<TaskPtr> tasks_;
  size_t admitted_ = 0;
  uint64_t cost_ = 0;
  // Until it has been reported, new tasks are skipped.
  std::shared_ptr<const Failure> failure_;
  // Tasks of other pipelines that wait for a failed one of this. They must
  // reach the daemon before it forgets the failure.
  std::vector<TaskPtr> dependents_;
  // What failed or skipped tasks were to wait for. The next that runs waits
  // instead.
  std::vector<TaskPtr> inherited_waits_;

  bool driving_ = false;
  // Since the last turn began: whether a task came, and the driver was told.
  bool fresh_ = false;
  bool interrupted_ = false;
  // What the last driver left.
  bool lane_busy_ = false;
  bool lane_stuck_ = false;
  int waiters_ = 0;
  // Those that wait with a time limit, and so leave the driving to others.
  int watchers_ = 0;
  std::condition_variable turn_ended_;

  // Whether tasks have been queued since a wait last left none.
  bool in_burst_ = false;
  // Whether the last task came right behind another of its burst.
  bool had_company_ = false;
  uint64_t held_bytes_ = 0;
  Instant flushed_at_;
  Instant queued_at_;

  std::thread pump_;
  std::condition_variable pump_needed_;
  bool pumped_ = false;
  bool parked_ = false;
  bool closed_ = false;
};

}  // namespace polaris::internal

#endif  // CLIENT_REMOTE_PIPELINE_H_
