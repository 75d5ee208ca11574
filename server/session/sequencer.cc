#include "server/session/sequencer.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/status.h"
#include "server/session/commands.h"
#include "server/session/limits.h"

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

absl::Status Replaced() {
  return absl::AbortedError("a newer call has taken over this call's queue");
}

absl::Status AwaitedFailed(uint64_t queue, uint64_t sequence) {
  return absl::AbortedError(absl::StrCat("skipped, because it waits for ",
                                         Name(queue, sequence),
                                         ", which failed"));
}

}  // namespace

Sequencer::Entries::iterator Sequencer::Queue::PlaceOf(uint64_t sequence) {
  // Most commands come in order.
  const bool last = entries.empty() || entries.rbegin()->first < sequence;
  return last ? entries.end() : entries.lower_bound(sequence);
}

Sequencer::Entry* Sequencer::Queue::Head() {
  return next != entries.end() && next->first == ended + 1 ? &next->second
                                                           : nullptr;
}

Sequencer::Sequencer(Starter start, std::shared_ptr<Budget> queued_bytes,
                     Workers& workers, std::shared_ptr<SessionMeter> meter)
    : start_(std::move(start)),
      queued_bytes_(std::move(queued_bytes)),
      workers_(workers),
      meter_(std::move(meter)) {}

void Sequencer::RecordTiming() {
  std::lock_guard lock(mutex_);
  timing_ = true;
}

absl::StatusOr<bool> Sequencer::Admit(
    std::shared_ptr<const v1::Command> command,
    const std::shared_ptr<Caller>& caller) {
  const v1::Order& order = *OrderOf(*command);
  const uint64_t sequence = order.sequence();
  if (sequence == 0) return Invalid("a sequence counts from 1, not 0");
  std::lock_guard lock(mutex_);
  ASSIGN_OR_RETURN(Queue* const queue,
                   Enter(order.queue(), order.acknowledged(), *caller));
  if (sequence <= queue->acknowledged) {
    return Invalid(Name(queue->id, sequence), " was already acknowledged");
  }
  const auto place = queue->PlaceOf(sequence);
  if (place != queue->entries.end() && place->first == sequence) {
    return Readmit(*queue, place->second, caller);
  }
  RETURN_IF_ERROR(CheckWaits(order));
  const bool streams_data = caller->streams_data();
  ASSIGN_OR_RETURN(Budget::Charge charge,
                   queued_bytes_->Take(QueuedBytes(*command, streams_data)));
  const auto added = queue->entries.try_emplace(place, sequence);
  if (queue->next == place) queue->next = added;
  Entry& entry = added->second;
  entry.command = std::move(command);
  entry.caller = caller;
  entry.streams_data = streams_data;
  entry.charge = std::move(charge);
  if (timing_) entry.arrived = std::chrono::steady_clock::now();
  for (const v1::CommandId& other : order.wait_for()) {
    Await(other, *queue, sequence, entry);
  }
  MarkReady(*queue);
  return true;
}

absl::Status Sequencer::Acknowledge(const v1::CommandId& last,
                                    const Caller& caller) {
  std::lock_guard lock(mutex_);
  return Enter(last.queue(), last.sequence(), caller).status();
}

void Sequencer::Advance() {
  Lock lock(mutex_);
  if (!std::exchange(draining_, true)) Drain(std::move(lock));
}

