#ifndef SERVER_DEVICE_EMULATED_WORKER_UNIT_SERVER_H_
#define SERVER_DEVICE_EMULATED_WORKER_UNIT_SERVER_H_

#include <vector>

#include "server/device/emulated/worker/code.h"
#include "server/device/emulated/worker/mappings.h"
#include "server/device/emulated/worker_protocol.h"

namespace polaris::server::emulated {

// Runs the launches of this thread's compute unit, or its free-running kernel.
// `mappings` has an item for each unit of the worker.
[[noreturn]] void ServeUnit(const wire::Setup& setup, const KernelCode& code,
                            std::vector<Mappings>& mappings);

}  // namespace polaris::server::emulated

#endif  // SERVER_DEVICE_EMULATED_WORKER_UNIT_SERVER_H_
