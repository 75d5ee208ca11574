#include "client/compat/pipelined_calls.h"

#include <algorithm>
#include <atomic>
#include <optional>
#include <string>
#include <utility>

namespace polaris::compat {
namespace {

// A std::thread::id passes to a new thread, which would inherit a failure.
uint64_t ThisThread() {
  static std::atomic<uint64_t> threads = 0;
  thread_local const uint64_t number = ++threads;
  return number;
}

bool IsLost(const Device& device) {
  polaris_error_t* const error =
      polaris_device_check_session(device.c_handle());
  const bool lost = error != nullptr;
  polaris_error_destroy(error);
  return lost;
}

// Waits for the event, and returns its failure.
std::optional<Error> FailureOf(const polaris_event_t* event,
                               const std::string& prefix = "") {
  try {
    internal::Check(polaris_event_peek(event));
    return std::nullopt;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kSessionLost) return error;
    return Error(error.code(), prefix + error.what());
  }
}

}  // namespace

void PipelinedCalls::Run(const Device& device, ContextId context,
                         std::span<const Use> uses, bool defer, Work work) {
  const QueuePtr own = TakeQueue(device);
  std::optional<Queue> spare;
  Queue& queue = own ? own->queue : spare.emplace(device.CreateQueue());
  Calls dependencies;
  MutexLock lock(mutex_);
  for (const Use& use : uses) {
    const auto found = uses_.find(use.block);
    if (found == uses_.end()) continue;
    for (const auto& [other, wrote] : found->second) {
      if ((!own || other->queue != own->id) && (use.written || wrote) &&
          !other->excused && !IsSettled(*other)) {
        dependencies.push_back(other);
      }
    }
  }
  // A thread that only feeds others would never wait, and so never recover.
  defer = defer && own && !own->reported_elsewhere;
  lock.Unlock();

  const auto call = defer ? std::make_shared<Call>() : nullptr;
  try {
    for (const auto& other : dependencies) {
      internal::Check(polaris_queue_wait_for(queue.c_handle(), other->event));
    }
    if (!defer) return work(queue, POLARIS_BLOCKING, nullptr);
    work(queue, POLARIS_DETACHED, &call->event);
  } catch (const Error&) {
    ThrowQueuedFailure(own, dependencies);
    throw;
  }
  call->queue = own->id;
  call->context = context;
  MutexLock again(mutex_);
  if (!HasFailed(*own))
    own->unconfirmed.emplace_back(call, std::move(dependencies));
  own->last_calls[context] = call;
  for (const Use& use : uses) {
    auto& earlier = uses_[use.block];
    std::erase_if(earlier, [&](const auto& each) {
      mutex_.AssumeHeld();
      const auto& [other, wrote] = each;
      return (other->queue == own->id && (use.written || !wrote)) ||
             other->excused || IsSettled(*other);
    });
    earlier.emplace_back(call, use.written);
  }
}

void PipelinedCalls::ThrowQueuedFailure(const QueuePtr& own,
                                        const Calls& dependencies) {
  MutexLock lock(mutex_);
  std::shared_ptr<Call> cause =
      own && HasFailed(*own) ? own->unconfirmed.front().first : nullptr;
  const bool in_own_queue = cause != nullptr;
  for (const auto& other :
       in_own_queue ? own->unconfirmed.front().second : dependencies) {
    if (!other->failed()) continue;
    other->excused = true;
    NoteReported(*other);
    if (!cause) cause = other;
  }
  if (!cause) return;
  // The thread's next call gets a new queue, which neither skips nor inherits
  // waits.
  if (own) queues_.erase(own->id);
  lock.Unlock();
  throw *FailureOf(cause->event, in_own_queue
                                     ? "an earlier queued command failed: "
                                     : "it waits for an event that failed: ");
}

void PipelinedCalls::Free(ContextId context, Buffer buffer) {
  MutexLock lock(free_mutex_);
  last_frees_[context] = buffer.FreeAsync();
}

void PipelinedCalls::Forget(uintptr_t block) {
  MutexLock lock(mutex_);
  uses_.erase(block);
}

