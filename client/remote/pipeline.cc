#include "client/remote/pipeline.h"

#include <algorithm>
#include <chrono>
#include <system_error>
#include <utility>

#include "base/status.h"
#include "client/remote/batch_writer.h"
#include "client/remote/process.h"

namespace polaris::internal {
namespace {

using std::chrono::microseconds;
using std::chrono::steady_clock;

// A message costs as much as a dozen commands in one. So in a burst, commands
// are held until this long after the last message, or until they are this many
// bytes.
constexpr microseconds kBatchTime(100);
constexpr uint64_t kBatchBytes = 128 * kKiB;
// When the pump takes over from a caller that has gone on to other things.
constexpr microseconds kHandOverTime(250);
// Waking the pump costs the caller a system call, so for this long after a task
// was queued, it looks by itself.
constexpr microseconds kAlertTime(2000);

// Queued work, counted much as the daemon does. A queue may always have the
// least. With that for every queue, the results that they have not
// acknowledged and 32 streamed copies, a session stays within its limit.
constexpr uint64_t kLeastQueuedBytes = 128 * kKiB;
constexpr uint64_t kQueueShare = 10;
constexpr uint64_t kSessionShare = 8;

// Whether a lane can have the task at once.
bool IsPlain(const Task& task) {
  return !task.job && !task.failure && task.after.empty() &&
         task.behind.empty();
}

absl::Status CauseOf(const Failure& failure) {
  failure.known = true;
  for (const TaskPtr& suspect : failure.suspects) {
    Pipeline::Await(*suspect);
    if (!suspect->failure) continue;
    return Prefixed(CauseOf(*suspect->failure),
                    "it waits for an event that failed: ");
  }
  return failure.status;
}

}  // namespace

absl::Status Pipeline::Enqueue(const TaskPtr& task) {
  RETURN_IF_ERROR(connection_.link().Check());
  const uint64_t cost = task->overhead + task->request.size() +
                        (task->destination ? task->bytes : 0);
  Lock lock(mutex_);
  if (!pumped_) {
    connection_.Enlist(shared_from_this());
    try {
      WithSignalsBlocked([this] { pump_ = std::thread([this] { Pump(); }); });
    } catch (const std::system_error& error) {
      connection_.Delist(*this);
      return Exhausted("cannot start a thread for the queue: ", error.what());
    }
    pumped_ = true;
  }
  while (!HasRoomFor(cost)) AwaitLocked(*TaskPtr(tasks_.front()), lock);
  Append(task);
  task->cost = cost;
  cost_ += cost;
  connection_.queued_bytes() += cost;
  held_bytes_ += task->request.size();
  const Instant previous = std::exchange(queued_at_, steady_clock::now());
  // The first of a burst leaves at once, unless the caller is in a tight loop
  // whose last burst had more.
  const bool first = !std::exchange(in_burst_, true);
  const bool alone = first && !had_company_;
  had_company_ = !first && queued_at_ - previous < kBatchTime;
  if (alone || held_bytes_ >= kBatchBytes ||
      queued_at_ - flushed_at_ >= kBatchTime ||
      // A driver that sleeps on the stream would leave it held for good.
      (driving_ && !interrupted_)) {
    Flush(lock);
  }
  if (std::exchange(parked_, false)) pump_needed_.notify_one();
  return absl::OkStatus();
}

absl::Status Pipeline::Run(const TaskPtr& task) {
  task->blocking = true;
  Lock lock(mutex_);
  Append(task);
  AwaitLocked(*task, lock);
  lock.unlock();
  return Wait(*task);
}

void Pipeline::Await(Task& task) {
  if (task.done) return;
  Lock lock(task.pipeline->mutex_);
  task.pipeline->AwaitLocked(task, lock);
}

absl::Status Pipeline::Wait(Task& task) {
  absl::Status outcome = Peek(task);
  if (outcome.ok()) return outcome;
  Excuse(task);
  Pipeline& own = *task.pipeline;
  std::lock_guard lock(own.mutex_);
  if (own.failure_ == task.failure) own.failure_ = nullptr;
  task.failure->taken = true;
  return outcome;
}

absl::Status Pipeline::Peek(Task& task) {
  Await(task);
  if (!task.failure) return absl::OkStatus();
  absl::Status cause = CauseOf(*task.failure);
  if (!task.skipped || task.continues || absl::IsNotFound(cause)) return cause;
  return Prefixed(cause, "an earlier queued command failed: ");
}

void Pipeline::Excuse(Task& task) {
  task.excused = true;
  for (const TaskPtr& suspect : task.failure->suspects) {
    if (suspect->done && suspect->failure) suspect->excused = true;
  }
}

bool Pipeline::AwaitFor(Task& task, Span limit) {
  const Instant start = steady_clock::now();
  // A short command would end long before the pump took over.
  do {
    Hurry(task);
    if (task.done || limit <= Span::zero()) return task.done;
    std::this_thread::yield();
  } while (steady_clock::now() - start < std::min<Span>(limit, kBatchTime));
  Pipeline& own = *task.pipeline;
  Lock lock(own.mutex_);
  ++own.watchers_;
  own.turn_ended_.wait_until(lock, start + limit,
                             [&] { return task.done.load(); });
  --own.watchers_;
  return task.done;
}

void Pipeline::OnEnd(Task& task, std::function<void()> action) {
  Lock lock(task.mutex);
  if (!task.done) return task.on_end.push_back(std::move(action));
  lock.unlock();
  action();
}

void Pipeline::Hurry(Task& task) {
  if (task.done) return;
  Pipeline& own = *task.pipeline;
  Lock lock(own.mutex_);
  if (!task.done && !own.driving_) own.Drive(Pace::kNow, lock);
}

TaskPtr Pipeline::FindLast(absl::FunctionRef<bool(const Task&)> matches) {
  std::lock_guard lock(mutex_);
  const auto found =
      std::find_if(tasks_.rbegin(), tasks_.rend(),
                   [&](const TaskPtr& task) { return matches(*task); });
  return found == tasks_.rend() ? nullptr : *found;
}

absl::Status Pipeline::TakeFailure() {
  Lock lock(mutex_);
  const std::shared_ptr<const Failure> failure = std::move(failure_);
  lock.unlock();
  return failure && !failure->known ? CauseOf(*failure) : absl::OkStatus();
}

bool Pipeline::HasKnownFailure() {
  std::lock_guard lock(mutex_);
  return failure_ && failure_->known;
}

void Pipeline::Close() {
  Lock lock(mutex_);
  if (!pumped_) return;
  while (!tasks_.empty()) AwaitLocked(*TaskPtr(tasks_.back()), lock);
  closed_ = true;
  const std::vector<TaskPtr> dependents = std::move(dependents_);
  lock.unlock();
  pump_needed_.notify_one();
  pump_.join();
  for (const TaskPtr& dependent : dependents) Await(*dependent);
  connection_.Delist(*this);
}

void Pipeline::Append(const TaskPtr& task) {
  tasks_.push_back(task);
  fresh_ = true;
  task->pipeline = shared_from_this();
  task->failure = failure_;
  task->skipped = failure_ != nullptr;
}

bool Pipeline::HasRoomFor(uint64_t cost) const {
  const uint64_t limit = connection_.limits().max_queued_bytes();
  return tasks_.empty() || cost_ + cost <= kLeastQueuedBytes ||
         (cost_ + cost <= limit / kQueueShare &&
          connection_.queued_bytes() + cost <= limit / kSessionShare);
}

void Pipeline::AwaitLocked(const Task& task, Lock& lock) {
  ++waiters_;
  while (!task.done) {
    if (!driving_) {
      Drive(Pace::kSpin, lock);
      continue;
    }
    Flush(lock);
    turn_ended_.wait(lock);
  }
  --waiters_;
  if ((lane_busy_ || !tasks_.empty()) && std::exchange(parked_, false)) {
    pump_needed_.notify_one();
  }
}

void Pipeline::Flush(Lock& lock) {
  if (!driving_) return Drive(Pace::kNow, lock);
  if (fresh_ && !std::exchange(interrupted_, true)) lane_.Interrupt();
}

void Pipeline::Drive(Pace pace, Lock& lock) {
  driving_ = true;
  fresh_ = interrupted_ = false;
  held_bytes_ = 0;
  Admit();
  if (admitted_ == 0 && !tasks_.empty() && !lane_.busy()) {
    Attend(pace, lock);
  } else {
    lock.unlock();
    lane_.Step(pace);
    lock.lock();
    for (const TaskPtr& task : lane_.ended()) {
      --admitted_;
      const bool aborted = absl::IsAborted(task->status);
      EndFirst(task->status, aborted ? task->awaited : std::vector<TaskPtr>());
    }
    lane_.ended().clear();
    if (tasks_.empty() && dependents_.empty()) lane_.AcknowledgeFailure();
  }
  lane_busy_ = lane_.busy();
  lane_stuck_ = lane_.stuck() || (admitted_ == 0 && !tasks_.empty() &&
                                  !IsPlain(*tasks_.front()));
  driving_ = false;
  if (pace != Pace::kNow && tasks_.empty()) in_burst_ = false;
  if (pumped_) flushed_at_ = steady_clock::now();
  if (waiters_ > 0 || watchers_ > 0) turn_ended_.notify_all();
  const bool left_work = lane_busy_ || !tasks_.empty();
  if (waiters_ == 0 && left_work && (lane_stuck_ || parked_)) {
    pump_needed_.notify_one();
  }
}

void Pipeline::Admit() {
  // After a failure, the daemon goes on once it has skipped all that it has.
  if (admitted_ > 0 && tasks_[admitted_ - 1]->failure) return;
  const absl::Status status = WithoutUnwinding(connection_.link(), [this] {
    for (; admitted_ < tasks_.size(); ++admitted_) {
      const TaskPtr& task = tasks_[admitted_];
      if (task->failure || !IsReady(task) || task->job) break;
      lane_.Push(task);
    }
    return absl::OkStatus();
  });
  // The session is lost then, which ends each task in its turn.
  status.IgnoreError();
}

bool Pipeline::IsReady(const TaskPtr& task) {
  if (!dependents_.empty()) {
    task->behind.insert(task->behind.end(), dependents_.begin(),
                        dependents_.end());
    dependents_.clear();
  }
  if (!inherited_waits_.empty()) {
    // A failure that has been thrown is not thrown again.
    std::erase_if(inherited_waits_, [](const TaskPtr& other) {
      return other->done && other->failure && other->failure->known;
    });
    task->after.insert(task->after.end(), inherited_waits_.begin(),
                       inherited_waits_.end());
    inherited_waits_.clear();
  }
  std::erase_if(task->behind,
                [](const TaskPtr& other) { return other->done.load(); });
  if (!task->behind.empty()) return false;
  std::erase_if(task->after, [&](const TaskPtr& other) {
    std::lock_guard lock(other->mutex);
    if (other->done) return other->failure == nullptr;
    if (other->pipeline.get() == this) return true;
    if (task->job || other->place.sequence == 0 ||
        &other->pipeline->connection_ != &connection_ ||
        task->awaited.size() == BatchWriter::kMostWaits) {
      return false;
    }
    other->dependents.push_back(task);
    task->awaited.push_back(other);
    return true;
  });
  return task->after.empty();
}

void Pipeline::Attend(Pace pace, Lock& lock) {
  if (tasks_.front()->failure) {
    while (!tasks_.empty() && tasks_.front()->failure) EndFirst({}, {});
    return;
  }
  if (pace == Pace::kNow) return;
  const TaskPtr task = tasks_.front();
  const bool ready = task->job && IsReady(task);
  lock.unlock();
  absl::Status status;
  std::vector<TaskPtr> suspects;
  if (ready) {
    status = WithoutUnwinding(connection_.link(),
                              [&] { return task->job(lane_, *task); });
  } else if (!task->behind.empty()) {
    Await(*task->behind.back());
  } else if (!task->after.empty()) {
    const TaskPtr& other = task->after.front();
    Await(*other);
    if (other->failure) {
      status = absl::AbortedError("it waits for an event that failed");
      suspects = task->after;
    }
  }
  lock.lock();
  if (ready || !status.ok()) EndFirst(std::move(status), std::move(suspects));
}

void Pipeline::EndFirst(absl::Status status, std::vector<TaskPtr> suspects) {
  const TaskPtr task = std::move(tasks_.front());
  tasks_.pop_front();
  if (!status.ok() && !task->failure) {
    task->failure = failure_ =
        std::make_shared<Failure>(std::move(status), std::move(suspects));
    for (const TaskPtr& later : tasks_) {
      later->failure = failure_;
      later->skipped = true;
    }
  }
  if (task->failure && task->passes_waits_on) InheritWaits(*task);
  if (task->cost > 0) {
    cost_ -= task->cost;
    connection_.queued_bytes() -= task->cost;
  }
  // An Event may keep the task for long.
  std::string().swap(task->request);
  task->job = nullptr;
  task->after.clear();
  task->behind.clear();
  task->awaited.clear();
  Lock lock(task->mutex);
  if (task->failure) {
    dependents_.insert(dependents_.end(), task->dependents.begin(),
                       task->dependents.end());
  }
  task->dependents.clear();
  task->done = true;
  const auto actions = std::exchange(task->on_end, {});
  lock.unlock();
  for (const std::function<void()>& action : actions) action();
}

void Pipeline::InheritWaits(const Task& failed) {
  for (const std::vector<TaskPtr>* waits : {&failed.after, &failed.awaited}) {
    for (const TaskPtr& other : *waits) {
      // A task of this queue has ended before, and the queue reports its
      // failure.
      if (other->pipeline.get() == this) continue;
      const bool succeeded = other->done && !other->failure;
      if (!succeeded) inherited_waits_.push_back(other);
    }
  }
}

void Pipeline::Pump() {
  Lock lock(mutex_);
  for (Instant own_turn; !closed_ || driving_ || lane_busy_;) {
    const Instant now = steady_clock::now();
    const bool work = lane_busy_ || !tasks_.empty();
    const bool free = !driving_ && waiters_ == 0;
    const Instant due = flushed_at_ + kHandOverTime;
    // It stays in charge until another thread takes a turn. In a burst it sends
    // what is held and steps back, since each interruption costs the caller.
    const bool in_charge = own_turn == flushed_at_;
    if (work && free && (closed_ || lane_stuck_ || in_charge || now >= due)) {
      if (in_charge && interrupted_ && !lane_stuck_) {
        Drive(Pace::kNow, lock);
        continue;
      }
      Drive(Pace::kSleep, lock);
      own_turn = flushed_at_;
    } else if (work && free) {
      pump_needed_.wait_until(lock, due);
    } else if (closed_ || now - queued_at_ < kAlertTime) {
      pump_needed_.wait_until(lock, now + kHandOverTime);
    } else {
      parked_ = true;
      pump_needed_.wait(lock);
      parked_ = false;
    }
  }
}

}  // namespace polaris::internal
