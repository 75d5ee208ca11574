#ifndef SERVER_RPC_HEALTH_H_
#define SERVER_RPC_HEALTH_H_

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "base/mutex.h"
#include "server/rpc/transport.h"

namespace polaris::server {

// grpc.health.v1.Health, with readiness for the whole daemon ("") and for its
// service, and with "liveness", which takes no lock to check.
// Thread-safe. It must outlive the calls.
//
// gRPC's own implementation starts threads that poll the network beside ours,
// which makes every call wait for a hand-over.
class Health {
 public:
  // Both functions must be quick, as the network thread calls them.
  Health(std::function<bool()> ready, std::function<bool()> alive)
      : ready_(std::move(ready)), alive_(std::move(alive)) {}

  std::vector<Transport::Route> Routes();

  // Sends the status on each Watch stream for which it has changed.
  void Refresh();

 private:
  struct Watcher {
    std::optional<bool> told;
    bool writing = false;
    // It watches liveness, not readiness.
    bool liveness = false;
  };

  void Check(const std::shared_ptr<Call>& call);
  void Watch(const std::shared_ptr<Call>& call);
  void Resume(const std::shared_ptr<Call>& call, bool liveness);
  void Tell(const std::shared_ptr<Call>& call, Watcher& watcher)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::function<bool()> ready_;
  const std::function<bool()> alive_;
  Mutex mutex_;
  // A watcher whose request has not arrived counts as writing, so it is told
  // nothing.
  std::map<std::shared_ptr<Call>, Watcher> watchers_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace polaris::server

#endif  // SERVER_RPC_HEALTH_H_