void PipelinedCalls::Finish(ContextId context, bool closing) {
  MutexLock free_lock(free_mutex_);
  const Event last_free = last_frees_[context];
  if (closing) last_frees_.erase(context);
  free_lock.Unlock();
  std::optional<Error> first = FailureOf(last_free.c_handle());

  Calls calls;
  MutexLock lock(mutex_);
  for (const auto& [id, queue] : queues_) {
    const auto found = queue->last_calls.find(context);
    if (found != queue->last_calls.end()) calls.push_back(found->second);
  }
  lock.Unlock();
  for (const auto& call : calls) {
    if (auto failure = FailureOf(call->event); !first)
      first = std::move(failure);
  }
  lock.Lock();
  for (const auto& call : calls) {
    if (call->failed()) NoteReported(*call);
  }
  for (const auto& [id, queue] : queues_) {
    std::erase_if(queue->last_calls, [&](const auto& each) {
      return each.first == context &&
             (closing || (first && each.second->failed()));
    });
  }
  if (!first) return;
  for (const auto& [block, uses] : uses_) {
    for (const auto& [call, wrote] : uses) {
      call->excused |= !closing && call->context == context && call->failed();
    }
  }
  throw *std::move(first);
}

void PipelinedCalls::DropIdle() {
  // A queue may close its session, which should not hold up other threads.
  std::vector<QueuePtr> dropped;
  MutexLock lock(mutex_);
  for (auto each = queues_.begin(); each != queues_.end();) {
    const auto current = each++;
    if (CanDrop(current->second))
      dropped.push_back(std::move(queues_.extract(current).mapped()));
  }
}

void PipelinedCalls::Abandon(std::string_view server) {
  MutexLock lock(mutex_);
  for (const auto& [id, queue] : queues_) {
    if (queue->device.info().server != server) continue;
    internal::Check(polaris_device_abandon_session(queue->device.c_handle(),
                                                   "its daemon was stopped"));
  }
  lock.Unlock();
  DropIdle();
}

PipelinedCalls::QueuePtr PipelinedCalls::TakeQueue(const Device& device) {
  QueuePtr dropped;
  MutexLock lock(mutex_);
  const uint64_t thread = ThisThread();
  const auto is_here = [&](const QueuePtr& queue) {
    return queue->device.session_id() == device.session_id() &&
           queue->device.info().index == device.info().index;
  };
  auto found = std::ranges::find_if(queues_, [&](const auto& each) {
    return each.second->thread == thread && is_here(each.second);
  });
  if (found != queues_.end() && !IsSpent(found->second)) return found->second;
  for (auto each = queues_.begin();
       found == queues_.end() && each != queues_.end(); ++each) {
    const QueuePtr& queue = each->second;
    if (!CanDrop(queue)) continue;
    if (is_here(queue) && queue->unconfirmed.empty()) {
      queue->thread = thread;
      return queue;
    }
    // Another device's idle queue stays if it can, since its thread may soon be
    // back.
    if (!queue->unconfirmed.empty() || IsLost(queue->device) ||
        queues_.size() == kMostQueues)
      found = each;
  }
  if (found != queues_.end()) {
    dropped = std::move(queues_.extract(found).mapped());
  } else if (queues_.size() == kMostQueues) {
    return nullptr;
  }
  const QueueId id = ++last_queue_;
  auto fresh = std::make_shared<ThreadQueue>(
      ThreadQueue{id, thread, device, device.CreateQueue()});
  return queues_[id] = std::move(fresh);
}

bool PipelinedCalls::HasFailed(ThreadQueue& queue) {
  auto& calls = queue.unconfirmed;
  while (!calls.empty() && calls.front().first->succeeded()) calls.pop_front();
  return !calls.empty() && calls.front().first->failed();
}

bool PipelinedCalls::IsSettled(const Call& call) const {
  return call.succeeded() || !queues_.contains(call.queue);
}

void PipelinedCalls::NoteReported(const Call& call) {
  const auto found = queues_.find(call.queue);
  if (found == queues_.end()) return;
  ThreadQueue& queue = *found->second;
  if (!HasFailed(queue) || std::exchange(queue.reported_elsewhere, true))
    return;
  for (const auto& other : queue.unconfirmed.front().second) {
    if (other->failed()) NoteReported(*other);
  }
}

bool PipelinedCalls::IsSpent(const QueuePtr& queue) const {
  if (queue.use_count() > 1 || !HasFailed(*queue)) return false;
  for (const auto& [context, call] : queue->last_calls) {
    if (!call->succeeded()) return false;
  }
  for (const auto& [block, uses] : uses_) {
    for (const auto& [call, wrote] : uses) {
      if (call->queue == queue->id && !call->succeeded() && !call->excused)
        return false;
    }
  }
  return true;
}

bool PipelinedCalls::CanDrop(const QueuePtr& queue) const {
  return IsSpent(queue) ||
         (queue.use_count() == 1 &&
          (queue->unconfirmed.empty() || IsLost(queue->device)));
}

}  // namespace polaris::compat
