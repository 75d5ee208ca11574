// Copies between a buffer and shared memory, which pass over the bytes once.
#ifndef SERVER_COMMAND_SHARED_COPY_H_
#define SERVER_COMMAND_SHARED_COPY_H_

#include "server/command/shared_memory.h"
#include "server/memory/region.h"
#include "server/memory/steps.h"

namespace polaris::server {

// In both, the two sides have the same width and height.
Steps FromSharedSteps(const Region& to, SharedRows from);
// `whole` is all of the buffer that `from` lies in.
Steps ToSharedSteps(SharedRows to, const Region& from, Region whole);

}  // namespace polaris::server

#endif  // SERVER_COMMAND_SHARED_COPY_H_
