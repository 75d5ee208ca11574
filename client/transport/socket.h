#ifndef CLIENT_TRANSPORT_SOCKET_H_
#define CLIENT_TRANSPORT_SOCKET_H_

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/address.h"

namespace polaris::internal {

// One of the socket addresses that a server's name resolves to. A session stays
// with one, since the others may be other daemons.
struct Endpoint {
  // Returns at least one.
  static absl::StatusOr<std::vector<Endpoint>> Resolve(const Address& address,
                                                       absl::Time deadline);

  // Whether it is loopback or a Unix socket.
  bool IsLocal() const { return address.is_unix() || name.IsLoopback(); }
  // For gRPC, which then looks nothing up.
  std::string Uri() const;
  // The name that a certificate must have.
  std::string Host() const {
    return address.is_unix() ? "localhost" : address.host;
  }

  // For people: the address as given, or in numbers if it has siblings.
  std::string ToString() const;

  // As the user gave it.
  Address address;
  SocketName name;
  // Whether the address leads to other daemons too.
  bool has_siblings = false;
};

// A stream socket. Thread-safe.
class Socket {
 public:
  // What has crossed a TCP connection. All zero for a Unix socket.
  struct Traffic {
    uint64_t received = 0;
    uint64_t acknowledged = 0;
    // Whether some bytes that were written have not been acknowledged.
    bool backlog = false;
  };

  // Fails as DiagnoseConnection() does. The socket never blocks.
  static absl::StatusOr<Socket> Connect(const SocketName& endpoint,
                                        absl::Time deadline);
  // Another handle on a socket that someone else owns.
  static absl::StatusOr<Socket> Share(int descriptor);

  Socket(Socket&& other) noexcept
      : descriptor_(std::exchange(other.descriptor_, -1)) {}
  ~Socket();

  int descriptor() const { return descriptor_; }
  // Waits for an event of poll(). Fails with DEADLINE_EXCEEDED.
  absl::Status Await(int16_t event, absl::Time deadline) const;

  Traffic traffic() const;
  bool PeerHasClosed() const;
  // Makes all reads and writes fail, through every handle.
  void Cut() const;

 private:
  explicit Socket(int descriptor) : descriptor_(descriptor) {}

  int descriptor_;
};

// Fails with RESOURCE_EXHAUSTED unless the process can open the descriptors
// that a new connection takes. Without them, gRPC and the resolver fail in ways
// that hide the cause.
absl::Status CheckSpareDescriptors();

inline absl::Status NoAnswer() {
  return absl::DeadlineExceededError("it does not answer");
}
inline absl::Status HungUp() { return absl::AbortedError("it hung up"); }

}  // namespace polaris::internal

#endif  // CLIENT_TRANSPORT_SOCKET_H_
