#include "client/queue/reliable_queue.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "client/transport/channel.h"
#include "proto/errors.h"
#include "proto/protocol.h"

namespace polaris::internal {
namespace {

// The daemon starts on one message while the next is on its way.
constexpr size_t kMessageBytes = 256 * kKiB;
// An acknowledgement usually rides on the next command. Past this it gets a
// message of its own. It is more than one result holds, so that a blocking call
// needs no second message.
constexpr uint64_t kMostUnacknowledgedBytes = 130 * kKiB;
constexpr uint64_t kBytesPerResult = 512;

// Moves what a result returns to where the command's caller wants it.
absl::Status Unpack(v1::Result& result, Command& command) {
  if (result.code() != 0) return StatusOf(result);
  command.outcome.number = result.has_malloc() ? result.malloc().handle()
                           : result.has_fix_address()
                               ? result.fix_address().address()
                               : result.access_register().value();
  if (result.has_run_kernel()) {
    v1::RunKernelResponse& ran = *result.mutable_run_kernel();
    command.outcome.launch = {std::move(*ran.mutable_compute_unit()),
                              Span(ran.queue_ns()), Span(ran.device_ns())};
  }
  std::optional<HostCursor>& destination = command.request.destination;
  if (!destination) return absl::OkStatus();
  const std::string& data = result.memcpy_2d().data();
  ByteReader reader(AsBytes(data.data(), data.size()));
  RETURN_IF_ERROR(destination->Scatter(reader));
  if (destination->remaining() == 0) return absl::OkStatus();
  return absl::InternalError("the daemon sent too few bytes");
}

}  // namespace

void ReliableQueue::Append(CommandPtr command) {
  command->outcome.failure = failure_;
  command->outcome.skipped = failure_ != nullptr;
  waiting_.push_back(std::move(command));
  EndSkipped();
}

const CommandPtr* ReliableQueue::NextToNumber() const {
  if (waiting_.empty()) return nullptr;
  const CommandPtr& next = waiting_.front();
  if (in_flight_.empty()) return &next;
  const auto& [last, role] = in_flight_.back();
  // After a failure, all that is in flight must end first. And the daemon runs
  // what follows a wait even if something before the wait fails, which only the
  // wait's result shows.
  const bool held = next->request.streamed_copy || last->outcome.failure ||
                    (role == InFlight::Role::kUser &&
                     last->request.kind == v1::Command::kWait);
  return held ? nullptr : &next;
}

void ReliableQueue::Number() {
  if (in_flight_.empty()) AcknowledgeFailure();
  if (std::exchange(daemon_is_skipping_, false)) {
    PutInFlight(Command::Make("Wait", v1::Command::kWait, v1::WaitRequest()),
                InFlight::Role::kClearsFailure);
  }
  if (waiting_.front()->request.streamed_copy) return;
  PutInFlight(std::move(waiting_.front()), InFlight::Role::kUser);
  waiting_.pop_front();
}

CommandPtr ReliableQueue::HeadIfIdle() const {
  return in_flight_.empty() && !waiting_.empty() ? waiting_.front() : nullptr;
}

void ReliableQueue::EndHead(const absl::Status& status,
                            std::vector<CommandPtr> dependencies) {
  ended_.push_back(std::move(waiting_.front()));
  waiting_.pop_front();
  if (!status.ok()) Fail(*ended_.back(), status, std::move(dependencies));
  EndSkipped();
}

CommandPtr ReliableQueue::FindLast(
    absl::FunctionRef<bool(const Command&)> matches) const {
  for (auto each = waiting_.rbegin(); each != waiting_.rend(); ++each) {
    if (matches(**each)) return *each;
  }
  for (auto each = in_flight_.rbegin(); each != in_flight_.rend(); ++each) {
    if (each->role == InFlight::Role::kUser && matches(*each->command)) {
      return each->command;
    }
  }
  return nullptr;
}

void ReliableQueue::OnSessionLost(const absl::Status& why) {
  while (!in_flight_.empty()) {
    const auto [command, role] = TakeOldest();
    if (role != InFlight::Role::kUser) continue;
    if (command->request.revoke_memory) command->request.revoke_memory();
    Fail(*command, why, {});
    ended_.push_back(command);
  }
  while (!waiting_.empty()) EndHead(why);
  sent_ = unacknowledged_bytes_ = 0;
}

std::optional<Batch> ReliableQueue::TakeBatch() {
  if (sent_ == in_flight_.size() && (sent_ > 0 || !OwesAcknowledgement())) {
    return std::nullopt;
  }
  Batch batch{{id_, answered_ + sent_ + 1}, acknowledged_, {}};
  for (size_t bytes = 0;
       sent_ < in_flight_.size() && batch.commands.size() < kMaxBatchCommands;
       ++sent_) {
    Command& command = *in_flight_[sent_].command;
    const size_t size = EncodedSizeBound(command);
    if (bytes > 0 && bytes + size > kMessageBytes) break;
    bytes += size;
    batch.commands.push_back(&command);
  }
  if (acknowledged_ == answered_) unacknowledged_bytes_ = 0;
  return batch;
}

absl::Status ReliableQueue::OnResult(v1::Result& result) {
  if (sent_ == 0 || result.id().sequence() != answered_ + 1) {
    return absl::InternalError("the daemon answered out of order");
  }
  auto [command, role] = TakeOldest();
  const absl::Status status = Unpack(result, *command);
  // A clearing wait only repeats a failure, and a copy goes on after its call
  // is cancelled.
  const bool failed =
      !status.ok() && role != InFlight::Role::kClearsFailure &&
      !(role == InFlight::Role::kCancelsCopy && absl::IsCancelled(status));
  daemon_is_skipping_ = failed && result.code() != 0 &&
                        command->request.kind != v1::Command::kWait;
  if (acknowledged_ == answered_ && !failed) ++acknowledged_;
  ++answered_;
  ++answered_on_stream_;
  --sent_;
  unacknowledged_bytes_ += kBytesPerResult + result.memcpy_2d().data().size();

  if (role == InFlight::Role::kUser) {
    if (failed) Fail(*command, status, command->waits.in_daemon);
    ended_.push_back(std::move(command));
    EndSkipped();
  } else if (failed) {
    EndHead(status);
  }
  return absl::OkStatus();
}

void ReliableQueue::OnStreamEnd(const absl::Status& status) {
  const std::optional<uint64_t> taken = CommandsTaken(status);
  const uint64_t unanswered = taken ? *taken - answered_on_stream_ : sent_;
  maybe_taken_ = std::max(maybe_taken_, answered_ + unanswered);
  sent_ = answered_on_stream_ = 0;

  const auto wants_refusal = [](const InFlight& each) {
    return each.role == InFlight::Role::kClearsFailure ||
           each.command->request.blocking;
  };
  if (!taken || !absl::IsResourceExhausted(status) ||
      maybe_taken_ > answered_ || in_flight_.empty() ||
      !std::ranges::all_of(in_flight_, wants_refusal)) {
    return;
  }
  // The daemon has never seen these numbers, so later commands can have them.
  for (; !in_flight_.empty(); in_flight_.pop_back()) {
    const auto& [command, role] = in_flight_.back();
    daemon_is_skipping_ |= role == InFlight::Role::kClearsFailure;
    if (role == InFlight::Role::kUser) waiting_.push_front(command);
  }
  data_bytes_in_flight_ = 0;
  EndHead(status);
}

v1::Order ReliableQueue::OrderForCopy() const {
  v1::Order order;
  order.set_queue(id_);
  order.set_sequence(answered_ + 1);
  order.set_acknowledged(answered_);
  return order;
}

bool ReliableQueue::IsFateUnknown(const absl::Status& status) {
  // gRPC too ends calls with RESOURCE_EXHAUSTED, when it is short of memory.
  return !CommandsTaken(status) &&
         (IsConnectionFailure(status) ||
          (absl::IsResourceExhausted(status) && !DetailOf(status)));
}

void ReliableQueue::OnCopyCallEnd(const absl::Status& status,
                                  bool is_download) {
  if (IsFateUnknown(status)) {
    return PutInFlight(
        Command::Make("Cancel", v1::Command::kCancel, v1::CancelRequest()),
        InFlight::Role::kCancelsCopy);
  }
  if (!CommandsTaken(status)) {
    acknowledged_ = ++answered_;
    daemon_is_skipping_ = !status.ok();
    // The daemon holds a download's memory until it is acknowledged.
    if (status.ok() && is_download) unacknowledged_bytes_ += kChunkBytes;
  }
  if (!status.ok()) EndHead(status);
}

bool ReliableQueue::OwesAcknowledgement() const {
  return unacknowledged_bytes_ > kMostUnacknowledgedBytes &&
         acknowledged_ == answered_;
}

void ReliableQueue::PutInFlight(CommandPtr command, InFlight::Role role) {
  command->set_id({id_, answered_ + in_flight_.size() + 1});
  data_bytes_in_flight_ += command->request.data_bytes;
  in_flight_.push_back({std::move(command), role});
}

ReliableQueue::InFlight ReliableQueue::TakeOldest() {
  InFlight oldest = std::move(in_flight_.front());
  in_flight_.pop_front();
  data_bytes_in_flight_ -= oldest.command->request.data_bytes;
  return oldest;
}

void ReliableQueue::Fail(Command& command, const absl::Status& status,
                         std::vector<CommandPtr> dependencies) {
  if (command.outcome.failure) return;
  failure_.reset(new Failure{status, std::move(dependencies)});
  command.outcome.failure = failure_;
  const auto skip = [this](Command& later) {
    later.outcome.failure = failure_;
    later.outcome.skipped = true;
  };
  for (const InFlight& later : in_flight_) skip(*later.command);
  for (const CommandPtr& later : waiting_) skip(*later);
}

void ReliableQueue::EndSkipped() {
  while (in_flight_.empty() && !waiting_.empty() &&
         waiting_.front()->outcome.skipped) {
    ended_.push_back(std::move(waiting_.front()));
    waiting_.pop_front();
  }
}

}  // namespace polaris::internal
