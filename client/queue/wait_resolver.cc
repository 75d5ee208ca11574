#include "client/queue/wait_resolver.h"

#include <algorithm>

#include "client/queue/batch.h"

namespace polaris::internal {

bool WaitResolver::Resolve(
    const CommandPtr& command,
    absl::FunctionRef<Relation(const Command&)> relation) {
  Waits& waits = command->waits;
  for (CommandPtr& other : dependents_)
    waits.barriers.push_back(std::move(other));
  dependents_.clear();
  for (CommandPtr& other : inherited_) {
    // A failure that the program has been told of does not fail it again.
    if (other->failed() && other->outcome.failure->reported) continue;
    waits.dependencies.push_back(std::move(other));
  }
  inherited_.clear();

  std::erase_if(waits.barriers,
                [](const CommandPtr& other) { return other->done(); });
  if (!waits.barriers.empty()) return false;
  std::erase_if(waits.dependencies, [&](const CommandPtr& other) {
    return other->done() ? other->succeeded()
                         : relation(*other) == Relation::kSameQueue;
  });
  // The daemon takes all of them or none. A dependent that stayed here could
  // hold up the failed command's queue, and wait for that queue itself.
  const auto daemon_can_wait = [&](const CommandPtr& other) {
    return !command->request.streamed_copy && !other->done() &&
           other->id().sequence != 0 &&
           relation(*other) == Relation::kSameSession;
  };
  if (waits.dependencies.size() > kMostWaits ||
      !std::ranges::all_of(waits.dependencies, daemon_can_wait)) {
    return false;
  }
  // One that has ended just now stays, and holds the command only until the
  // next call.
  std::erase_if(waits.dependencies, [&](const CommandPtr& other) {
    if (!other->AddDependent(command)) return false;
    waits.in_daemon.push_back(other);
    return true;
  });
  return waits.dependencies.empty();
}

void WaitResolver::Complete(Command& command) {
  if (!command.outcome.failure) {
    command.MarkDone();
    return;
  }
  for (const auto* waits :
       {&command.waits.dependencies, &command.waits.in_daemon}) {
    for (const CommandPtr& other : *waits) {
      // One of this queue has ended before, and the queue reports its failure.
      if (other->driver != command.driver && !other->succeeded()) {
        inherited_.push_back(other);
      }
    }
  }
  for (CommandPtr& other : command.MarkDone())
    dependents_.push_back(std::move(other));
}

}  // namespace polaris::internal
