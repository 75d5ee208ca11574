#include "client/queue/queue_pool.h"

#include <algorithm>
#include <cstdio>

#include "base/status.h"
#include "base/text.h"
#include "client/boundary/process.h"

namespace polaris::internal {

void QueuePool::Releaser::operator()(QueueDriver* driver) const {
  const ApiCallScope scope;
  if (Unusable()) return;
  driver->Drain();
  MutexLock lock(pool->mutex_);
  pool->idle_.push_back(driver);
}

QueuePool::~QueuePool() {
  for (const auto& driver : all_) driver->Disconnect();
}

absl::StatusOr<QueuePool::Queue> QueuePool::Take(uint64_t spare) {
  RETURN_IF_ERROR(context_.carrier.Check());
  const uint64_t limit = context_.limits.max_queues();
  MutexLock lock(mutex_);
  if (all_.size() - idle_.size() + spare >= limit) {
    return Exhausted("past the limit of ", limit - spare,
                     " queues in use at once");
  }
  if (idle_.empty()) {
    // So that giving a queue back cannot fail.
    idle_.reserve(all_.size() + 1);
    all_.push_back(std::make_shared<QueueDriver>(context_, all_.size() + 1));
    idle_.push_back(all_.back().get());
  }
  Queue queue(idle_.back(), {this});
  idle_.pop_back();
  return queue;
}

std::vector<CommandPtr> QueuePool::LastUses(std::vector<uint64_t> handles) {
  std::vector<CommandPtr> uses;
  if (context_.queued_bytes == 0) return uses;
  std::ranges::sort(handles);
  const auto matches = [&](const Command& command) {
    return !command.request.blocking &&
           std::ranges::any_of(command.request.handles, [&](uint64_t handle) {
             return std::ranges::binary_search(handles, handle);
           });
  };
  for (const auto& driver : All()) {
    if (CommandPtr use = driver->FindLast(matches))
      uses.push_back(std::move(use));
  }
  return uses;
}

// Other threads may go on queueing, or be in a blocking call that never ends.
void QueuePool::FinishQueuedWork() {
  for (const auto& driver : All()) {
    const CommandPtr last = driver->FindLast(
        [](const Command& command) { return !command.request.blocking; });
    if (last) QueueDriver::Await(*last);
    if (const absl::Status failure = driver->TakeUnreportedFailure();
        !failure.ok()) {
      std::fprintf(
          stderr,
          "polaris: a queued command failed, and no call waited for it: %s\n",
          Printable(failure.message()).c_str());
    }
  }
}

std::vector<std::shared_ptr<QueueDriver>> QueuePool::All() {
  MutexLock lock(mutex_);
  return all_;
}

}  // namespace polaris::internal
