// Which function serves each RPC.
#ifndef SERVER_RPC_ROUTES_H_
#define SERVER_RPC_ROUTES_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "server/access/tenant_registry.h"
#include "server/rpc/transport.h"
#include "server/session/session_table.h"

namespace polaris::server {

// A list of devices or sessions may be long and never be read, so a reply above
// this size counts among its tenant's queued bytes until the call ends. The
// limit on open calls bounds the shorter ones. So a tenant whose queues are
// full can still list a small daemon.
inline constexpr uint64_t kUnchargedReplyBytes = 16 * kKiB;

// All RPCs of polaris.v1.Accelerator.
std::vector<Transport::Route> AcceleratorRoutes(const TenantRegistry& tenants,
                                                SessionTable& sessions);

// gRPC reflection, v1 and v1alpha, for the daemon's service and health. gRPC's
// own would answer on its own threads, and without authentication.
std::vector<Transport::Route> ReflectionRoutes();

// The handlers in copy_call.cc, submit_call.cc and xclbin_calls.cc.
using Handler = void(SessionTable& sessions, const std::shared_ptr<Call>& call);
Handler ServeMemcpy, ServeMemcpy2D, ServeSubmit, ServeFindXclbin,
    ServeUploadXclbin;

}  // namespace polaris::server

#endif  // SERVER_RPC_ROUTES_H_
