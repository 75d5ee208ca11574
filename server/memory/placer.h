// Moves the buffers of a device: into the banks that a launch needs, and out to
// the host. These functions take long, and one thread calls them all.
#ifndef SERVER_MEMORY_PLACER_H_
#define SERVER_MEMORY_PLACER_H_

#include <optional>

#include "server/memory/device_memory.h"

namespace polaris::server {

struct PlacementResult {
  // ABORTED if a buffer is pinned elsewhere. RESOURCE_EXHAUSTED if pinned
  // buffers leave no room. UNAVAILABLE if the device is lost, but the buffers
  // are not.
  absl::Status status;
  // The argument that could not be placed. None if isolating the banks failed.
  std::optional<size_t> argument;
  // Whether some of the work brought back what EvacuateBanks() had saved.
  bool restored = false;
  // Whether some of it saved other tenants' buffers to isolate banks, or
  // brought back buffers that had been saved for that reason.
  bool changed_tenant = false;
};

// Moves the buffers into their banks, and pins all or none. Unpinned buffers of
// any session make room, by going to the host. With `isolation`, which the
// tenant has claimed, other tenants' buffers leave those banks first.
PlacementResult PlaceAndPin(DeviceMemory& memory, Needs needs,
                            const std::optional<Isolation>& isolation,
                            DeviceMemory::Pins& pins);

// Moves a small buffer out of its slab. Fails with ABORTED if it is pinned.
absl::Status GiveOwnPages(Buffer& buffer);

// Saves all buffers to the host, and closes the banks. No buffer may be pinned.
// After a failure the banks stay open, with fewer buffers in them.
absl::Status EvacuateBanks(DeviceMemory& memory);

// Gives up all that is in the banks, pinned or not, and closes them. The memory
// must have been marked as lost.
void AbandonBanks(DeviceMemory& memory);

}  // namespace polaris::server

#endif  // SERVER_MEMORY_PLACER_H_