void Sequencer::Close(const absl::Status& why) {
  std::lock_guard lock(mutex_);
  closed_ = why;
  ready_.clear();
  // The queues themselves stay, since running commands point at them.
  for (auto& [id, queue] : queues_) {
    queue.entries.clear();
    queue.next = queue.entries.end();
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

// Lets `caller` use a queue, and applies its acknowledgement.
absl::StatusOr<Sequencer::Queue*> Sequencer::Enter(uint64_t id,
                                                   uint64_t acknowledged,
                                                   const Caller& caller) {
  RETURN_IF_ERROR(closed_);
  ASSIGN_OR_RETURN(Queue* const queue, FindQueue(id));
  if (const uint64_t stream = caller.stream_number(); stream != 0) {
    if (stream < queue->newest_stream) return Replaced();
    queue->newest_stream = stream;
  }
  if (acknowledged > queue->ended) {
    Entry* head = queue->Head();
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
    queue->entries.erase(queue->entries.begin(),
                         queue->entries.upper_bound(acknowledged));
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

void Sequencer::Await(const v1::CommandId& other, Queue& queue,
                      uint64_t sequence, Entry& entry) {
  Queue& theirs = queues_.at(other.queue());
  if (other.sequence() > theirs.ended) {
    theirs.dependents.emplace(other.sequence(), Dependent{&queue, sequence});
    ++entry.awaited;
  } else if (other.sequence() > theirs.acknowledged &&
             theirs.entries.at(other.sequence()).outcome->result.code() != 0) {
    entry.obstacle.Update(AwaitedFailed(theirs.id, other.sequence()));
  }
}

absl::StatusOr<bool> Sequencer::Readmit(Queue& queue, Entry& entry,
                                        const std::shared_ptr<Caller>& caller) {
  if (entry.streams_data != caller->streams_data()) {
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
  if (entry.caller == caller) return false;
  if (entry.caller) replaced_.push_back(entry.caller);
  entry.caller = caller;
  if (entry.state == State::kHolding) entry.state = State::kWaiting;
  MarkReady(queue);
  return true;
}

void Sequencer::MarkReady(Queue& queue) {
  if (!std::exchange(queue.in_ready, true)) ready_.push_back(&queue);
}

void Sequencer::Drain(Lock lock) {
  Instant now = std::chrono::steady_clock::now();
  for (const Instant deadline = now + kTimeSlice;
       !ready_.empty() && now < deadline;
       now = std::chrono::steady_clock::now()) {
    Queue& queue = *ready_.front();
    ready_.pop_front();
    queue.in_ready = false;
    StartHead(queue, now, lock);
  }
  draining_ = !ready_.empty();
  if (draining_) {
    workers_.Post(
        [self = shared_from_this()] { self->Drain(Lock(self->mutex_)); });
  }
  const auto to_flush = std::exchange(to_flush_, {});
  const auto replaced = std::exchange(replaced_, {});
  lock.unlock();
  for (const auto& caller : to_flush) caller->Flush();
  for (const auto& caller : replaced) caller->Abort(Replaced());
}

void Sequencer::StartHead(Queue& queue, Instant now, Lock& lock) {
  Entry* head = queue.Head();
  if (head == nullptr || head->state != State::kWaiting || head->awaited > 0 ||
      head->caller == nullptr) {
    return;
  }
  head->started = now;
  absl::Status verdict = head->obstacle;
  const bool wait = head->command->has_wait();
  if (!queue.failure.ok()) {
    verdict = wait ? queue.failure
                   : absl::AbortedError(
                         absl::StrCat("skipped, because an earlier command of "
                                      "its queue failed: ",
                                      queue.failure.message()));
  }
  if (wait || !verdict.ok()) {
    Report(queue, *head, ResultOf(verdict));
    End(queue, *head);
    if (wait) queue.failure = absl::OkStatus();
    return;
  }
  head->state = State::kRunning;
  std::shared_ptr<const v1::Command> command = head->command;
  const std::shared_ptr<Caller> caller = head->caller;
  const uint64_t sequence = queue.ended + 1;
  lock.unlock();
  start_(
      std::move(command), *caller,
      [self = shared_from_this(), &queue, sequence, caller](v1::Result result) {
        self->Finished(queue, sequence, caller.get(), std::move(result));
      });
  lock.lock();
}

void Sequencer::Finished(Queue& queue, uint64_t sequence, const Caller* attempt,
                         v1::Result result) {
  Lock lock(mutex_);
  // A download can be acknowledged while a duplicate of it runs.
  if (!closed_.ok() || sequence <= queue.ended) return;
  Entry& head = *queue.Head();
  const bool abandoned = absl::IsCancelled(StatusOf(result));
  const bool downloaded =
      head.streams_data && result.code() == 0 && !IsShared(*head.command) &&
      CopyKindOf(*head.command) == v1::COPY_KIND_DEVICE_TO_HOST;
  const bool same_caller = head.caller.get() == attempt;
  if (abandoned || (downloaded && !same_caller)) {
    // It starts over: now if it has been sent again, else when it is.
    head.state = State::kWaiting;
    if (same_caller) head.caller = nullptr;
    MarkReady(queue);
  } else {
    Report(queue, head, std::move(result));
    if (downloaded) {
      head.state = State::kHolding;
    } else {
      End(queue, head);
    }
  }
  if (!std::exchange(draining_, true)) Drain(std::move(lock));
}

void Sequencer::Report(Queue& queue, Entry& head, v1::Result result) {
  result.mutable_id()->set_queue(queue.id);
  result.mutable_id()->set_sequence(queue.ended + 1);
  const Instant now = std::chrono::steady_clock::now();
  meter_->Count(MeteredCommand(*head.command), result, now - head.started);
  if (head.arrived) {
    v1::Timing& timing = *result.mutable_timing();
    timing.set_arrived_ns(Nanoseconds(*head.arrived));
    timing.set_started_ns(Nanoseconds(head.started));
    timing.set_ended_ns(Nanoseconds(now));
  }
  auto outcome = std::make_shared<Outcome>();
  outcome->result = std::move(result);
  // A streamed copy keeps its charge, as it may run again.
  if (!head.streams_data) {
    outcome->charge = std::move(head.charge);
    outcome->charge.ShrinkTo(QueuedBytes(outcome->result));
  }
  head.outcome = std::move(outcome);
  Post(std::exchange(head.caller, nullptr), head.outcome);
}

void Sequencer::End(Queue& queue, Entry& head) {
  const v1::Result& result = head.outcome->result;
  head.state = State::kEnded;
  head.command = nullptr;
  if (head.streams_data) head.charge.ShrinkTo(QueuedBytes(result));
  queue.failure.Update(StatusOf(result));
  ++queue.ended;
  ++queue.next;
  MarkReady(queue);
  const auto [first, last] = queue.dependents.equal_range(queue.ended);
  for (auto each = first; each != last; ++each) {
    Entry& dependent = each->second.queue->entries.at(each->second.sequence);
    --dependent.awaited;
    if (result.code() != 0) {
      dependent.obstacle.Update(AwaitedFailed(queue.id, queue.ended));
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
