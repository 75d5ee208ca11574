#ifndef PROTO_AWAIT_H_
#define PROTO_AWAIT_H_

#include <grpcpp/completion_queue.h>

#include <algorithm>
#include <chrono>
#include <optional>
#include <utility>

#include "base/yielder.h"
#include "proto/shared_core.h"

namespace polaris {

// As queue.AsyncNext() with a time limit of `patience`, but it polls for a
// moment before it sleeps. Waking a core costs more than a small command does,
// and the next message often follows at once. It yields as it polls, so other
// work loses little.
inline grpc::CompletionQueue::NextStatus NextSoon(
    grpc::CompletionQueue& queue, void** tag, bool* ok,
    gpr_timespec patience = gpr_inf_future(GPR_TIMESPAN)) {
  using Clock = std::chrono::steady_clock;
  constexpr auto kPollTime = std::chrono::microseconds(100);
  // A yield delays the next poll, so after each that finds nobody else to run,
  // one more poll goes without.
  constexpr auto kEmptyYield = std::chrono::microseconds(3);
  constexpr int kMostPollsBetweenYields = 16;
  thread_local int polls_between_yields = 0;
  thread_local int polls_until_yield = 0;
  thread_local SharedCore shared_core;

  Yielder& yielder = Yielder::OfThisThread();
  Instant now = Clock::now();
  // Whether another thread has run in a yield since the last poll. It is
  // unknown until a poll has found nothing.
  std::optional<bool> other_ran;
  // With no core to spare it sleeps, since a sleeper is woken at once.
  for (const auto limit = now + kPollTime;
       !yielder.Rests(now) && !shared_core.IsLikely(now) && now < limit;) {
    const auto found =
        queue.AsyncNext(tag, ok, gpr_inf_past(GPR_CLOCK_MONOTONIC));
    if (found != grpc::CompletionQueue::TIMEOUT) {
      if (other_ran) shared_core.OnWaitEnded(now, *other_ran);
      return found;
    }
    now = Clock::now();
    other_ran = false;
    if (polls_until_yield-- > 0) continue;
    const Instant before = std::exchange(now, yielder.Yield(now));
    other_ran = now - before >= kEmptyYield;
    polls_between_yields = *other_ran ? 0
                                      : std::min(polls_between_yields + 1,
                                                 kMostPollsBetweenYields);
    polls_until_yield = polls_between_yields;
  }
  return queue.AsyncNext(tag, ok,
                         gpr_convert_clock_type(patience, GPR_CLOCK_MONOTONIC));
}

}  // namespace polaris

#endif  // PROTO_AWAIT_H_
