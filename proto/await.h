#ifndef PROTO_AWAIT_H_
#define PROTO_AWAIT_H_

#include <grpcpp/completion_queue.h>
#include <sched.h>

#include <algorithm>
#include <chrono>

namespace polaris {

// As queue.Next(), but it polls for a moment before it sleeps. Waking a core
// costs more than a small command does, and the next message often follows at
// once. It yields as it polls, so other work loses little.
//
// With `bulk`, a slow yield is taken to mean that the peer is busy on this
// core, and polling goes on, since that is what makes the kernel part the two.
inline bool NextSoon(grpc::CompletionQueue& queue, void** tag, bool* ok,
                     bool bulk = false) {
  using Clock = std::chrono::steady_clock;
  constexpr auto kPollTime = std::chrono::microseconds(100);
  // With no core to spare, a yield gives away a whole time slice, whereas a
  // sleeper is woken at once. So a slow yield stops the polling for many times
  // what it cost.
  constexpr auto kSlowYield = std::chrono::milliseconds(1);
  constexpr int kRestToCost = 50;
  constexpr Clock::duration kLongestRest = std::chrono::seconds(1);
  thread_local Clock::time_point rests_until;

  if (bulk) rests_until = {};
  Clock::time_point now = Clock::now();
  for (const auto limit = now + kPollTime; now >= rests_until && now < limit;) {
    const auto found =
        queue.AsyncNext(tag, ok, gpr_inf_past(GPR_CLOCK_MONOTONIC));
    if (found != grpc::CompletionQueue::TIMEOUT) {
      return found == grpc::CompletionQueue::GOT_EVENT;
    }
    const Clock::time_point before = Clock::now();
    sched_yield();
    now = Clock::now();
    if (now - before > kSlowYield) {
      rests_until = now + std::min(kRestToCost * (now - before), kLongestRest);
    }
  }
  return queue.Next(tag, ok);
}

}  // namespace polaris

#endif  // PROTO_AWAIT_H_
