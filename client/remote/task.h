#ifndef CLIENT_REMOTE_TASK_H_
#define CLIENT_REMOTE_TASK_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "base/clock.h"
#include "client/remote/host_rows.h"
#include "polaris/types.h"
#include "polaris/v1/accelerator.pb.h"

namespace polaris::internal {

class Lane;
class Pipeline;
struct Task;

using TaskPtr = std::shared_ptr<Task>;

// What made a queue skip its commands.
struct Failure {
  Failure(absl::Status cause, std::vector<TaskPtr> others)
      : status(std::move(cause)), suspects(std::move(others)) {}

  absl::Status status;
  // Tasks of other queues. If one of them failed, that is the real cause.
  std::vector<TaskPtr> suspects;
  // Whether a caller has been given it, through any queue.
  mutable std::atomic<bool> known = false;
  // Whether that was through its own queue, which then skips no more for it.
  mutable std::atomic<bool> taken = false;
};

// A command of a session.
struct Place {
  uint64_t queue = 0;
  // 0 until it has one.
  uint64_t sequence = 0;
};

// One command, from the call that makes it until its last Event is gone.
struct Task {
  // `message` is the request of this kind, with no order. `name` is a literal.
  static TaskPtr Make(const char* name, v1::Command::RequestCase kind,
                      const google::protobuf::MessageLite& message) {
    auto task = std::make_shared<Task>();
    task->name = name;
    task->kind = kind;
    task->request = message.SerializeAsString();
    return task;
  }

  // Its maker sets these.
  const char* name = "";
  v1::Command::RequestCase kind = v1::Command::REQUEST_NOT_SET;
  std::string request;
  // In place of a request: work that needs the lane to itself.
  std::function<absl::Status(Lane&, const Task&)> job;
  // The buffers that it uses.
  absl::InlinedVector<uint64_t, 4> handles;
  // Where the data of its result goes.
  std::optional<Cursor> destination;
  // The data in its request or its result.
  uint64_t bytes = 0;
  // At least what it holds in the daemon, beside its request and its result.
  uint64_t overhead = kKiB;
  // The daemon writes the caller's memory itself.
  bool lends_memory = false;
  // It is a later piece of the same call as the task before it.
  bool continues = false;
  // Its caller waits, and would rather be refused than wait for room.
  bool blocking = false;
  // It starts after these have ended, and fails if one of them does.
  std::vector<TaskPtr> after;
  // Whether the later tasks of its queue must wait for those too. If it fails
  // or is skipped, they then inherit the waits that it has not seen through.
  bool passes_waits_on = true;
  // It starts after these have ended, however they do.
  std::vector<TaskPtr> behind;
  // Only for a trace.
  std::string kernel;
  Instant called;

  // The lane sets these.
  Instant sent;
  absl::Status status;
  LaunchInfo launch;

  // The pipeline sets these. Once `done` is set, only `excused` changes.
  std::shared_ptr<Pipeline> pipeline;
  uint64_t cost = 0;
  // Those of `after` that the daemon waits for.
  std::vector<TaskPtr> awaited;
  // Set if it failed or was skipped.
  std::shared_ptr<const Failure> failure;
  bool skipped = false;
  std::atomic<bool> done = false;
  // Whether a caller that depends on this very task has been told of a failure.
  std::atomic<bool> excused = false;

  // Other threads use these. No lock is taken while this one is held, and it is
  // held to set `done`.
  std::mutex mutex;
  Place place;
  // Those that have it in `awaited`.
  std::vector<TaskPtr> dependents;
  // See Pipeline::OnEnd().
  std::vector<std::function<void()>> on_end;
};

}  // namespace polaris::internal

#endif  // CLIENT_REMOTE_TASK_H_
