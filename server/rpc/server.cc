#include "server/rpc/server.h"

#include <malloc.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "proto/protocol.h"
#include "server/rpc/admission.h"
#include "server/rpc/connections.h"
#include "server/rpc/handlers.h"
#include "server/rpc/health.h"
#include "server/rpc/health_port.h"
#include "server/rpc/memory_socket.h"
#include "server/rpc/reflection.h"
#include "server/rpc/transport.h"
#include "server/rpc/unauthenticated_connections.h"

namespace polaris::server {
namespace {

// How soon those who watch health hear of a change.
constexpr auto kHealthInterval = std::chrono::milliseconds(250);
constexpr auto kTrimInterval = std::chrono::seconds(5);
// The network thread is stuck if it has not come round for this long.
constexpr auto kStuckTime = std::chrono::seconds(5);
// The main port takes this many times more unauthenticated connections.
constexpr size_t kMainToHealthPortRatio = 8;

constexpr std::pair<const char*, Handler*> kMethods[] = {
    {"OpenSession", ServeOpenSession},
    {"RenewSession", ServeRenewSession},
    {"CloseSession", ServeCloseSession},
    {"ListDevices", ServeListDevices},
    {"Malloc", ServeMalloc},
    {"Free", ServeFree},
    {"Memcpy", ServeMemcpy},
    {"Memset", ServeMemset},
    {"Memcpy2D", ServeMemcpy2D},
    {"RunKernel", ServeRunKernel},
    {"Submit", ServeSubmit},
    {"FindXclbin", ServeFindXclbin},
    {"UploadXclbin", ServeUploadXclbin},
    {"ShareMemory", ServeShareMemory},
    {"UnshareMemory", ServeUnshareMemory},
    {"InjectFault", ServeInjectFault},
    {"EndSession", ServeEndSession},
};

std::vector<Transport::Route> Routes(const TenantRegistry& tenants,
                                     SessionTable& sessions, Health& health) {
  std::vector<Transport::Route> routes = health.Routes();
  for (auto& route : ReflectionRoutes()) routes.push_back(std::move(route));
  for (const auto& [name, serve] : kMethods) {
    routes.push_back({absl::StrCat("/", kServiceName, "/", name),
                      std::bind_front(serve, std::ref(sessions))});
  }
  routes.push_back({absl::StrCat("/", kServiceName, "/ListSessions"),
                    std::bind_front(ServeListSessions, std::cref(tenants),
                                    std::ref(sessions))});
  return routes;
}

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
      connections_(std::make_unique<Connections>(
          /*identify_users=*/!PolicyOf(options).authenticates())),
      health_(std::make_unique<Health>([this] { return ready(); },
                                       [this] { return alive(); })),
      housekeeper_([this, options] { RunHousekeeping(options); }) {
  sessions_.environment().uploads->CountAgainst(options.host_memory);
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
  admission_ = std::make_unique<Admission>(tenants_, connections_.get(),
                                           unauthenticated_.get());
  ASSIGN_OR_RETURN(transport_,
                   Transport::Start(Routes(tenants_, sessions_, *health_),
                                    *admission_, std::move(transport)));
  memory_socket_ = MemorySocket::Start(options.listen, options.socket,
                                       *sessions_.environment().tickets);
  listener_->Start([this](int listening, int connection) {
    if (!connections_->Add(connection)) {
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
        options.handshake_timeout, tenants_, *health_);
    if (!port.ok()) return Prefixed(port.status(), "--health_listen: ");
    health_port_ = *std::move(port);
  }
  return absl::OkStatus();
}

Server::~Server() {
  memory_socket_.reset();
  listener_.reset();
  {
    MutexLock lock(mutex_);
    stopping_ = true;
  }
  stop_.Signal();
  housekeeper_.join();
  // Before the transport goes, so that clients are told why.
  sessions_.Stop();
}

const Address& Server::address() const { return listener_->address(); }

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
  health_->Refresh();
}

bool Server::alive() const {
  return SteadyNow() < heartbeat_.load() + kStuckTime;
}

void Server::RunHousekeeping(const Options& options) {
  const std::chrono::milliseconds timeout = options.socket.silence;
  Instant leases_due, connections_due, trim_due;
  MutexLock lock(mutex_);
  while (!stopping_) {
    const Instant now = SteadyNow();
    if (now >= leases_due) leases_due = now + sessions_.ExpireLeases();
    if (now >= connections_due) {
      connections_due = now + timeout / 4;
      connections_->ExtendTimeoutsOfPausedClients(
          timeout, options.sessions.longest_lease);
    }
    if (now >= trim_due) {
      trim_due = now + kTrimInterval;
      // The allocator would keep the memory of the busiest moment for good.
      malloc_trim(0);
    }
    health_->Refresh();
    stop_.WaitUntil(mutex_, std::min(leases_due, now + kHealthInterval));
  }
}

}  // namespace polaris::server
