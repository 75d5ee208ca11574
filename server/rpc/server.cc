#include "server/rpc/server.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "server/rpc/malloc_arenas.h"
#include "server/rpc/routes.h"

namespace polaris::server {
namespace {

// How soon those who watch health hear of a change.
constexpr auto kHealthInterval = std::chrono::milliseconds(250);
constexpr auto kTrimInterval = std::chrono::seconds(5);
// The network thread is stuck if it has not come round for this long.
constexpr auto kStuckTime = std::chrono::seconds(5);
// The main port takes this many times more unauthenticated connections.
constexpr size_t kMainToHealthPortRatio = 8;

TenantRegistry::Policy PolicyOf(const Server::Options& options) {
  return {.config = options.config,
          .tls = options.tls != TlsFiles::Set(),
          .client_ca = !options.tls.client_ca.empty(),
          .allow_insecure = options.allow_insecure,
          .allow_upload = options.allow_upload};
}

// Why other machines must not reach the daemon, if so.
absl::Status WhyNotToExpose(const TenantRegistry::Policy& policy) {
  if (policy.allow_insecure || (policy.tls && policy.authenticates())) {
    return absl::OkStatus();
  }
  return Invalid("it is not a loopback address, so it needs ",
                 policy.tls ? "" : "TLS (--tls_cert and --tls_key)",
                 policy.tls || policy.authenticates() ? "" : " and ",
                 policy.authenticates()
                     ? ""
                     : "authentication (--config or --tls_client_ca)",
                 "; or pass --allow_insecure to do without");
}

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(
    std::shared_ptr<Cards> cards, const Options& options) {
  std::unique_ptr<Server> server(new Server(std::move(cards), options));
  RETURN_IF_ERROR(server->Serve(options));
  return server;
}

Server::Server(std::shared_ptr<Cards> cards, const Options& options)
    : cards_(std::move(cards)),
      tenants_(PolicyOf(options)),
      sessions_(*cards_, options.sessions),
      connections_(/*identify_users=*/!PolicyOf(options).authenticates()),
      housekeeper_([this, options] { KeepHouse(options); }) {
  sessions_.environment().uploads->CountAgainst(options.host_memory);
  housekeeper_.RingBy(SteadyNow());
  housekeeper_.Start();
}

absl::Status Server::Serve(const Options& options) {
  const TenantRegistry::Policy policy = PolicyOf(options);
  if (policy.allow_upload && !policy.config.empty()) {
    return Invalid(
        "--allow_upload is for a daemon without --config; set `upload: true` "
        "for a tenant instead");
  }
  if (options.listen.is_unix() && policy.tls && !policy.authenticates() &&
      (options.socket.mode & (S_IWGRP | S_IWOTH)) != 0) {
    return Invalid(
        "under TLS the users of a Unix socket cannot be told apart, and "
        "--socket_mode lets others in; leave out --tls_cert and --tls_key, or "
        "pass --config or --tls_client_ca");
  }
  Transport::Options transport{{}, options.handshake_timeout};
  transport.on_unix_socket = options.listen.is_unix();
  transport.heartbeat = &heartbeat_;
  // The call has failed, but the client's next try need not.
  transport.on_exhausted = [this](const absl::Status& failure) {
    sessions_.MakeRoom(failure, [](bool /*made*/) {});
  };
  if (policy.tls) {
    ASSIGN_OR_RETURN(transport.tls, TlsFiles::Open(options.tls));
  }
  RETURN_IF_ERROR(tenants_.Load());
  ASSIGN_OR_RETURN(listener_, Listener::Bind(options.listen, options.socket,
                                             WhyNotToExpose(policy)));
  if (policy.authenticates() && !options.listen.is_unix()) {
    ASSIGN_OR_RETURN(unauthenticated_, UnauthenticatedConnections::Start(
                                           options.unauthenticated));
  }
  admission_ = std::make_unique<Admission>(tenants_, &connections_,
                                           unauthenticated_.get());
  std::vector<Transport::Route> routes = AcceleratorRoutes(tenants_, sessions_);
  for (const auto& more : {health_.Routes(), ReflectionRoutes()}) {
    routes.insert(routes.end(), more.begin(), more.end());
  }
  ASSIGN_OR_RETURN(transport_, Transport::Start(std::move(routes), *admission_,
                                                std::move(transport)));
  memory_socket_ = MemorySocket::Start(options.listen, options.socket,
                                       *sessions_.environment().tickets);
  listener_->Start([this](int listening, int connection) {
    if (!connections_.Add(connection)) {
      close(connection);
      return;
    }
    if (unauthenticated_) unauthenticated_->Add(connection);
    transport_->Adopt(listening, connection);
  });
  if (options.health_listen) {
    auto port = HealthPort::Start(
        *options.health_listen,
        std::max<size_t>(options.unauthenticated / kMainToHealthPortRatio, 1),
        options.handshake_timeout, tenants_, health_);
    if (!port.ok()) return Prefixed(port.status(), "--health_listen: ");
    health_port_ = *std::move(port);
  }
  return absl::OkStatus();
}

Server::~Server() {
  memory_socket_.reset();
  listener_.reset();
  housekeeper_.Stop();
  // Before the transport goes, so that clients are told why.
  sessions_.Stop();
}

std::optional<Address> Server::health_address() const {
  if (!health_port_) return std::nullopt;
  return health_port_->address();
}

absl::Status Server::ReloadConfig() {
  const absl::Status loaded = tenants_.Load();
  config_ok_ = loaded.ok();
  RETURN_IF_ERROR(loaded);
  admission_->EndRevoked();
  sessions_.CloseRevoked();
  return absl::OkStatus();
}

void Server::Drain() {
  sessions_.Drain();
  health_.Refresh();
}

bool Server::alive() const {
  return SteadyNow() < heartbeat_.load() + kStuckTime;
}

void Server::KeepHouse(const Options& options) {
  const Instant now = SteadyNow();
  if (now >= leases_due_) leases_due_ = now + sessions_.ExpireLeases();
  sessions_.ExpireReservations();
  if (now >= connections_due_) {
    const std::chrono::milliseconds timeout = options.socket.silence;
    connections_due_ = now + timeout / 4;
    connections_.ExtendTimeoutsOfPausedClients(timeout,
                                               options.sessions.longest_lease);
  }
  if (now >= trim_due_) {
    trim_due_ = now + kTrimInterval;
    TrimMallocArenas();
  }
  health_.Refresh();
  housekeeper_.RingBy(std::min(leases_due_, now + kHealthInterval));
}

}  // namespace polaris::server
