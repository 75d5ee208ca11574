#ifndef SERVER_RPC_ADMISSION_H_
#define SERVER_RPC_ADMISSION_H_

#include <memory>
#include <mutex>

#include "absl/container/flat_hash_map.h"
#include "server/access/roster.h"
#include "server/rpc/call.h"
#include "server/rpc/connections.h"
#include "server/rpc/crowd.h"
#include "server/rpc/sparse_log.h"
#include "server/rpc/strangers.h"

namespace polaris::server {

// The one way from the network to a handler. It finds out who calls before any
// message is read, and keeps count of open calls. Thread-safe. It must outlive
// the calls.
class Admission {
 public:
  // Both pointers may be null.
  Admission(const Roster& roster, const Connections* connections,
            Strangers* strangers);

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
  void AdmitAnyone(const std::shared_ptr<Call>& call);

  const Roster& roster_;
  const Connections* const connections_;
  Strangers* const strangers_;
  SparseLog log_;

  std::mutex mutex_;
  absl::flat_hash_map<const Call*, OpenCall> calls_;
  Crowd<std::shared_ptr<Call>> health_calls_;
};

}  // namespace polaris::server

#endif  // SERVER_RPC_ADMISSION_H_
