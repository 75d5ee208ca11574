#ifndef SERVER_RPC_REFLECTION_H_
#define SERVER_RPC_REFLECTION_H_

#include <vector>

#include "server/rpc/transport.h"

namespace polaris::server {

// gRPC reflection, v1 and v1alpha, for the daemon's service and health. gRPC's
// own would answer on its own threads, and without authentication.
std::vector<Transport::Route> ReflectionRoutes();

}  // namespace polaris::server

#endif  // SERVER_RPC_REFLECTION_H_
