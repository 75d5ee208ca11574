#ifndef CLIENT_REMOTE_SOCKET_H_
#define CLIENT_REMOTE_SOCKET_H_

#include <utility>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/address.h"

namespace polaris::internal {

// A connected stream socket. Thread-safe.
//
// The library connects by itself, and gives gRPC the socket. That keeps a
// session on one daemon when a name has several addresses. It also lets the
// library cut a connection to a frozen daemon: gRPC would wait for ever on its
// unfinished write, holding the caller's memory.
class Socket {
 public:
  // Uses the first of the name's addresses that answers.
  static absl::StatusOr<Socket> Connect(const Address& address,
                                        absl::Time deadline);

  Socket(Socket&& other) noexcept
      : descriptor_(std::exchange(other.descriptor_, -1)), peer_(other.peer_) {}
  ~Socket();

  // Another connection to the very same peer.
  absl::StatusOr<Socket> ConnectAgain(absl::Time deadline) const {
    return Connect(peer_, deadline);
  }

  // A descriptor that the caller owns.
  absl::StatusOr<int> Duplicate() const;

  bool PeerHasClosed() const;
  // Makes all reads and writes fail, through every duplicate.
  void Cut() const;

 private:
  static absl::StatusOr<Socket> Connect(const SocketName& peer,
                                        absl::Time deadline);
  Socket(int descriptor, const SocketName& peer)
      : descriptor_(descriptor), peer_(peer) {}

  int descriptor_;
  SocketName peer_;
};

}  // namespace polaris::internal

#endif  // CLIENT_REMOTE_SOCKET_H_
