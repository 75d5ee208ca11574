#ifndef SERVER_DEVICE_EMULATED_KERNEL_POLICY_H_
#define SERVER_DEVICE_EMULATED_KERNEL_POLICY_H_

#include <chrono>
#include <cstdint>
#include <string>

#include "base/clock.h"

namespace polaris::server::emulated {

// What packed kernels may do.
struct KernelPolicy {
  // The limit on the heaps, stacks and statics of all of them together.
  uint64_t memory = UINT64_MAX;
  // How long kernels may wait on streams for one that has not been launched.
  // Zero means for ever.
  Span stream_timeout = std::chrono::seconds(10);
  // They may read past the end of a buffer, as on a card.
  bool allow_overreads = false;
  // Their clients are the daemon's own user. So they are not confined, run in
  // their client's folder, and can be debugged and profiled.
  bool trusted = false;
  // If it is set, each worker offers itself there to a debugger.
  std::string debugger_socket = {};
};

}  // namespace polaris::server::emulated

#endif  // SERVER_DEVICE_EMULATED_KERNEL_POLICY_H_
