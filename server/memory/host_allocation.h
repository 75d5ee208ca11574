#ifndef SERVER_MEMORY_HOST_ALLOCATION_H_
#define SERVER_MEMORY_HOST_ALLOCATION_H_

#include <cstdint>
#include <memory>

#include "server/device/device.h"

namespace polaris::server {

// Host memory that stands in for a bank's. It starts as zeros, and costs
// nothing until written. Its Copy() takes a source of any kind.
absl::StatusOr<std::shared_ptr<Allocation>> NewHostAllocation(uint64_t size);

// As Allocation::Copy(), between allocations of any kinds.
absl::Status CopyThroughHost(Allocation& target, const Rect& to,
                             Allocation& source, const Rect& from);

}  // namespace polaris::server

#endif  // SERVER_MEMORY_HOST_ALLOCATION_H_
