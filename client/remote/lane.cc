#include "client/remote/lane.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/status.h"
#include "client/remote/batch_writer.h"
#include "proto/protocol.h"

namespace polaris::internal {
namespace {

// The daemon starts on one message while the next is on its way.
constexpr size_t kMessageBytes = 256 * kKiB;
// With more data than this in flight, a lane moves to the connection for bulk
// data, so that other lanes' commands do not wait behind it.
constexpr uint64_t kBytesAmongCommands = 1280 * kKiB;
// Once it has run dry, a command with less data than this brings it back.
constexpr uint64_t kSmallCommandBytes = 16 * kKiB;
// More than one result holds, so that a blocking call needs no second message.
constexpr uint64_t kUnacknowledgedBytes = 130 * kKiB;
constexpr uint64_t kBytesPerResult = 512;

TaskPtr MakeWait() {
  return Task::Make("Wait", v1::Command::kWait, v1::WaitRequest());
}

TaskPtr TaskFor(const v1::Command& command) {
  const v1::Command::RequestCase kind = command.request_case();
  switch (kind) {
    case v1::Command::kMalloc:
      return Task::Make("Malloc", kind, command.malloc());
    case v1::Command::kFree:
      return Task::Make("Free", kind, command.free());
    case v1::Command::kMemcpy:
      return Task::Make("Copy", kind, command.memcpy());
    case v1::Command::kMemset:
      return Task::Make("Fill", kind, command.memset());
    case v1::Command::kMemcpy2D:
      return Task::Make("Copy", kind, command.memcpy_2d());
    case v1::Command::kRunKernel:
      return Task::Make("Run", kind, command.run_kernel());
    default:
      return MakeWait();
  }
}

absl::Status Unpack(v1::Result& result, Task& task) {
  if (result.code() != 0) {
    return {static_cast<absl::StatusCode>(result.code()), result.message()};
  }
  if (result.has_run_kernel()) {
    v1::RunKernelResponse& ran = *result.mutable_run_kernel();
    task.launch = {std::move(*ran.mutable_compute_unit()), Span(ran.queue_ns()),
                   Span(ran.device_ns())};
  }
  if (!task.destination) return absl::OkStatus();
  const std::string& data = result.memcpy_2d().data();
  ByteReader reader(AsBytes(data.data(), data.size()));
  RETURN_IF_ERROR(task.destination->Scatter(reader));
  if (task.destination->remaining() == 0) return absl::OkStatus();
  return absl::InternalError("the daemon sent too few bytes");
}

}  // namespace

void Lane::Push(const TaskPtr& task) {
  if (tasks_.empty()) {
    AcknowledgeFailure();
    if (task->blocking || task->bytes < kSmallCommandBytes) wants_bulk_ = false;
  }
  if (std::exchange(failed_, false)) {
    clearing_wait_ = MakeWait();
    clearing_wait_->blocking = true;
    clearing_wait_->called = task->called;
    clearing_wait_->place = {queue_, answered_ + tasks_.size() + 1};
    tasks_.push_back(clearing_wait_);
  }
  tasks_.push_back(task);
  std::lock_guard lock(task->mutex);
  task->place = {queue_, answered_ + tasks_.size()};
}

void Lane::Step(Pace pace) {
  const absl::Status status = WithoutUnwinding(link_, [&] {
    Advance(pace);
    track_.Flush();
    return absl::OkStatus();
  });
  if (!status.ok()) Drop(status);
}

void Lane::Interrupt() {
  std::lock_guard lock(stream_mutex_);
  if (stream_) stream_->Interrupt();
}

void Lane::AcknowledgeFailure() { acknowledged_ = answered_; }

bool Lane::OwesAnswer() const {
  return unacknowledged_bytes_ > kUnacknowledgedBytes &&
         acknowledged_ == answered_ && stream_ && !closed_;
}

void Lane::Advance(Pace pace) {
  if (closed_ && !reading_) {
    if (pace != Pace::kNow) Recover();
    return;
  }
  const bool quiet = !writing_ && !reading_;
  // An interruption that came while there was no stream is lost, so a new one
  // does not wait before the caller has looked again.
  if (quiet && !tasks_.empty() && !Attach(pace)) return Send();
  Send();
  if (pace == Pace::kNow && quiet) return;
  while (writing_ || reading_) {
    const Stream::Event event = stream_->Next(pace);
    Take(event);
    Send();
    if (pace != Pace::kNow || event == Stream::Event::kNothing) break;
  }
}

bool Lane::Attach(Pace pace) {
  if (pace == Pace::kNow && link_.reconnecting()) {
    Replace(nullptr);
    return false;
  }
  absl::StatusOr<std::shared_ptr<Channel>> channel =
      wants_bulk_ ? link_.Bulk() : link_.Control();
  if (!channel.ok()) {
    // Unlike that for commands, this connection can fail to be made.
    if (std::exchange(wants_bulk_, false)) return Attach(pace);
    Drop(channel.status());
    return false;
  }
  if (stream_ && *channel == channel_) return true;
  on_bulk_ = wants_bulk_;
  channel_ = *std::move(channel);
  // The link watches only the connection for commands.
  Replace(channel_->Open(
      "Submit", link_.session(),
      on_bulk_ ? Patience{.silence = link_.patience(), .ask_first = true}
               : Patience()));
  return false;
}

void Lane::Replace(std::unique_ptr<Stream> stream) {
  {
    std::lock_guard lock(stream_mutex_);
    stream_.swap(stream);
  }
  sent_ = 0;
  bytes_in_flight_ = 0;
  writing_ = reading_ = closed_ = proven_ = false;
}

size_t Lane::CountSendable() {
  // The stream moves once all that it carries has been answered.
  if (wants_bulk_ != on_bulk_) return 0;
  // If a new stream is refused, it is unknown which of several commands were
  // taken. So a batch that must fail rather than wait sends one ahead.
  if (!proven_ && !tasks_.empty() && tasks_.front()->blocking &&
      !clearing_wait_) {
    bytes_in_flight_ = tasks_.front()->bytes;
    return sent_ == 0 ? 1 : 0;
  }
  size_t count = 0;
  size_t size = 0;
  for (; sent_ + count < tasks_.size() && count < kMaxBatchCommands; ++count) {
    const Task& task = *tasks_[sent_ + count];
    size += BatchWriter::Bound(task);
    if (count > 0 && size > kMessageBytes) break;
    if (!on_bulk_ && bytes_in_flight_ + task.bytes > kBytesAmongCommands) {
      wants_bulk_ = true;
      break;
    }
    bytes_in_flight_ += task.bytes;
  }
  return count;
}

void Lane::Send() {
  if (!stream_ || closed_) return;
  if (const size_t count = writing_ ? 0 : CountSendable(); count > 0) {
    size_t bound = 0;
    for (size_t i = 0; i < count; ++i) {
      bound += BatchWriter::Bound(*tasks_[sent_ + i]);
    }
    BatchWriter batch(bound);
    const Instant now = track_.Now();
    if (sent_ == 0) asked_at_ = std::chrono::steady_clock::now();
    for (size_t i = 0; i < count; ++i) {
      Task& task = *tasks_[sent_++];
      batch.Add(task, i == 0 ? acknowledged_ : 0);
      if (task.sent == Instant()) task.sent = now;
    }
    if (acknowledged_ == answered_) unacknowledged_bytes_ = 0;
    writing_ = true;
    stream_->BeginWrite(batch.Finish());
  } else if (!writing_ && tasks_.empty() && OwesAnswer()) {
    // No command may follow for a long time. This needs no answer: if it is
    // lost with its connection, the next one repeats it.
    link_.KeepAcknowledging(queue_, acknowledged_);
    v1::SubmitRequest request;
    v1::CommandId& last = *request.add_acknowledged();
    last.set_queue(queue_);
    last.set_sequence(acknowledged_);
    unacknowledged_bytes_ = 0;
    writing_ = true;
    stream_->BeginWrite(Encode(request));
  }
  if (sent_ > 0 && !std::exchange(reading_, true)) stream_->BeginRead(reply_);
}

void Lane::Take(Stream::Event event) {
  using enum Stream::Event;
  if (event == kNothing) return;
  (event == kWritten || event == kWriteFailed ? writing_ : reading_) = false;
  if (event == kWriteFailed || event == kReadFailed) closed_ = true;
  if (event != kRead) return;
  if (const auto asked_at = std::exchange(asked_at_, std::nullopt)) {
    link_.round_trip().NoteExchange(std::chrono::steady_clock::now() -
                                    *asked_at);
  }
  if (!Decode(reply_, response_).ok()) {
    return Drop(link_.Lose("the daemon's answer cannot be read"));
  }
  for (v1::Result& result : *response_.mutable_results()) {
    if (sent_ == 0 || result.id().sequence() != answered_ + 1) {
      return Drop(link_.Lose("the daemon answered out of order"));
    }
    TakeResult(result);
  }
  proven_ = true;
  retries_.Progress();
  if (tasks_.empty()) in_doubt_ = false;
}

void Lane::TakeResult(v1::Result& result) {
  const TaskPtr& task = tasks_.front();
  task->status = Unpack(result, *task);
  track_.Record(*task, result.timing());
  const bool clears = task == clearing_wait_;
  const bool acknowledge =
      acknowledged_ == answered_ && (result.code() == 0 || clears);
  failed_ = result.code() != 0 && task->kind != v1::Command::kWait;
  unacknowledged_bytes_ += kBytesPerResult + result.memcpy_2d().data().size();
  bytes_in_flight_ -= task->bytes;
  if (clears) {
    clearing_wait_ = nullptr;
  } else {
    ended_.push_back(task);
  }
  tasks_.pop_front();
  --sent_;
  ++answered_;
  if (acknowledge) acknowledged_ = answered_;
}

void Lane::Recover() {
  const absl::Status status =
      stream_->FinishExpecting(/*all_replies_read=*/false);
  const size_t sent = sent_ - (clearing_wait_ && sent_ > 0 ? 1 : 0);
  Replace(nullptr);
  const bool broke = channel_->IsBroken();
  if (const absl::Status lost = link_.Report(*channel_, status); !lost.ok()) {
    return Drop(lost);
  }
  if (tasks_.empty()) return;
  if (asking_ && absl::IsInvalidArgument(status)) return Drop(status);
  // ABORTED means that a stream of a broken connection has opened late. And of
  // several commands, the daemon may have taken all but the last.
  in_doubt_ |=
      asking_ || MayBeBreak(status) || absl::IsAborted(status) || sent > 1;
  const bool patient = std::ranges::any_of(
      tasks_, [](const TaskPtr& task) { return !task->blocking; });
  if (!in_doubt_ && !patient) return Drop(status);
  // A long launch may outlast any number of connections.
  if (broke) retries_.Progress();
  // A daemon that is full is alive, and will have room again.
  const absl::Status next = absl::IsResourceExhausted(status)
                                ? retries_.WaitForRoom()
                                : retries_.Next(status);
  if (!next.ok()) Drop(next);
}

void Lane::Drop(const absl::Status& why) {
  Replace(nullptr);
  // Whether or not a clearing wait was taken, its place goes to one again.
  if (clearing_wait_) {
    failed_ = true;
    clearing_wait_ = nullptr;
    tasks_.pop_front();
  }
  for (TaskPtr& task : tasks_) {
    if (task->lends_memory && absl::IsNotFound(why)) {
      connection_.host_heap()->Sever(task->request);
    }
    task->status = why;
    ended_.push_back(std::move(task));
  }
  tasks_.clear();
  in_doubt_ = false;
  dropped_ = why;
}

absl::StatusOr<const v1::Result*> Lane::Run() {
  dropped_ = absl::OkStatus();
  const Instant start = track_.Now();
  std::vector<TaskPtr> tasks;
  tasks.reserve(batch_.commands_size());
  for (const v1::Command& command : batch_.commands()) {
    tasks.push_back(TaskFor(command));
  }
  Discard();
  for (const TaskPtr& task : tasks) RETURN_IF_ERROR(CheckSize(*task));
  const absl::Status pushed = WithoutUnwinding(link_, [&] {
    for (const TaskPtr& task : tasks) {
      task->blocking = true;
      task->called = start;
      Push(task);
    }
    return absl::OkStatus();
  });
  if (!pushed.ok()) Drop(pushed);
  while (busy()) Step(Pace::kSpin);
  ended_.clear();
  RETURN_IF_ERROR(dropped_);
  for (const TaskPtr& task : tasks) RETURN_IF_ERROR(task->status);
  return &*response_.results().rbegin();
}

absl::Status Lane::CheckSize(const Task& task) const {
  const uint64_t limit = link_.limits().max_batch_bytes();
  if (task.request.size() + BatchWriter::kLargestOrder <= limit) {
    return absl::OkStatus();
  }
  return Exhausted("a command of ",
                   task.request.size() + BatchWriter::kLargestOrder,
                   " bytes is past the limit of ", limit);
}

absl::Status Lane::BeginCopy(v1::Order& order) {
  if (failed_) {
    Add(&v1::Command::mutable_wait);
    RETURN_IF_ERROR(Run().status());
  }
  acknowledged_ = answered_;
  order.set_queue(queue_);
  order.set_sequence(answered_ + 1);
  order.set_acknowledged(answered_);
  return link_.Check();
}

void Lane::EndCopy(bool acknowledge) {
  acknowledged_ = ++answered_;
  if (!acknowledge) return;
  link_.KeepAcknowledging(queue_, answered_);
  unacknowledged_bytes_ += kChunkBytes;
  while (writing_) Step(Pace::kSleep);
  if (closed_) Recover();
  wants_bulk_ = false;
  Attach(Pace::kSleep);
  while (busy()) Step(Pace::kSleep);
  if (closed_) Recover();
}

// A wait that acknowledges the copy is refused unless the copy has ended, and
// then gives its result. It also keeps a late call from starting it again.
absl::StatusOr<std::optional<absl::Status>> Lane::AskAboutCopy() {
  ++answered_;
  Add(&v1::Command::mutable_wait);
  asking_ = true;
  const absl::Status result = Run().status();
  asking_ = false;
  if (dropped_.ok()) return std::optional(result);
  acknowledged_ = --answered_;
  if (absl::IsInvalidArgument(dropped_)) return std::optional<absl::Status>();
  return dropped_;
}

absl::Status Lane::SkipCopy() {
  // One for the copy's place, and one for that of the question about it.
  Add(&v1::Command::mutable_wait);
  Add(&v1::Command::mutable_wait);
  asking_ = true;
  absl::Status status = Run().status();
  asking_ = false;
  return status.ok() ? status : link_.Lose(status.message());
}

bool Lane::AbandonCopy() {
  const std::optional<uint64_t> queue = connection_.TakeSpareQueue();
  if (!queue) return false;
  queue_ = *queue;
  acknowledged_ = answered_ = 0;
  return true;
}

}  // namespace polaris::internal
