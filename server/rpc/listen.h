#ifndef SERVER_RPC_LISTEN_H_
#define SERVER_RPC_LISTEN_H_

#include <poll.h>

#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "base/address.h"

namespace polaris::server {

// The daemon's listening sockets. gRPC's own would replace a live daemon's Unix
// socket, settle for some of a name's addresses, and stop accepting for good
// the first time that descriptors run out.
class Listener {
 public:
  // Takes the listening socket and the new connection, which it then owns.
  using Accepted = std::function<void(int listening, int connection)>;

  // Fails if the address is taken, or if other machines could reach it and that
  // is not allowed.
  static absl::StatusOr<std::unique_ptr<Listener>> Bind(const Address& address,
                                                        bool allow_insecure);
  ~Listener();

  // With the real port, if port 0 was asked for.
  const Address& address() const { return address_; }

  // Calls `accepted` on a thread of its own, until the destructor.
  void Start(Accepted accepted);

 private:
  explicit Listener(Address address) : address_(std::move(address)) {}

  absl::Status BindUnix();
  absl::Status BindTcp(bool allow_insecure);
  // Returns errno, or 0.
  int Listen(const SocketName& name);
  void Accept(const Accepted& accepted, const std::stop_token& stop);

  Address address_;
  std::vector<pollfd> sockets_;
  std::jthread thread_;
};

}  // namespace polaris::server

#endif  // SERVER_RPC_LISTEN_H_
