// Copies between the caller's memory and the device. A small one rides in a
// command; a large one is streamed.
#ifndef CLIENT_REMOTE_COPIES_H_
#define CLIENT_REMOTE_COPIES_H_

#include <cstddef>
#include <cstdint>

#include "client/remote/host_rows.h"
#include "client/remote/lane.h"

namespace polaris::internal {

// Rows on the device, as wide and as many as those on the host.
struct DeviceRows {
  uint64_t handle = 0;
  uint64_t offset = 0;
  uint64_t pitch = 0;
};

// Whatever these return, gRPC no longer refers to the caller's memory.
absl::Status Upload(Lane& lane, const DeviceRows& to, const HostRows& from);
absl::Status Download(Lane& lane, const HostRows& to, const DeviceRows& from);

}  // namespace polaris::internal

#endif  // CLIENT_REMOTE_COPIES_H_
