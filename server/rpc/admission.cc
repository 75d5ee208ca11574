#include "server/rpc/admission.h"

#include <unistd.h>

#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "base/status.h"
#include "proto/errors.h"

namespace polaris::server {

Admission::Admission(const TenantRegistry& tenants,
                     const Connections* connections,
                     UnauthenticatedConnections* unauthenticated)
    : tenants_(tenants),
      connections_(connections),
      unauthenticated_(unauthenticated),
      health_calls_(limits::kHealthCalls) {}

bool Admission::Admit(absl::string_view path,
                      const std::shared_ptr<Call>& call) {
  if (absl::StartsWith(path, "/grpc.health.v1.Health/")) {
    AdmitHealthCall(call);
    return true;
  }
  const absl::Status status = AdmitTenant(path, call);
  if (status.ok()) return true;
  if (absl::IsUnauthenticated(status)) {
    log_.Warn(absl::StrCat("refused ", call->peer().ToString(), ": ",
                           status.message()));
  }
  call->Finish(WithCommandsTaken(status, 0));
  return false;
}

void Admission::EndRevoked() {
  std::vector<std::shared_ptr<Call>> revoked;
  {
    MutexLock lock(mutex_);
    for (const auto& [key, open] : calls_) {
      if (!open.call->identity()->Check().ok()) revoked.push_back(open.call);
    }
  }
  for (const auto& call : revoked) call->Finish(call->identity()->Check());
}

absl::Status Admission::AdmitTenant(absl::string_view path,
                                    const std::shared_ptr<Call>& call) {
  const Peer peer = call->peer();
  TenantRegistry::Evidence evidence{peer.on_this_machine(),
                                    call->Metadata("authorization")};
  evidence.certified = call->Certificate(evidence.certificate_names);
  if (const auto connection =
          connections_ ? connections_->Find(peer) : nullptr) {
    evidence.user = connection->user();
    call->connection_ = connection;
  } else if (peer.is_unix()) {
    // It speaks TLS. Server sees to it that only the daemon's own user and root
    // can connect so, unless callers authenticate.
    evidence.user = UnixUser{geteuid(), ""};
  }
  ASSIGN_OR_RETURN(call->identity_, tenants_.Identify(evidence));
  if (unauthenticated_ != nullptr) unauthenticated_->MarkAuthenticated(peer);
  const Budgets& budgets = call->identity()->tenant()->budgets();
  const bool for_lease = absl::EndsWith(path, "/RenewSession") ||
                         absl::EndsWith(path, "/CloseSession");
  ASSIGN_OR_RETURN(Budget::Charge charge,
                   (for_lease ? budgets.lease_calls : budgets.calls)->Take(1));
  MutexLock lock(mutex_);
  RETURN_IF_ERROR(call->identity()->Check());
  calls_[call.get()] = {call, std::move(charge)};
  call->OnEnd([this, key = call.get()] {
    MutexLock lock(mutex_);
    calls_.erase(key);
  });
  return absl::OkStatus();
}

void Admission::AdmitHealthCall(const std::shared_ptr<Call>& call) {
  const std::string host = call->peer().host;
  const auto id = reinterpret_cast<uintptr_t>(call.get());
  call->OnEnd([this, host, id] {
    MutexLock lock(mutex_);
    health_calls_.Remove(host, id);
  });
  MutexLock lock(mutex_);
  const auto oldest = health_calls_.Add(host, id, call);
  lock.Unlock();
  if (!oldest) return;
  (*oldest)->Finish(Exhausted("past the limit of ", limits::kHealthCalls,
                              " open health calls in this daemon"));
}

}  // namespace polaris::server
