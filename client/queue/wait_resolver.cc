#include "client/queue/wait_resolver.h"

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
    if (other->done()) return other->succeeded();
    if (relation(*other) == Relation::kSameQueue) return true;
    if (relation(*other) == Relation::kOtherSession ||
        command->request.streamed_copy ||
        waits.in_daemon.size() == kMostWaits || !other->AddDependent(command)) {
      return false;
    }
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
