// A handler for each RPC of polaris.v1.Accelerator.
#ifndef SERVER_RPC_HANDLERS_H_
#define SERVER_RPC_HANDLERS_H_

#include <memory>

#include "server/access/tenant_registry.h"
#include "server/rpc/call.h"
#include "server/session/session_table.h"

namespace polaris::server {

using Handler = void(SessionTable& sessions, const std::shared_ptr<Call>& call);

// unary_calls.cc
Handler ServeOpenSession, ServeRenewSession, ServeCloseSession,
    ServeListDevices, ServeInjectFault, ServeMalloc, ServeFree, ServeMemset,
    ServeRunKernel;
// copy_call.cc
Handler ServeMemcpy, ServeMemcpy2D;
// memory_calls.cc
Handler ServeShareMemory, ServeUnshareMemory;
// xclbin_calls.cc
Handler ServeFindXclbin, ServeUploadXclbin;
// submit_call.cc
Handler ServeSubmit;

// operator_calls.cc
Handler ServeEndSession;
void ServeListSessions(const TenantRegistry& tenants, SessionTable& sessions,
                       const std::shared_ptr<Call>& call);
// Ask once the request is in, since a client can hold that back past a reload.
absl::Status CheckAdministrator(const Call& call, absl::string_view rpc);

}  // namespace polaris::server

#endif  // SERVER_RPC_HANDLERS_H_
