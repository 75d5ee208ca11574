#ifndef SERVER_RPC_TRANSPORT_H_
#define SERVER_RPC_TRANSPORT_H_

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/rpc/call.h"

namespace polaris::server {

// A gRPC server on a completion queue, with reflection. Handlers run on the
// thread that read the network, so they must not block.
class Transport {
 public:
  struct Route {
    // Such as "/polaris.v1.Accelerator/Malloc".
    std::string path;
    std::function<void(const std::shared_ptr<Call>&)> handler;
  };

  static absl::StatusOr<std::unique_ptr<Transport>> Start(
      std::vector<Route> routes);

  // Cuts off the calls that are still open.
  virtual ~Transport() = default;

  // Serves a connection that was accepted on `listening`. Thread-safe.
  virtual void Adopt(int listening, int connection) = 0;
};

}  // namespace polaris::server

#endif  // SERVER_RPC_TRANSPORT_H_
