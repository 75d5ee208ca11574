#ifndef SERVER_RPC_HEALTH_H_
#define SERVER_RPC_HEALTH_H_

#include <vector>

#include "server/rpc/transport.h"

namespace polaris::server {

// grpc.health.v1.Health, for the whole daemon ("") and for its service. A
// daemon that answers is serving.
//
// gRPC's own implementation starts threads that poll the network beside ours,
// which makes every call wait for a hand-over.
std::vector<Transport::Route> HealthRoutes();

}  // namespace polaris::server

#endif  // SERVER_RPC_HEALTH_H_
