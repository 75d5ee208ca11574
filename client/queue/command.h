#ifndef CLIENT_QUEUE_COMMAND_H_
#define CLIENT_QUEUE_COMMAND_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "base/mutex.h"
#include "client/queue/host_rows.h"
#include "polaris/types.h"
#include "polaris/v1/accelerator.pb.h"

namespace polaris::internal {

class Command;
class QueueDriver;
class StreamedCopy;
using CommandPtr = std::shared_ptr<Command>;

// What a command asks of the daemon. Its maker fills this in.
struct Request {
  // The field of v1::Command, and its message in wire format, with no Order.
  v1::Command::RequestCase kind = v1::Command::REQUEST_NOT_SET;
  std::string encoded = {};
  // In place of those two, for a copy whose bytes travel on calls of their own.
  std::shared_ptr<StreamedCopy> streamed_copy = {};
  // If set, this gets the first try at that copy. See CopyInStripes().
  std::function<std::optional<absl::Status>()> copy_in_stripes = {};
  // The buffers that it uses.
  absl::InlinedVector<uint64_t, 4> handles = {};
  // How many bytes of data are in the request, or will be in the result.
  uint64_t data_bytes = 0;
  // Where the data of the result goes.
  std::optional<HostCursor> destination = {};
  // At least what it holds in the daemon, beside its request and its result.
  uint64_t overhead = kKiB;
  // Set if the daemon writes the caller's memory itself. It is called if the
  // session is lost with the command unanswered, and must stop such writes.
  std::function<void()> revoke_memory = {};
  // It is a later piece of the same call as the command before it.
  bool continues_call = false;
  // Its caller waits for it, and would rather be refused than wait for room.
  bool blocking = false;
};

// Why a queue skips commands. The failed command and the skipped ones share it.
struct Failure {
  absl::Status status;
  // The commands of other queues that the failed one waited for. If one of them
  // failed, that is the real cause.
  std::vector<CommandPtr> dependencies;
  // Whether the program has been told, through any queue.
  mutable std::atomic<bool> reported = false;
};

// How a command ended.
struct Outcome {
  // Null if it succeeded.
  std::shared_ptr<const Failure> failure;
  // Whether `failure` is that of an earlier command.
  bool skipped = false;
  LaunchInfo launch;
  // A new handle, an address, or what a register held.
  uint64_t number = 0;
};

// The commands of other queues that a command starts after.
struct Waits {
  // It fails if one of these does.
  std::vector<CommandPtr> dependencies;
  // Dependencies that were moved here go into its Order, and the daemon waits.
  std::vector<CommandPtr> in_daemon;
  // It does not matter how these end.
  std::vector<CommandPtr> barriers;
};

// A command's place in the daemon's queues.
struct CommandId {
  uint64_t queue = 0;
  // 0 until it has a place.
  uint64_t sequence = 0;
};

// One command, from the call that makes it until its last Event is gone. From
// when it is queued until done(), its data members belong to its queue's
// driver. After that they never change. Its functions are thread-safe.
class Command {
 public:
  // `trace_name` is what a trace calls it, and `message` has no Order.
  static CommandPtr Make(const char* trace_name, v1::Command::RequestCase kind,
                         const google::protobuf::MessageLite& message);

  bool done() const { return done_; }
  bool succeeded() const { return done() && !outcome.failure; }
  bool failed() const { return done() && outcome.failure; }

  CommandId id() const;
  void set_id(CommandId id);

  // Notes that the daemon will hold `dependent` back for this command. Returns
  // false, and notes nothing, if this one is done.
  bool AddDependent(CommandPtr dependent);

  // Runs `action` once the command is done, perhaps at once. That may be under
  // a driver's lock, so all that it may do is hand work to another thread.
  void OnDone(std::function<void()> action);

  // Releases all but the outcome, makes done() true, and returns the
  // dependents.
  std::vector<CommandPtr> MarkDone();

  Request request;
  Waits waits;
  Outcome outcome;
  std::shared_ptr<QueueDriver> driver;
  struct {
    std::string name;
    Instant called, sent;
  } trace;

 private:
  // No other lock is taken while this one is held.
  mutable Mutex mutex_;
  std::atomic<bool> done_ = false;
  CommandId id_ ABSL_GUARDED_BY(mutex_);
  std::vector<CommandPtr> dependents_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::function<void()>> on_done_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace polaris::internal

#endif  // CLIENT_QUEUE_COMMAND_H_
