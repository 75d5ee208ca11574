#ifndef SERVER_RPC_TRANSPORT_H_
#define SERVER_RPC_TRANSPORT_H_

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/clock.h"
#include "server/access/tls_files.h"
#include "server/rpc/call.h"

namespace polaris::server {

class Admission;

// A gRPC server on a completion queue. Handlers run on the thread that read the
// network, so they must not block. They get raw messages, so that copies need
// no parsing.
class Transport {
 public:
  struct Route {
    // Such as "/polaris.v1.Accelerator/Malloc".
    std::string path;
    std::function<void(const std::shared_ptr<Call>&)> handler;
  };

  struct Options {
    // If unset, the transport speaks plaintext.
    std::optional<TlsFiles> tls;
    // For TLS and the start of HTTP/2 together.
    std::chrono::milliseconds handshake_timeout;
    // For a second transport with little to do. Its thread polls the network
    // only periodically. If it waited there, it would often receive the first
    // transport's messages, and have to hand them over.
    bool in_background = false;
    // Whether its connections come from a Unix socket.
    bool on_unix_socket = false;
    // If set, the first network thread stores the time in it after each event,
    // and at least every second. It must outlive the transport.
    std::atomic<Instant>* heartbeat = nullptr;
    // If set, it gets each RESOURCE_EXHAUSTED that ends a call, on any thread.
    std::function<void(const absl::Status&)> on_exhausted = nullptr;
  };

  // Every call passes `admission`, which must outlive the transport.
  static absl::StatusOr<std::unique_ptr<Transport>> Start(
      std::vector<Route> routes, Admission& admission, Options options);

  // Cuts off the calls that are still open.
  virtual ~Transport() = default;

  // Serves a connection that was accepted on `listening`. Thread-safe.
  virtual void Adopt(int listening, int connection) = 0;
};

}  // namespace polaris::server

#endif  // SERVER_RPC_TRANSPORT_H_
