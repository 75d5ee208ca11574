// Tells the daemon how a kernel crashed, and where in its source.
#ifndef SERVER_DEVICE_EMULATED_WORKER_CRASHES_H_
#define SERVER_DEVICE_EMULATED_WORKER_CRASHES_H_

#include <cstdint>
#include <vector>

#include "server/device/emulated/worker/mappings.h"
#include "server/device/emulated/worker_protocol.h"

namespace polaris::server::emulated {

// `mappings` has those of each unit, and must last as long as the process. Call
// it again if a library may have installed handlers of its own.
void CatchCrashes(const std::vector<Mappings>& mappings, bool catch_division);

// Fails the worker for this thread's access to `address`. `kind` is used unless
// the address is beside a buffer.
[[noreturn]] void FailAccess(uintptr_t address, wire::Reply::Kind kind);

}  // namespace polaris::server::emulated

#endif  // SERVER_DEVICE_EMULATED_WORKER_CRASHES_H_
