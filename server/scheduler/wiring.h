// What a compute unit's wiring asks of a launch's buffers.
#ifndef SERVER_SCHEDULER_WIRING_H_
#define SERVER_SCHEDULER_WIRING_H_

#include <optional>

#include "server/memory/device_memory.h"
#include "server/scheduler/job.h"

namespace polaris::server {

Needs NeedsOf(const LaunchPlan& plan, const Binding& binding, size_t unit);
inline Needs NeedsOf(const CheckedLaunch& launch, size_t unit) {
  return NeedsOf(launch, launch, unit);
}

// All memory that a unit of the kernel can read or write, without groups.
BankSet ReachOf(const xclbin::Metadata& xclbin, size_t kernel, size_t unit);

// Drops the units for which no placement of the buffers can work. If that
// leaves none, fails, naming the argument and the banks.
absl::Status KeepSuitableUnits(CheckedLaunch& launch);

// Words for a client the failure to place an argument or, if there is no
// `argument`, to isolate the unit's banks.
absl::Status ExplainPlacement(const CheckedLaunch& launch, size_t unit,
                              std::optional<size_t> argument,
                              const absl::Status& failure);

}  // namespace polaris::server

#endif  // SERVER_SCHEDULER_WIRING_H_
