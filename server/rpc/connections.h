#ifndef SERVER_RPC_CONNECTIONS_H_
#define SERVER_RPC_CONNECTIONS_H_

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "base/mutex.h"
#include "server/access/tenant_registry.h"
#include "server/rpc/peer.h"
#include "server/session/client_connection.h"

namespace polaris::server {

// A connection that gRPC owns, and may have closed.
class AcceptedConnection final : public ClientConnection {
 public:
  AcceptedConnection(int descriptor, std::optional<UnixUser> user);

  bool IsOpen() const override;
  int ClientProcess() const override;
  // None if the client is on another machine, or users are not told apart.
  const std::optional<UnixUser>& user() const { return user_; }

  // Whether the client's machine has acknowledged all that was sent, but takes
  // no more because its program does not read.
  bool IsUnread() const;
  // For how long TCP may make no progress before it closes the connection.
  void SetTimeout(std::chrono::milliseconds timeout) const;

 private:
  const int descriptor_;
  // Tells this socket from a later one with the same descriptor.
  const uint64_t cookie_;
  const std::optional<UnixUser> user_;
};

// Finds the connection that a call came on, since gRPC tells only the peer's
// address. Thread-safe.
class Connections {
 public:
  explicit Connections(bool identify_users) : identify_users_(identify_users) {}

  // Records a new connection, whose descriptor stays the caller's. Call it from
  // one thread at a time; it may wait for the name service. Returns false if
  // its calls would pass for those of another user's connection.
  bool Add(int descriptor);
  // Null if it is not known.
  std::shared_ptr<const AcceptedConnection> Find(const Peer& peer) const;

  // A client that is stopped with replies on their way does not read them.
  // While a session uses such a connection, it gets the timeout `paused` in
  // place of `usual`. Call this more often than `usual`, from one thread.
  void ExtendTimeoutsOfPausedClients(std::chrono::milliseconds usual,
                                     std::chrono::milliseconds paused);

 private:
  using Key = std::pair<std::string, int>;
  struct Record {
    int descriptor = 0;
    std::shared_ptr<const AcceptedConnection> connection;
    bool extended = false;
  };

  std::optional<UnixUser> UserOf(int descriptor);

  const bool identify_users_;
  // For Add() alone.
  std::map<uid_t, std::string> names_;

  mutable Mutex mutex_;
  std::map<Key, Record> by_peer_ ABSL_GUARDED_BY(mutex_);
  // An entry goes when its descriptor is used again, which bounds their number.
  std::map<int, Key> by_descriptor_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace polaris::server

#endif  // SERVER_RPC_CONNECTIONS_H_
