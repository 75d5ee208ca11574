#ifndef PROTO_AWAIT_H_
#define PROTO_AWAIT_H_

#include <grpcpp/completion_queue.h>
#include <sched.h>

#include <chrono>

namespace polaris {

// As queue.Next(), but it polls for a moment before it sleeps. Waking a core
// costs more than a small command does, and the next message often follows at
// once. It yields as it polls, so other work loses little.
inline bool NextSoon(grpc::CompletionQueue& queue, void** tag, bool* ok) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point limit = Clock::now() + std::chrono::microseconds(100);
  do {
    const auto found =
        queue.AsyncNext(tag, ok, gpr_inf_past(GPR_CLOCK_MONOTONIC));
    if (found != grpc::CompletionQueue::TIMEOUT) {
      return found == grpc::CompletionQueue::GOT_EVENT;
    }
    sched_yield();
  } while (Clock::now() < limit);
  return queue.Next(tag, ok);
}

}  // namespace polaris

#endif  // PROTO_AWAIT_H_
