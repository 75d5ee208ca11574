#include "server/command/sequencer.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/status.h"
#include "server/command/command.h"
#include "server/tenant/limits.h"

namespace polaris::server {
namespace {

// The longest that a run of brief commands keeps a thread.
constexpr auto kTimeSlice = std::chrono::milliseconds(1);

uint64_t Nanoseconds(Instant time) {
  return time.time_since_epoch() / std::chrono::nanoseconds(1);
}

std::string Name(uint64_t queue, uint64_t sequence) {
  return absl::StrCat("command ", sequence, " of queue ", queue);
}

absl::Status Superseded() {
  return WithReason(
      absl::AbortedError("a newer call has taken over this call's queue"),
      v1::ErrorDetail::REASON_SUPERSEDED);
}

absl::Status DependencyFailed(uint64_t queue, uint64_t sequence) {
  return WithReason(
      absl::AbortedError(absl::StrCat("skipped, because it waits for ",
                                      Name(queue, sequence), ", which failed")),
      v1::ErrorDetail::REASON_DEPENDENCY_FAILED);
}

absl::Status SkippedAfter(const absl::Status& failure) {
  return WithReason(
      absl::AbortedError(absl::StrCat(
          "skipped, because an earlier command of its queue failed: ",
          failure.message())),
      v1::ErrorDetail::REASON_SKIPPED);
}

absl::Status Cancelled() {
  return absl::CancelledError("its client cancelled the command");
}

}  // namespace

Sequencer::Commands::iterator Sequencer::Queue::PlaceOf(uint64_t sequence) {
  // Most commands come in order.
  const bool last = commands.empty() || commands.rbegin()->first < sequence;
  return last ? commands.end() : commands.lower_bound(sequence);
}

Sequencer::QueuedCommand* Sequencer::Queue::Head() {
  return next != commands.end() && next->first == ended + 1 ? &next->second
                                                            : nullptr;
}

bool Sequencer::Queue::HasSuccessor(Commands::const_iterator command) const {
  const auto after = std::next(command);
  if (after == commands.end() || after->first != command->first + 1)
    return false;
  // A run would hold back the result that another queue waits for.
  if (dependents.contains(command->first)) return false;
  const QueuedCommand& entry = after->second;
  return !entry.cancelled && entry.awaited.empty() &&
         entry.dependency_failure.ok() &&
         entry.command.HasSamePlanAs(command->second.command);
}

std::vector<std::shared_ptr<const v1::Command>> Sequencer::Successors::Peek(
    size_t most) const {
  std::vector<std::shared_ptr<const v1::Command>> launches;
  launches.reserve(most);
  MutexLock lock(sequencer_->mutex_);
  if (queue_->turn != turn_) return launches;
  for (auto last = queue_->next;
       launches.size() < most && queue_->HasSuccessor(last);) {
    launches.push_back((++last)->second.command.message);
  }
  return launches;
}

void Sequencer::Successors::Skip(std::vector<Success> successes) const {
  MutexLock lock(sequencer_->mutex_);
  if (queue_->turn != turn_) return;
  for (Success& success : successes) {
    QueuedCommand& head = *queue_->Head();
    sequencer_->Report(*queue_, head, std::move(success.result), success.ended);
    sequencer_->End(*queue_, head);
    queue_->Head()->started = success.ended;
  }
  queue_->Head()->state = State::kRunning;
  queue_->turn = turn_;
  if (!std::exchange(sequencer_->draining_, true)) sequencer_->Drain();
}

Sequencer::Sequencer(Starter start, std::shared_ptr<Budget> queued_bytes,
                     WorkerThreads& workers,
                     std::shared_ptr<SessionMeter> meter)
    : start_(std::move(start)),
      queued_bytes_(std::move(queued_bytes)),
      workers_(workers),
      meter_(std::move(meter)) {}

void Sequencer::RecordTiming() {
  MutexLock lock(mutex_);
  timing_ = true;
}

absl::StatusOr<bool> Sequencer::Admit(Command command,
                                      const std::shared_ptr<Caller>& caller) {
  const v1::Order& order = *command.order;
  const uint64_t sequence = order.sequence();
  if (sequence == 0) return Invalid("a sequence counts from 1, not 0");
  MutexLock lock(mutex_);
  ASSIGN_OR_RETURN(Queue* const queue,
                   Enter(order.queue(), order.acknowledged(), *caller));
  if (sequence <= queue->acknowledged) {
    return Invalid(Name(queue->id, sequence), " was already acknowledged");
  }
  const auto place = queue->PlaceOf(sequence);
  if (place != queue->commands.end() && place->first == sequence) {
    return Readmit(*queue, place->second, command, caller);
  }
  RETURN_IF_ERROR(CheckWaits(order));
  ASSIGN_OR_RETURN(Budget::Charge charge,
                   queued_bytes_->Take(command.QueuedBytes()));
  const auto added = queue->commands.try_emplace(place, sequence);
  if (queue->next == place) queue->next = added;
  QueuedCommand& entry = added->second;
  entry.cancelled = command.Is<v1::CancelRequest>();
  entry.command = std::move(command);
  entry.caller = caller;
  entry.charge = std::move(charge);
  if (timing_) entry.arrived = SteadyNow();
  for (const v1::CommandId& other : order.wait_for()) {
    AddDependency(other, {queue, sequence}, entry);
  }
  MarkReady(*queue);
  return true;
}

absl::Status Sequencer::Acknowledge(const v1::CommandId& last,
                                    const Caller& caller) {
  MutexLock lock(mutex_);
  return Enter(last.queue(), last.sequence(), caller).status();
}

void Sequencer::Advance() {
  MutexLock lock(mutex_);
  if (!std::exchange(draining_, true)) Drain();
}

void Sequencer::Close(const absl::Status& why) {
  MutexLock lock(mutex_);
  closed_ = why;
  ready_.clear();
  // The queues themselves stay, since running commands point at them.
  for (auto& [id, queue] : queues_) {
    queue.commands.clear();
    queue.next = queue.commands.end();
    queue.turn = 0;
    queue.dependents.clear();
  }
}

absl::StatusOr<Sequencer::Queue*> Sequencer::FindQueue(uint64_t id) {
  if (const auto found = queues_.find(id); found != queues_.end()) {
    return &found->second;
  }
  if (id == 0) return Invalid("0 is not a queue's number");
  if (queues_.size() == limits::kQueuesPerSession) {
    return Exhausted("past the limit of ", limits::kQueuesPerSession,
                     " queues in one session");
  }
  Queue& queue = queues_[id];
  queue.id = id;
  return &queue;
}

absl::StatusOr<Sequencer::Queue*> Sequencer::Enter(uint64_t id,
                                                   uint64_t acknowledged,
                                                   const Caller& caller) {
  RETURN_IF_ERROR(closed_);
  ASSIGN_OR_RETURN(Queue* const queue, FindQueue(id));
  if (const uint64_t stream = caller.stream_number(); stream != 0) {
    if (stream < queue->newest_stream) return Superseded();
    queue->newest_stream = stream;
  }
  if (acknowledged > queue->ended) {
    QueuedCommand* head = queue->Head();
    if (acknowledged != queue->ended + 1 || head == nullptr ||
        head->outcome == nullptr) {
      return Invalid(Name(id, acknowledged),
                     " is acknowledged, but has not ended");
    }
    // A duplicate from a broken connection may have started it over.
    if (head->caller) replaced_.push_back(std::move(head->caller));
    End(*queue, *head);
  }
  if (acknowledged > queue->acknowledged) {
    queue->acknowledged = acknowledged;
    queue->commands.erase(queue->commands.begin(),
                          queue->commands.upper_bound(acknowledged));
  }
  return queue;
}

absl::Status Sequencer::CheckWaits(const v1::Order& order) {
  if (order.wait_for_size() > limits::kWaitFor) {
    return Exhausted("past the limit of ", limits::kWaitFor,
                     " commands in `wait_for`");
  }
  for (const v1::CommandId& other : order.wait_for()) {
    if (other.queue() == order.queue() || other.sequence() == 0) {
      return Invalid(Name(order.queue(), order.sequence()), " cannot wait for ",
                     Name(other.queue(), other.sequence()));
    }
    RETURN_IF_ERROR(FindQueue(other.queue()).status());
  }
  return absl::OkStatus();
}

void Sequencer::AddDependency(const v1::CommandId& other, Dependent dependent,
                              QueuedCommand& entry) {
  Queue& theirs = queues_.at(other.queue());
  if (other.sequence() > theirs.ended) {
    entry.awaited.emplace_back(
        &theirs, theirs.dependents.emplace(other.sequence(), dependent));
  } else if (other.sequence() > theirs.acknowledged &&
             theirs.commands.at(other.sequence()).outcome->result.code() != 0) {
    entry.dependency_failure.Update(
        DependencyFailed(theirs.id, other.sequence()));
  }
}

absl::StatusOr<bool> Sequencer::Readmit(Queue& queue, QueuedCommand& entry,
                                        const Command& repeat,
                                        const std::shared_ptr<Caller>& caller) {
  entry.cancelled |= repeat.Is<v1::CancelRequest>();
  // A copy that arrives late must not take the result from its canceller.
  if (entry.cancelled && repeat.streams_data) return Cancelled();
  if (!entry.cancelled && entry.command.streams_data != repeat.streams_data) {
    return Invalid("a command of queue ", queue.id,
                   " was sent again, but through another kind of call");
  }
  if (entry.state == State::kEnded) {
    // Each call that is sent the result makes a copy of its own.
    ASSIGN_OR_RETURN(Budget::Charge charge,
                     queued_bytes_->Take(QueuedBytes(entry.outcome->result)));
    const auto again = std::make_shared<
        std::pair<std::shared_ptr<const Outcome>, Budget::Charge>>(
        entry.outcome, std::move(charge));
    Post(caller, {again, entry.outcome.get()});
    return true;
  }
  MarkReady(queue);
  if (entry.caller == caller) return false;
  if (entry.caller) replaced_.push_back(entry.caller);
  entry.caller = caller;
  if (entry.state == State::kHolding) entry.state = State::kWaiting;
  return true;
}

void Sequencer::MarkReady(Queue& queue) {
  if (!std::exchange(queue.in_ready, true)) ready_.push_back(&queue);
}

void Sequencer::Drain() {
  Instant now = SteadyNow();
  for (const Instant deadline = now + kTimeSlice;
       !ready_.empty() && now < deadline; now = SteadyNow()) {
    Queue& queue = *ready_.front();
    ready_.pop_front();
    queue.in_ready = false;
    StartHead(queue, now);
  }
  draining_ = !ready_.empty();
  if (draining_) {
    workers_.Post([self = shared_from_this()] {
      MutexLock lock(self->mutex_);
      self->Drain();
    });
  }
  auto to_flush = std::exchange(to_flush_, {});
  auto replaced = std::exchange(replaced_, {});
  MutexUnlock unlock(mutex_);
  for (auto& caller : to_flush) std::exchange(caller, nullptr)->Flush();
  for (auto& caller : replaced) {
    std::exchange(caller, nullptr)->Abort(Superseded());
  }
}

void Sequencer::StartHead(Queue& queue, Instant now) {
  QueuedCommand* head = queue.Head();
  if (head == nullptr || head->state != State::kWaiting ||
      head->caller == nullptr || (!head->awaited.empty() && !head->cancelled)) {
    return;
  }
  head->started = now;
  const bool wait = head->command.Is<v1::WaitRequest>() && !head->cancelled;
  absl::Status verdict = head->dependency_failure;
  if (head->cancelled) {
    verdict = Cancelled();
  } else if (!queue.failure.ok()) {
    verdict = wait ? queue.failure : SkippedAfter(queue.failure);
  }
  if (wait || !verdict.ok()) {
    Report(queue, *head, ResultOf(verdict), now);
    End(queue, *head);
    if (wait) queue.failure = absl::OkStatus();
    return;
  }
  head->state = State::kRunning;
  const Command command = head->command;
  const std::shared_ptr<Caller> caller = head->caller;
  const uint64_t turn = queue.turn = queue.ended + 1;
  std::optional<Successors> successors;
  if (queue.HasSuccessor(queue.next))
    successors = Successors(shared_from_this(), queue, turn);
  MutexUnlock unlock(mutex_);
  start_(
      command, *caller,
      [self = shared_from_this(), &queue, turn, caller](v1::Result result) {
        self->OnFinished(queue, turn, caller.get(), std::move(result));
      },
      std::move(successors));
}

void Sequencer::OnFinished(Queue& queue, uint64_t turn, const Caller* attempt,
                           v1::Result result) {
  MutexLock lock(mutex_);
  // The session has closed, or a download was acknowledged while a duplicate of
  // it ran.
  if (queue.turn != turn) return;
  QueuedCommand& head = *queue.Head();
  const bool abandoned = absl::IsCancelled(StatusOf(result));
  const bool downloaded =
      result.code() == 0 && head.command.Streams(v1::COPY_KIND_DEVICE_TO_HOST);
  const bool same_caller = head.caller.get() == attempt;
  if (abandoned || (downloaded && !same_caller)) {
    // It waits to be sent again or cancelled, unless that has happened already.
    head.state = State::kWaiting;
    if (same_caller) head.caller = nullptr;
    MarkReady(queue);
  } else {
    Report(queue, head, std::move(result), SteadyNow());
    if (downloaded) {
      head.state = State::kHolding;
    } else {
      End(queue, head);
    }
  }
  if (!std::exchange(draining_, true)) Drain();
}

void Sequencer::Report(Queue& queue, QueuedCommand& head, v1::Result result,
                       Instant ended) {
  result.mutable_id()->set_queue(queue.id);
  result.mutable_id()->set_sequence(queue.ended + 1);
  meter_->Count(head.command.metered, result.code(), ended - head.started);
  if (head.arrived) {
    v1::Timing& timing = *result.mutable_timing();
    timing.set_arrived_ns(Nanoseconds(*head.arrived));
    timing.set_started_ns(Nanoseconds(head.started));
    timing.set_ended_ns(Nanoseconds(ended));
  }
  auto outcome = std::make_shared<Outcome>();
  outcome->result = std::move(result);
  // A streamed copy keeps its charge, as it may run again.
  if (!head.command.streams_data) {
    outcome->charge = std::move(head.charge);
    outcome->charge.ShrinkTo(QueuedBytes(outcome->result));
  }
  head.outcome = std::move(outcome);
  Post(std::exchange(head.caller, nullptr), head.outcome);
}

void Sequencer::End(Queue& queue, QueuedCommand& head) {
  const v1::Result& result = head.outcome->result;
  head.state = State::kEnded;
  head.command.message = nullptr;
  // A cancelled command may end while it still waits.
  for (const auto& [theirs, place] : std::exchange(head.awaited, {})) {
    theirs->dependents.erase(place);
  }
  if (head.command.streams_data) head.charge.ShrinkTo(QueuedBytes(result));
  if (const absl::Status status = StatusOf(result);
      !absl::IsCancelled(status)) {
    queue.failure.Update(status);
  }
  queue.turn = 0;
  ++queue.ended;
  ++queue.next;
  MarkReady(queue);
  const auto [first, last] = queue.dependents.equal_range(queue.ended);
  for (auto each = first; each != last; ++each) {
    QueuedCommand& dependent =
        each->second.queue->commands.at(each->second.sequence);
    std::erase_if(dependent.awaited, [&](const auto& place) {
      return place.first == &queue && place.second == each;
    });
    if (result.code() != 0) {
      dependent.dependency_failure.Update(
          DependencyFailed(queue.id, queue.ended));
    }
    MarkReady(*each->second.queue);
  }
  queue.dependents.erase(first, last);
}

void Sequencer::Post(const std::shared_ptr<Caller>& caller,
                     std::shared_ptr<const Outcome> outcome) {
  caller->Post(std::move(outcome));
  if (to_flush_.empty() || to_flush_.back() != caller) {
    to_flush_.push_back(caller);
  }
}

}  // namespace polaris::server
