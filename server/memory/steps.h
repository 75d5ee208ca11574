// Fills and copies of any size, cut into steps of a few milliseconds, so that
// other work gets a turn and the command can be cancelled.
#ifndef SERVER_MEMORY_STEPS_H_
#define SERVER_MEMORY_STEPS_H_

#include <cstdint>
#include <string>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "server/memory/region.h"

namespace polaris::server {

// About how much memory one step touches.
inline constexpr uint64_t kStepBytes = 4 * kMiB;

// Does the next step, and returns whether it was the last.
using Steps = absl::AnyInvocable<absl::StatusOr<bool>()>;

// `region` is a single row.
Steps FillSteps(const Region& region, uint8_t value);

// `bytes` has the region's size, and must outlive the steps.
Steps WriteSteps(const Region& region, ByteSpan bytes);

// Appends the rows to `out`, which must outlive the steps.
Steps ReadSteps(const Region& region, std::string& out);

// The regions have the same width and height. They may be on different devices.
// If they overlap, the result is as if copied through a temporary, yet no more
// than one step's bytes are staged.
Steps CopySteps(const Region& to, const Region& from,
                uint64_t step_bytes = kStepBytes);

}  // namespace polaris::server

#endif  // SERVER_MEMORY_STEPS_H_
