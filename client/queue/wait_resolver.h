#ifndef CLIENT_QUEUE_WAIT_RESOLVER_H_
#define CLIENT_QUEUE_WAIT_RESOLVER_H_

#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "client/queue/command.h"

namespace polaris::internal {

// Orders one queue's commands after those of other queues. Where it can, it has
// the daemon do the waiting, which saves a round trip. Not thread-safe.
//
// A command only ever waits for commands that were queued before it, so queues
// cannot deadlock.
class WaitResolver {
 public:
  enum class Relation { kSameQueue, kSameSession, kOtherSession };

  // For the queue's next command: drops the waits that are over, and moves to
  // `in_daemon` those that the daemon can take. Returns whether none is left
  // for the client, so that the command can be sent.
  bool Resolve(const CommandPtr& command,
               absl::FunctionRef<Relation(const Command&)> relation);

  // Marks a command of the queue as done, once it has ended.
  void Complete(Command& command);

  // Whether a failed command has dependents that may not have reached the
  // daemon.
  bool has_dependents() const { return !dependents_.empty(); }

  // For a queue that is closed: forgets all, and returns those dependents.
  std::vector<CommandPtr> Reset() {
    inherited_.clear();
    return std::exchange(dependents_, {});
  }

 private:
  // The next command makes the daemon forget the failure, so it waits for
  // these.
  std::vector<CommandPtr> dependents_;
  // What failed or skipped commands were to wait for. The next one waits
  // instead.
  std::vector<CommandPtr> inherited_;
};

}  // namespace polaris::internal

#endif  // CLIENT_QUEUE_WAIT_RESOLVER_H_
