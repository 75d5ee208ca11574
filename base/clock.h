#ifndef BASE_CLOCK_H_
#define BASE_CLOCK_H_

#include <chrono>
#include <functional>

namespace polaris {

using Instant = std::chrono::steady_clock::time_point;
using Span = std::chrono::nanoseconds;
// Whatever expires takes one, so that tests need not sleep.
using Clock = std::function<Instant()>;

}  // namespace polaris

#endif  // BASE_CLOCK_H_
