// What the worker sends to the daemon.
#ifndef SERVER_DEVICE_EMULATED_WORKER_REPLIES_H_
#define SERVER_DEVICE_EMULATED_WORKER_REPLIES_H_

#include <cstddef>
#include <cstdint>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "server/device/emulated/worker_protocol.h"

namespace polaris::server::emulated {

// The index of the compute unit that this thread works for, or wire::kNone.
inline thread_local uint32_t this_unit = wire::kNone;

// Call it first.
void SetUnitCount(size_t count);

// Exits if the daemon has gone.
void SendReply(uint32_t unit, const wire::Reply& reply, absl::string_view text);

// Sends the failure to every launch, and exits. Safe in a signal handler.
[[noreturn]] void FailWorker(const wire::Reply& reply, absl::string_view text);

// As FailWorker(), with kFailed, unless the status is OK.
void FailWorkerUnless(const absl::Status& status);

// As FailWorker(), with kBroken.
[[noreturn]] void FailDesign(uint32_t unit, absl::string_view text);

}  // namespace polaris::server::emulated

#endif  // SERVER_DEVICE_EMULATED_WORKER_REPLIES_H_
