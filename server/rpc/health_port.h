#ifndef SERVER_RPC_HEALTH_PORT_H_
#define SERVER_RPC_HEALTH_PORT_H_

#include <chrono>
#include <cstddef>
#include <memory>
#include <utility>

#include "base/status.h"
#include "server/rpc/admission.h"
#include "server/rpc/health.h"
#include "server/rpc/listen.h"
#include "server/rpc/transport.h"
#include "server/rpc/unauthenticated_connections.h"

namespace polaris::server {

// The health service alone, in plaintext, for probes that cannot use TLS. It
// has its own threads and limits, so neither a busy daemon nor a crowd at its
// main port delays a probe, and a crowd here takes nothing from clients.
class HealthPort {
 public:
  // Nobody authenticates here, so `connections` limits all of them. `tenants`
  // and `health` must outlive the port.
  static absl::StatusOr<std::unique_ptr<HealthPort>> Start(
      const Address& address, size_t connections,
      std::chrono::milliseconds handshake_timeout,
      const TenantRegistry& tenants, Health& health) {
    std::unique_ptr<HealthPort> port(new HealthPort(tenants));
    ASSIGN_OR_RETURN(port->listener_,
                     Listener::Bind(address, {}, absl::OkStatus()));
    ASSIGN_OR_RETURN(port->unauthenticated_,
                     UnauthenticatedConnections::Start(connections));
    Transport::Options options{{}, handshake_timeout};
    options.in_background = true;
    ASSIGN_OR_RETURN(port->transport_,
                     Transport::Start(health.Routes(), port->admission_,
                                      std::move(options)));
    port->listener_->Start([self = port.get()](int listening, int connection) {
      self->unauthenticated_->Add(connection);
      self->transport_->Adopt(listening, connection);
    });
    return port;
  }

  const Address& address() const { return listener_->address(); }

 private:
  explicit HealthPort(const TenantRegistry& tenants)
      : admission_(tenants, nullptr, nullptr) {}

  std::unique_ptr<UnauthenticatedConnections> unauthenticated_;
  Admission admission_;
  std::unique_ptr<Transport> transport_;
  std::unique_ptr<Listener> listener_;
};

}  // namespace polaris::server

#endif  // SERVER_RPC_HEALTH_PORT_H_
