#include "client/queue/driver.h"

#include <algorithm>
#include <system_error>
#include <utility>

#include "base/status.h"
#include "client/boundary/process.h"
#include "client/queue/batch.h"
#include "client/queue/streamed_copy.h"
#include "proto/errors.h"

namespace polaris::internal {
namespace {

// A queue may always have this much queued, and at most these shares of the
// session's limit. With the results that queues have not acknowledged and 32
// streamed copies, that keeps a session within its limit.
constexpr uint64_t kLeastQueuedBytes = 128 * kKiB;
constexpr uint64_t kQueueShare = 10;
constexpr uint64_t kSessionShare = 8;
// With more data than this in flight, a queue moves to the bulk connection, so
// that other queues' commands do not wait behind it. Once it has run dry, a
// small command brings it back.
constexpr uint64_t kMostBytesAmongCommands = 1280 * kKiB;
constexpr uint64_t kSmallCommandBytes = 16 * kKiB;

// About what a queued command holds in the daemon. Blocking ones are not
// counted.
uint64_t QueuedBytesOf(const Request& request) {
  if (request.blocking) return 0;
  return request.overhead + request.encoded.size() +
         (request.destination ? request.data_bytes : 0);
}

// Whether a turn may take steps that have no time limit.
bool MayWaitLong(WaitMode mode) {
  return mode == WaitMode::kPollFirst || mode == WaitMode::kSleep;
}

absl::Status CauseOf(const Failure& failure) {
  failure.reported = true;
  for (const CommandPtr& other : failure.dependencies) {
    QueueDriver::Await(*other);
    if (other->succeeded()) continue;
    return Prefixed(CauseOf(*other->outcome.failure),
                    "it waits for an event that failed: ");
  }
  return failure.status;
}

}  // namespace

absl::Status QueueDriver::Enqueue(const CommandPtr& command,
                                  bool caller_waits) {
  RETURN_IF_ERROR(context_.carrier.Check());
  RETURN_IF_ERROR(CheckSize(*command));
  const uint64_t bytes = QueuedBytesOf(command->request);
  MutexLock lock(mutex_);
  if (!thread_.joinable()) {
    try {
      thread_ = StartThread([this] { RunThread(); });
    } catch (const std::system_error& error) {
      return Exhausted("cannot start a thread for the queue: ", error.what());
    }
  }
  ++waiters_;
  while (!HasRoomFor(bytes)) TakeOrAwaitTurn();
  --waiters_;
  if (caller_waits && !in_turn_) {
    Append(command);
    return absl::OkStatus();
  }
  const bool due =
      policy_.OnQueued(SteadyNow(), command->request.encoded.size());
  Append(command);
  // A turn that sleeps on the stream would leave the command held for good.
  if (due || in_turn_) Flush();
  if (std::exchange(thread_is_parked_, false)) thread_needed_.Signal();
  return absl::OkStatus();
}

absl::Status QueueDriver::Run(std::span<const CommandPtr> commands) {
  for (const CommandPtr& command : commands)
    RETURN_IF_ERROR(CheckSize(*command));
  MutexLock lock(mutex_);
  for (const CommandPtr& command : commands) {
    command->request.blocking = true;
    command->request.continues_call = command != commands.front();
    Append(command);
  }
  AwaitLocked(*commands.back());
  lock.Unlock();
  return WaitClearingFailure(*commands.back());
}

void QueueDriver::Await(Command& command) {
  if (command.done()) return;
  QueueDriver& driver = *command.driver;
  MutexLock lock(driver.mutex_);
  driver.AwaitLocked(command);
}

bool QueueDriver::AwaitBriefly(Command& command) {
  if (command.done()) return true;
  QueueDriver& driver = *command.driver;
  MutexLock lock(driver.mutex_);
  driver.TakeBriefTurns(command);
  return command.done();
}

bool QueueDriver::AwaitFor(Command& command, Span limit) {
  if (command.done()) return true;
  QueueDriver& driver = *command.driver;
  const Instant start = SteadyNow();
  MutexLock lock(driver.mutex_);
  // A short command would end long before the driver's thread took over. That
  // thread gets at least half of the time, since only it can notice a stall.
  if (limit >= 4 * kBriefWait) driver.TakeBriefTurns(command);
  do {
    if (!command.done() && !driver.in_turn_) driver.TakeTurn(WaitMode::kNoWait);
    if (command.done() || limit <= Span::zero()) return command.done();
    MutexUnlock unlock(driver.mutex_);
    std::this_thread::yield();
  } while (SteadyNow() - start <
           std::min<Span>(limit, FlushPolicy::kBatchTime));
  while (!command.done() &&
         driver.turn_ended_.WaitUntil(driver.mutex_, start + limit)) {
  }
  return command.done();
}

absl::Status QueueDriver::WaitKeepingFailure(Command& command) {
  Await(command);
  if (command.succeeded()) return absl::OkStatus();
  absl::Status cause = CauseOf(*command.outcome.failure);
  if (!command.outcome.skipped || command.request.continues_call ||
      absl::IsNotFound(cause)) {
    return cause;
  }
  return Prefixed(cause, "an earlier queued command failed: ");
}

absl::Status QueueDriver::WaitClearingFailure(Command& command) {
  absl::Status status = WaitKeepingFailure(command);
  if (status.ok()) return status;
  QueueDriver& driver = *command.driver;
  MutexLock lock(driver.mutex_);
  if (driver.queue_.failure() == command.outcome.failure)
    driver.queue_.ClearFailure();
  return status;
}

CommandPtr QueueDriver::FindLast(
    absl::FunctionRef<bool(const Command&)> matches) {
  MutexLock lock(mutex_);
  return queue_.FindLast(matches);
}

absl::Status QueueDriver::TakeUnreportedFailure() {
  MutexLock lock(mutex_);
  const std::shared_ptr<const Failure> failure = queue_.failure();
  lock.Unlock();
  return failure && !failure->reported ? CauseOf(*failure) : absl::OkStatus();
}

void QueueDriver::Drain() {
  MutexLock lock(mutex_);
  ++waiters_;
  while (in_turn_ || HasWork()) TakeOrAwaitTurn();
  --waiters_;
  queue_.ClearFailure();
  const std::vector<CommandPtr> dependents = resolver_.Reset();
  if (std::thread thread = std::move(thread_); thread.joinable()) {
    thread_must_stop_ = true;
    thread_needed_.Signal();
    MutexUnlock unlock(mutex_);
    thread.join();
  }
  thread_must_stop_ = false;
  policy_ = {};
  lock.Unlock();
  for (const CommandPtr& dependent : dependents) Await(*dependent);
}

absl::Status QueueDriver::CheckSize(const Command& command) const {
  const uint64_t size = command.request.encoded.size() + kLargestOrder;
  const uint64_t limit = context_.limits.max_batch_bytes();
  if (size <= limit) return absl::OkStatus();
  return Exhausted("a command of ", size, " bytes is past the limit of ",
                   limit);
}

void QueueDriver::Append(const CommandPtr& command) {
  const Request& request = command->request;
  if (queue_.empty() &&
      (request.blocking || request.data_bytes < kSmallCommandBytes)) {
    route_ = Route::kCommands;
  }
  queue_.Append(command);
  command->driver = shared_from_this();
  if (const uint64_t bytes = QueuedBytesOf(request); bytes > 0) {
    queued_bytes_ += bytes;
    context_.queued_bytes += bytes;
  }
  if (new_commands_ == NewCommands::kNone)
    new_commands_ = NewCommands::kUnannounced;
  CompleteEnded();
}

bool QueueDriver::HasRoomFor(uint64_t bytes) const {
  const uint64_t limit = context_.limits.max_queued_bytes();
  return queue_.empty() || queued_bytes_ + bytes <= kLeastQueuedBytes ||
         (queued_bytes_ + bytes <= limit / kQueueShare &&
          context_.queued_bytes + bytes <= limit / kSessionShare);
}

bool QueueDriver::HasWork() const {
  return !queue_.empty() || queue_.needs_stream() || stream_.busy();
}

bool QueueDriver::NeedsWaitingTurn() const {
  if (queue_.needs_stream()) return !stream_.IsOpenOn(route_);
  const CommandPtr next = queue_.HeadIfIdle();
  return next &&
         (next->request.streamed_copy || !next->waits.dependencies.empty() ||
          !next->waits.barriers.empty());
}

void QueueDriver::TakeOrAwaitTurn() {
  if (!in_turn_) return TakeTurn(WaitMode::kPollFirst);
  Flush();
  turn_ended_.Wait(mutex_);
}

void QueueDriver::AwaitLocked(const Command& command) {
  ++waiters_;
  while (!command.done()) TakeOrAwaitTurn();
  EndWait();
}

void QueueDriver::TakeBriefTurns(const Command& command) {
  ++waiters_;
  for (const Instant end = SteadyNow() + kBriefWait;
       !command.done() && !in_turn_ && !stream_.ended() &&
       !NeedsWaitingTurn() && SteadyNow() < end;) {
    TakeTurn(WaitMode::kBriefly);
  }
  EndWait();
}

void QueueDriver::EndWait() {
  --waiters_;
  if (thread_is_parked_ && (in_turn_ || HasWork())) {
    thread_is_parked_ = false;
    thread_needed_.Signal();
  }
}

void QueueDriver::Flush() {
  if (!in_turn_) return TakeTurn(WaitMode::kNoWait);
  if (new_commands_ != NewCommands::kUnannounced) return;
  new_commands_ = NewCommands::kAnnounced;
  stream_.Interrupt();
}

void QueueDriver::TakeTurn(WaitMode mode) {
  const bool may_wait = MayWaitLong(mode);
  in_turn_ = true;
  absl::Status lost;
  try {
    NumberCommands();
    if (stream_.ended()) {
      if (may_wait) lost = RecoverStream();
    } else if (queue_.needs_stream() || stream_.busy()) {
      lost = Exchange(mode);
    } else if (const CommandPtr next = queue_.HeadIfIdle(); next && may_wait) {
      lost = AttendHead(next);
    }
  } catch (const std::exception& error) {
    // After a std::bad_alloc, say, it is unknown how far the queue has got.
    lost = context_.carrier.Lose(error.what());
  }
  if (!lost.ok()) {
    stream_.Reset();
    queue_.OnSessionLost(lost);
  }
  CompleteEnded();
  if (queue_.empty() && !resolver_.has_dependents())
    queue_.AcknowledgeFailure();
  trace_.Flush();
  in_turn_ = false;
  turn_ended_.SignalAll();
  if (!thread_.joinable()) return;
  policy_.OnFlushed(SteadyNow(), mode != WaitMode::kNoWait && queue_.empty());
  if (waiters_ == 0 && HasWork() && (thread_is_parked_ || NeedsWaitingTurn())) {
    thread_needed_.Signal();
  }
}

absl::Status QueueDriver::Exchange(WaitMode mode) {
  // With nothing in progress, this is the moment to change connections.
  bool only_send = false;
  if (!stream_.busy() && !queue_.awaits_results()) {
    if (!MayWaitLong(mode) && context_.carrier.reconnecting()) {
      stream_.Reset();
      return absl::OkStatus();
    }
    const Route route = route_;
    absl::StatusOr<bool> is_new;
    {
      MutexUnlock unlock(mutex_);
      is_new = stream_.Connect(route);
    }
    RETURN_IF_ERROR(is_new.status());
    if (*is_new) queue_.OnStreamEnd(absl::OkStatus());
    // An interruption that came before there was a stream is lost, so a new
    // stream does not wait before the next turn has looked for new commands.
    only_send = *is_new || mode == WaitMode::kNoWait;
  }
  for (bool more = true; more;) {
    const std::optional<grpc::ByteBuffer> message = NextMessage();
    const bool awaits_results = queue_.awaits_results();
    {
      MutexUnlock unlock(mutex_);
      if (message) stream_.BeginWrite(*message);
      if (awaits_results) stream_.BeginRead();
      if (only_send || !stream_.busy()) break;
      ASSIGN_OR_RETURN(more, stream_.Next(mode));
    }
    RETURN_IF_ERROR(TakeResults(stream_.response()));
    more &= mode == WaitMode::kNoWait;
  }
  return absl::OkStatus();
}

absl::Status QueueDriver::RecoverStream() {
  absl::Status status;
  {
    MutexUnlock unlock(mutex_);
    status = stream_.Finish(backoff_);
  }
  if (absl::IsNotFound(status)) return status;
  queue_.OnStreamEnd(status);
  if (!queue_.needs_stream()) return absl::OkStatus();
  MutexUnlock unlock(mutex_);
  return absl::IsResourceExhausted(status) ? backoff_.Pause()
                                           : backoff_.PauseOrGiveUp(status);
}

// The command waits for one that the daemon cannot wait for, or is a streamed
// copy.
absl::Status QueueDriver::AttendHead(const CommandPtr& command) {
  if (Resolve(command)) {
    return command->request.streamed_copy ? ContinueCopy(command)
                                          : absl::OkStatus();
  }
  const Waits& waits = command->waits;
  const bool is_barrier = !waits.barriers.empty();
  const CommandPtr other =
      is_barrier ? waits.barriers.back() : waits.dependencies.front();
  {
    MutexUnlock unlock(mutex_);
    Await(*other);
  }
  if (!is_barrier && other->failed()) {
    queue_.EndHead(absl::AbortedError("it waits for an event that failed"),
                   waits.dependencies);
  }
  return absl::OkStatus();
}

absl::Status QueueDriver::ContinueCopy(const CommandPtr& command) {
  if (const auto in_stripes =
          std::exchange(command->request.copy_in_stripes, nullptr)) {
    std::optional<absl::Status> result;
    {
      MutexUnlock unlock(mutex_);
      result = in_stripes();
    }
    if (result) queue_.EndHead(*result);
    return absl::OkStatus();
  }
  StreamedCopy& copy = *command->request.streamed_copy;
  if (copy.finished()) {
    queue_.EndHead(absl::OkStatus());
    return absl::OkStatus();
  }
  queue_.Number();
  if (queue_.needs_stream()) return absl::OkStatus();
  route_ = Route::kCommands;
  const v1::Order order = queue_.OrderForCopy();
  absl::Status status;
  {
    MutexUnlock unlock(mutex_);
    command->trace.sent = trace_.Now();
    status = copy.MoveMore(order);
    trace_.Record(*command, {order.queue(), order.sequence()},
                  copy.call_bytes(), status, copy.timing());
    command->trace.called = trace_.Now();
  }
  if (absl::IsNotFound(status)) return status;
  if (ReliableQueue::IsFateUnknown(status) && !context_.can_cancel) {
    return context_.carrier.Lose(absl::StrCat(
        "a large copy was cut short (", status.message(),
        "), and this daemon is too old to resume it; update polarisd"));
  }
  queue_.OnCopyCallEnd(status, copy.is_download());
  return absl::OkStatus();
}

bool QueueDriver::Resolve(const CommandPtr& command) {
  return resolver_.Resolve(command, [this](const Command& other) {
    using enum WaitResolver::Relation;
    if (other.driver.get() == this) return kSameQueue;
    return &other.driver->context_ == &context_ ? kSameSession : kOtherSession;
  });
}

void QueueDriver::NumberCommands() {
  new_commands_ = NewCommands::kNone;
  while (const CommandPtr* next = queue_.NextToNumber()) {
    if ((*next)->request.streamed_copy || !Resolve(*next)) break;
    queue_.Number();
  }
  if (queue_.data_bytes_in_flight() > kMostBytesAmongCommands)
    route_ = Route::kBulk;
}

std::optional<grpc::ByteBuffer> QueueDriver::NextMessage() {
  // To change routes, the stream must first run dry.
  if (stream_.writing() || !stream_.IsOpenOn(route_)) return std::nullopt;
  const bool was_idle = !queue_.awaits_results();
  const std::optional<Batch> batch = queue_.TakeBatch();
  if (!batch) return std::nullopt;
  if (batch->commands.empty()) {
    context_.carrier.RepeatAcknowledgement(batch->first.queue,
                                           batch->acknowledged);
  } else if (was_idle) {
    asked_at_ = SteadyNow();
  }
  if (trace_.enabled()) {
    for (Command* command : batch->commands) trace_.NoteSent(*command);
  }
  return EncodeBatch(*batch);
}

absl::Status QueueDriver::TakeResults(v1::SubmitResponse& response) {
  if (response.results().empty()) return absl::OkStatus();
  if (const auto asked_at = std::exchange(asked_at_, std::nullopt)) {
    context_.round_trip.NoteExchange(SteadyNow() - *asked_at);
  }
  backoff_.NoteProgress();
  for (v1::Result& result : *response.mutable_results()) {
    const CommandPtr traced =
        trace_.enabled() ? queue_.oldest_in_flight() : nullptr;
    if (const absl::Status status = queue_.OnResult(result); !status.ok()) {
      return context_.carrier.Lose(status.message());
    }
    if (!traced) continue;
    trace_.Record(*traced, traced->id(), traced->request.data_bytes,
                  StatusOf(result), result.timing());
  }
  return absl::OkStatus();
}

void QueueDriver::CompleteEnded() {
  uint64_t bytes = 0;
  for (const CommandPtr& command : queue_.ended()) {
    bytes += QueuedBytesOf(command->request);
    resolver_.Complete(*command);
  }
  queue_.ended().clear();
  if (bytes == 0) return;
  queued_bytes_ -= bytes;
  context_.queued_bytes -= bytes;
}

void QueueDriver::RunThread() {
  MutexLock lock(mutex_);
  // The thread stays in charge until another takes a turn, which moves this
  // time.
  for (Instant in_charge_at; !thread_must_stop_;) {
    const Instant now = SteadyNow();
    const bool needed = !in_turn_ && waiters_ == 0 && HasWork();
    const bool in_charge = in_charge_at == policy_.hand_over_time();
    if (!needed && policy_.ExpectsMore(now)) {
      thread_needed_.WaitUntil(mutex_, now + FlushPolicy::kHandOverTime);
    } else if (!needed) {
      thread_is_parked_ = true;
      thread_needed_.Wait(mutex_);
      thread_is_parked_ = false;
    } else if (in_charge && new_commands_ == NewCommands::kAnnounced &&
               !NeedsWaitingTurn()) {
      // In a burst each interruption costs the caller, so the thread sends what
      // is held and steps back.
      TakeTurn(WaitMode::kNoWait);
    } else if (in_charge || NeedsWaitingTurn() ||
               now >= policy_.hand_over_time()) {
      TakeTurn(WaitMode::kSleep);
      in_charge_at = policy_.hand_over_time();
    } else {
      thread_needed_.WaitUntil(mutex_, policy_.hand_over_time());
    }
  }
}

}  // namespace polaris::internal
