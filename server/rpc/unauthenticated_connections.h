#ifndef SERVER_RPC_UNAUTHENTICATED_CONNECTIONS_H_
#define SERVER_RPC_UNAUTHENTICATED_CONNECTIONS_H_

#include <cstdint>
#include <map>
#include <memory>
#include <thread>

#include "absl/status/statusor.h"
#include "base/mutex.h"
#include "server/rpc/fair_eviction_set.h"
#include "server/rpc/peer.h"
#include "server/rpc/rate_limited_log.h"

namespace polaris::server {

// TCP connections on which no call has been authenticated yet. gRPC limits
// neither their number nor how much of a message it gathers from them, so this
// keeps a descriptor of each, to watch it and to cut it. Thread-safe.
class UnauthenticatedConnections {
 public:
  static absl::StatusOr<std::unique_ptr<UnauthenticatedConnections>> Start(
      size_t limit);
  ~UnauthenticatedConnections();

  // Watches a new connection, whose descriptor stays the caller's. A connection
  // that cannot be watched is shut down.
  void Add(int connection);
  // Lifts the limits from the peer's connection, if it is still under them.
  void MarkAuthenticated(const Peer& peer);

 private:
  struct Connection {
    Peer peer;
    uint64_t received = 0;
  };

  explicit UnauthenticatedConnections(size_t limit);
  void Watch();
  void Inspect(int socket) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Cut(int socket) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Forget(int socket) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const size_t limit_;
  const int events_;
  const int stop_;
  RateLimitedLog log_;

  Mutex mutex_;
  // Both name a connection by our own duplicate of its descriptor.
  std::map<int, Connection> connections_ ABSL_GUARDED_BY(mutex_);
  FairEvictionSet<int> by_host_ ABSL_GUARDED_BY(mutex_);
  uint64_t received_ ABSL_GUARDED_BY(mutex_) = 0;
  std::thread thread_;
};

}  // namespace polaris::server

#endif  // SERVER_RPC_UNAUTHENTICATED_CONNECTIONS_H_
