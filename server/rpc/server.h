#ifndef SERVER_RPC_SERVER_H_
#define SERVER_RPC_SERVER_H_

#include <atomic>
#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "base/address.h"
#include "base/alarm.h"
#include "server/access/tenant_registry.h"
#include "server/access/tls_files.h"
#include "server/rpc/health_port.h"
#include "server/rpc/listen.h"
#include "server/rpc/memory_socket.h"
#include "server/session/session_table.h"

namespace polaris::server {

// Serves cards over gRPC.
class Server {
 public:
  struct Options {
    Address listen;
    bool allow_insecure = false;
    SessionTable::Options sessions = {};
    // The paths of files; all may be empty.
    std::string config = {};
    TlsFiles::Set tls = {};
    Listener::Options socket = {};
    std::chrono::milliseconds handshake_timeout = std::chrono::seconds(10);
    // The most connections that have not authenticated.
    size_t unauthenticated = limits::kUnauthenticatedConnections;
    // For a daemon with no config.
    bool allow_upload = false;
    // A plaintext port for the health service alone.
    std::optional<Address> health_listen = {};
    // If set, the budget that uploads share with the cards' buffers.
    std::shared_ptr<Budget> host_memory = nullptr;
  };

  static absl::StatusOr<std::unique_ptr<Server>> Start(
      std::shared_ptr<Cards> cards, const Options& options);

  // Ends all sessions and calls, and waits for running kernels.
  ~Server();

  // With the real port, if port 0 was asked for.
  const Address& address() const { return listener_->address(); }
  // The health port's address, if there is one.
  std::optional<Address> health_address() const;

  // Reads the config again, and ends the calls and sessions whose credentials
  // it no longer lists. A failure changes nothing.
  absl::Status ReloadConfig();
  // Whether the latest reading of the config succeeded.
  bool config_ok() const { return config_ok_; }

  // Reports not ready and refuses new sessions, from now on.
  void Drain();

  const Cards& cards() const { return *cards_; }
  const TenantRegistry& tenants() const { return tenants_; }
  SessionTable& sessions() { return sessions_; }
  // Whether the network thread is not stuck. Takes no lock.
  bool alive() const;
  // Whether a new client should come here. Quick.
  bool ready() const {
    return alive() && !sessions_.draining() && cards_->AnyWorks();
  }

 private:
  Server(std::shared_ptr<Cards> cards, const Options& options);
  absl::Status Serve(const Options& options);
  // Does the periodic work that is due, and sets the alarm for the next.
  void KeepHouse(const Options& options);

  const std::shared_ptr<Cards> cards_;
  TenantRegistry tenants_;
  std::atomic<bool> config_ok_ = true;
  std::atomic<Instant> heartbeat_ = SteadyNow();
  SessionTable sessions_;
  Connections connections_;
  Health health_{[this] { return ready(); }, [this] { return alive(); }};
  // Null on a Unix socket, and if the daemon does not authenticate.
  std::unique_ptr<UnauthenticatedConnections> unauthenticated_;
  std::unique_ptr<Admission> admission_;
  std::unique_ptr<HealthPort> health_port_;
  std::unique_ptr<Transport> transport_;
  std::unique_ptr<Listener> listener_;
  std::unique_ptr<MemorySocket> memory_socket_;

  // Only the thread of `housekeeper_` uses these times.
  Instant leases_due_, connections_due_, trim_due_;
  Alarm housekeeper_;
};

}  // namespace polaris::server

#endif  // SERVER_RPC_SERVER_H_
