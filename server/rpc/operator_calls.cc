// The RPCs that show sessions and end them.
#include <memory>

#include "server/rpc/charged_reply.h"
#include "server/rpc/handlers.h"
#include "server/rpc/session_call.h"

namespace polaris::server {
namespace {

void DescribeTenant(const Tenant& tenant, v1::TenantStatus& out) {
  const std::shared_ptr<const Tenant::Settings> settings = tenant.settings();
  out.set_name(tenant.name());
  out.set_weight(settings->weight);
  out.set_sessions(tenant.budgets().sessions->used());
  out.set_memory_bytes(tenant.memory()->used());
  if (settings->memory != UINT64_MAX) {
    out.set_memory_quota_bytes(settings->memory);
  }
  out.set_busy_ns(tenant.meter().busy_nanoseconds.value());
}

}  // namespace

absl::Status CheckAdministrator(const Call& call, absl::string_view rpc) {
  RETURN_IF_ERROR(call.identity()->Check());
  const Tenant& tenant = *call.identity()->tenant();
  if (tenant.settings()->administrator) return absl::OkStatus();
  return absl::PermissionDeniedError(
      absl::StrCat(rpc, " is for administrators, and tenant ", tenant.name(),
                   " is not one"));
}

void ServeListSessions(const TenantRegistry& tenants, SessionTable& sessions,
                       const std::shared_ptr<Call>& call) {
  ReadRequest<v1::ListSessionsRequest>(
      call,
      [&tenants, &sessions, call, answer = ChargedReply(call)](const auto&) {
        const Tenant* only = CheckAdministrator(*call, "").ok()
                                 ? nullptr
                                 : call->identity()->tenant().get();
        v1::ListSessionsResponse response;
        for (const std::shared_ptr<const Tenant>& tenant : tenants.Tenants()) {
          if (only != nullptr && only != tenant.get()) continue;
          DescribeTenant(*tenant, *response.add_tenants());
        }
        sessions.List(only, response);
        answer.Send(response);
      });
}

void ServeEndSession(SessionTable& sessions,
                     const std::shared_ptr<Call>& call) {
  ReadRequest<v1::EndSessionRequest>(
      call, [&sessions, call](const auto& request) {
        if (const absl::Status right = CheckAdministrator(*call, "EndSession");
            !right.ok()) {
          return call->Finish(right);
        }
        sessions.End(request.id(), *call->identity()->tenant(),
                     [call](const absl::Status& status) {
                       if (!status.ok()) return call->Finish(status);
                       call->Reply(Encode(v1::EndSessionResponse()));
                     });
      });
}

}  // namespace polaris::server
