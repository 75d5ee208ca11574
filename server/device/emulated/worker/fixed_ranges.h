// The buffers that kernels reach at their own addresses, as on a card.
#ifndef SERVER_DEVICE_EMULATED_WORKER_FIXED_RANGES_H_
#define SERVER_DEVICE_EMULATED_WORKER_FIXED_RANGES_H_

#include <span>
#include <vector>

#include "absl/status/status.h"
#include "base/descriptors.h"
#include "server/device/emulated/worker_protocol.h"

namespace polaris::server::emulated {

// Maps those of a launch, which are in order of address. `files` are the
// launch's descriptors. Both functions are thread-safe.
absl::Status OpenFixedRanges(std::span<const wire::FixedRange> ranges,
                             const std::vector<Descriptor>& files);
// Call it when that launch has ended. The ranges stay for the next.
void CloseFixedRanges();

}  // namespace polaris::server::emulated

#endif  // SERVER_DEVICE_EMULATED_WORKER_FIXED_RANGES_H_
