// The daemon's side of queues, as the Order message describes it, with no
// threads.
#ifndef CLIENT_QUEUE_MODEL_DAEMON_TEST_H_
#define CLIENT_QUEUE_MODEL_DAEMON_TEST_H_

#include <algorithm>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "base/status.h"
#include "proto/errors.h"

namespace polaris::internal {

// One Submit stream, with the messages that are on their way.
struct ModelStream {
  std::deque<v1::SubmitRequest> requests;
  std::deque<v1::Result> results;
  // Set once the daemon has ended it.
  std::optional<absl::Status> status;
  // Higher for each stream that reaches the daemon later; 0 before that.
  uint64_t number = 0;
  uint64_t commands_taken = 0;
};

// Its only work is a Memset, whose `size` names it and whose `value` makes it
// fail.
class ModelDaemon {
 public:
  // Takes the stream's next request. It has room for `room` new commands.
  void Receive(const std::shared_ptr<ModelStream>& stream, int room) {
    const v1::SubmitRequest request = std::move(stream->requests.front());
    stream->requests.pop_front();
    if (stream->status) return;
    if (stream->number == 0) stream->number = ++streams_;
    absl::Status status;
    for (const v1::CommandId& last : request.acknowledged()) {
      status.Update(Enter(last.queue(), last.sequence(), stream->number));
    }
    for (const v1::Command& command : request.commands()) {
      if (status.ok())
        status = room-- > 0 ? Admit(command, stream) : Exhausted("no room");
      stream->commands_taken += status.ok();
    }
    if (!status.ok())
      stream->status = WithCommandsTaken(status, stream->commands_taken);
  }

  // One call of a streamed copy, whose work is named `name`. Unless it is
  // `whole`, it does its work but never ends.
  absl::Status Copy(const v1::Order& order, uint64_t name, bool fails,
                    bool whole) {
    RETURN_IF_ERROR(Enter(order.queue(), order.acknowledged(), 0));
    Queue& queue = queues_[order.queue()];
    if (order.sequence() <= queue.acknowledged ||
        queue.places.contains(order.sequence())) {
      return absl::CancelledError();
    }
    if (order.sequence() != queue.ended + 1 || !queue.failure.ok()) {
      return absl::InternalError("a copy came before its queue was ready");
    }
    queue.places[order.sequence()].is_copy = true;
    if (!fails) work.push_back(name);
    absl::Status status = fails ? Invalid("it failed") : absl::OkStatus();
    if (whole || fails) End(order.queue(), status);
    return status;
  }

  // Runs the queue's next command, if it can.
  void Step(uint64_t id) {
    Queue& queue = queues_[id];
    const auto found = queue.places.find(queue.ended + 1);
    if (found == queue.places.end()) return;
    const Place& place = found->second;
    if (place.cancelled) return End(id, absl::CancelledError());
    if (place.is_copy || place.awaited > 0) return;
    absl::Status status = place.dependency_failed
                              ? absl::AbortedError("a dependency failed")
                              : absl::OkStatus();
    if (!queue.failure.ok()) status = absl::AbortedError("skipped");
    const bool wait = place.command.has_wait();
    if (status.ok() && !wait) {
      work.push_back(place.command.memset().size());
      if (place.command.memset().value() != 0) status = Invalid("it failed");
    }
    End(id, status);
    if (wait) queue.failure = absl::OkStatus();
  }

  // The names of all work that was done, in order.
  std::vector<uint64_t> work;

 private:
  struct Place {
    v1::Command command;
    std::shared_ptr<ModelStream> stream;
    std::optional<v1::Result> result;
    int awaited = 0;
    bool dependency_failed = false, cancelled = false, is_copy = false;
  };
  struct Queue {
    std::map<uint64_t, Place> places;
    // By the number that they wait for.
    std::multimap<uint64_t, Place*> dependents;
    uint64_t ended = 0, acknowledged = 0, newest_stream = 0;
    absl::Status failure;
  };

  absl::Status Enter(uint64_t id, uint64_t acknowledged, uint64_t stream) {
    Queue& queue = queues_[id];
    if (stream != 0 && stream < queue.newest_stream)
      return absl::AbortedError("superseded");
    queue.newest_stream = std::max(queue.newest_stream, stream);
    if (acknowledged > queue.ended)
      return absl::InternalError("acknowledged too soon");
    queue.acknowledged = std::max(queue.acknowledged, acknowledged);
    queue.places.erase(queue.places.begin(),
                       queue.places.upper_bound(acknowledged));
    return absl::OkStatus();
  }

  absl::Status Admit(const v1::Command& command,
                     const std::shared_ptr<ModelStream>& stream) {
    const v1::Order& order = command.has_wait()     ? command.wait().order()
                             : command.has_cancel() ? command.cancel().order()
                                                    : command.memset().order();
    RETURN_IF_ERROR(Enter(order.queue(), order.acknowledged(), stream->number));
    Queue& queue = queues_[order.queue()];
    if (order.sequence() <= queue.acknowledged)
      return Invalid("already acknowledged");
    const auto [found, is_new] = queue.places.try_emplace(order.sequence());
    Place& place = found->second;
    place.cancelled |= command.has_cancel();
    if (place.result) {
      stream->results.push_back(*place.result);
      return absl::OkStatus();
    }
    if (place.stream && place.stream != stream && !place.stream->status) {
      place.stream->status = absl::AbortedError("superseded");
    }
    place.stream = stream;
    if (!is_new) return absl::OkStatus();
    place.command = command;
    for (const v1::CommandId& other : order.wait_for()) {
      Queue& theirs = queues_[other.queue()];
      if (other.sequence() > theirs.ended) {
        theirs.dependents.emplace(other.sequence(), &place);
        ++place.awaited;
      } else if (other.sequence() > theirs.acknowledged) {
        place.dependency_failed |=
            theirs.places[other.sequence()].result->code() != 0;
      }
    }
    return absl::OkStatus();
  }

  void End(uint64_t id, const absl::Status& status) {
    Queue& queue = queues_[id];
    Place& place = queue.places[++queue.ended];
    place.result = ResultOf(status);
    place.result->mutable_id()->set_sequence(queue.ended);
    if (place.stream && !place.stream->status)
      place.stream->results.push_back(*place.result);
    if (!absl::IsCancelled(status)) queue.failure.Update(status);
    while (const auto dependent = queue.dependents.extract(queue.ended)) {
      --dependent.mapped()->awaited;
      dependent.mapped()->dependency_failed |= !status.ok();
    }
  }

  std::map<uint64_t, Queue> queues_;
  uint64_t streams_ = 0;
};

}  // namespace polaris::internal

#endif  // CLIENT_QUEUE_MODEL_DAEMON_TEST_H_
