#ifndef BASE_CLOCK_H_
#define BASE_CLOCK_H_

#include <chrono>
#include <functional>

namespace polaris {

// Steady time, which does not jump when the time of day is set.
using Instant = std::chrono::steady_clock::time_point;
using Span = std::chrono::nanoseconds;
inline Instant SteadyNow() { return std::chrono::steady_clock::now(); }

// Whatever expires takes a clock, so that tests need not sleep.
using Clock = std::function<Instant()>;

}  // namespace polaris

#endif  // BASE_CLOCK_H_
