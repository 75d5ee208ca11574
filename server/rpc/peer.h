#ifndef SERVER_RPC_PEER_H_
#define SERVER_RPC_PEER_H_

#include <cstdint>
#include <string>

#include "base/address.h"

namespace polaris::server {

// The far end of a connection.
struct Peer {
  // From gRPC's name for it, such as "ipv4:10.0.0.7:40312".
  static Peer FromUri(absl::string_view uri);
  // From an IP socket's name.
  static Peer FromName(const SocketName& name);
  static Peer OfUnixSocket(int descriptor);

  bool is_unix() const;
  // Whether it came by loopback or a Unix socket.
  bool on_this_machine() const;
  std::string ToString() const;

  // A numeric address, or "unix".
  std::string host;
  // For a Unix socket, the daemon's descriptor of it, if gRPC names that.
  int port = 0;
};

}  // namespace polaris::server

#endif  // SERVER_RPC_PEER_H_
