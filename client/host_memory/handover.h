// The client's side of ShareMemory and UnshareMemory.
#ifndef CLIENT_HOST_MEMORY_HANDOVER_H_
#define CLIENT_HOST_MEMORY_HANDOVER_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "client/transport/carrier.h"

namespace polaris::internal {

// Has the daemon at the Unix socket `server` map a memfd. Returns the region.
// FAILED_PRECONDITION means that trying again with another file is of no use.
absl::StatusOr<uint64_t> ShareMemory(Carrier& carrier,
                                     const std::string& server, int file,
                                     uint64_t size);

// If this fails, the region goes with the session.
void UnshareMemory(Carrier& carrier, uint64_t region);

}  // namespace polaris::internal

#endif  // CLIENT_HOST_MEMORY_HANDOVER_H_
