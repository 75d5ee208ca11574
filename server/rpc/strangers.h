#ifndef SERVER_RPC_STRANGERS_H_
#define SERVER_RPC_STRANGERS_H_

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "absl/status/statusor.h"
#include "server/rpc/crowd.h"
#include "server/rpc/peer.h"
#include "server/rpc/sparse_log.h"

namespace polaris::server {

// TCP connections on which no call has been authenticated yet. gRPC limits
// neither their number nor how much of a message it gathers from them, so this
// keeps a descriptor of each, to watch it and to cut it. Thread-safe.
class Strangers {
 public:
  static absl::StatusOr<std::unique_ptr<Strangers>> Start(size_t limit);
  ~Strangers();

  // For a new connection, which stays the caller's. One that cannot be watched
  // is cut.
  void Add(int connection);
  // Lifts the limits from the peer's connection, if it is still under them.
  void Trust(const Peer& peer);

 private:
  struct Connection {
    Peer peer;
    uint64_t received = 0;
  };

  explicit Strangers(size_t limit);
  void Watch();
  // These need the lock.
  void Inspect(int socket);
  void Cut(int socket);
  void Forget(int socket);

  const size_t limit_;
  const int events_;
  const int stop_;
  SparseLog log_;

  std::mutex mutex_;
  // Both hold our own descriptors.
  std::map<int, Connection> connections_;
  Crowd<int> crowd_;
  uint64_t received_ = 0;
  std::thread thread_;
};

}  // namespace polaris::server

#endif  // SERVER_RPC_STRANGERS_H_
