#ifndef SERVER_RPC_ADMISSION_H_
#define SERVER_RPC_ADMISSION_H_

#include <memory>

#include "absl/container/flat_hash_map.h"
#include "base/mutex.h"
#include "server/access/tenant_registry.h"
#include "server/rpc/call.h"
#include "server/rpc/connections.h"
#include "server/rpc/fair_eviction_set.h"
#include "server/rpc/rate_limited_log.h"
#include "server/rpc/unauthenticated_connections.h"

namespace polaris::server {

// The one way from the network to a handler. It identifies the caller before
// any message is read, and keeps count of open calls. Thread-safe. It must
// outlive the calls.
class Admission {
 public:
  // Both pointers may be null.
  Admission(const TenantRegistry& tenants, const Connections* connections,
            UnauthenticatedConnections* unauthenticated);

  // Gives the call its identity and returns true, or ends it. Only the health
  // service is open to all, and its calls have no identity.
  bool Admit(absl::string_view path, const std::shared_ptr<Call>& call);

  // Ends the calls whose identity has been revoked.
  void EndRevoked();

 private:
  struct OpenCall {
    std::shared_ptr<Call> call;
    Budget::Charge charge;
  };

  absl::Status AdmitTenant(absl::string_view path,
                           const std::shared_ptr<Call>& call);
  void AdmitHealthCall(const std::shared_ptr<Call>& call);

  const TenantRegistry& tenants_;
  const Connections* const connections_;
  UnauthenticatedConnections* const unauthenticated_;
  RateLimitedLog log_;

  Mutex mutex_;
  absl::flat_hash_map<const Call*, OpenCall> calls_ ABSL_GUARDED_BY(mutex_);
  FairEvictionSet<std::shared_ptr<Call>> health_calls_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace polaris::server

#endif  // SERVER_RPC_ADMISSION_H_
