#include "server/rpc/server.h"

#include <utility>

#include "base/status.h"
#include "proto/protocol.h"
#include "server/rpc/handlers.h"
#include "server/rpc/health.h"
#include "server/rpc/listen.h"
#include "server/rpc/transport.h"

namespace polaris::server {
namespace {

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
};

std::vector<Transport::Route> Routes(SessionTable& sessions) {
  std::vector<Transport::Route> routes = HealthRoutes();
  for (const auto& [name, serve] : kMethods) {
    routes.push_back({absl::StrCat("/", kServiceName, "/", name),
                      std::bind_front(serve, std::ref(sessions))});
  }
  return routes;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(
    std::shared_ptr<Cards> cards, const Options& options) {
  ASSIGN_OR_RETURN(std::unique_ptr<Listener> listener,
                   Listener::Bind(options.listen, options.allow_insecure));
  std::unique_ptr<Server> server(
      new Server(std::move(cards), options.sessions));
  ASSIGN_OR_RETURN(server->transport_,
                   Transport::Start(Routes(server->sessions_)));
  listener->Start(std::bind_front(&Transport::Adopt, server->transport_.get()));
  server->listener_ = std::move(listener);
  return server;
}

Server::Server(std::shared_ptr<Cards> cards,
               const SessionTable::Options& options)
    : cards_(std::move(cards)),
      sessions_(*cards_, options),
      reaper_([this] { ExpireLeases(); }) {}

Server::~Server() {
  listener_.reset();
  {
    std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  stop_.notify_one();
  reaper_.join();
  // Before the transport goes, so that clients are told why.
  sessions_.Stop();
}

const Address& Server::address() const { return listener_->address(); }

void Server::ExpireLeases() {
  std::unique_lock lock(mutex_);
  while (!stop_.wait_for(lock, sessions_.ExpireLeases(),
                         [this] { return stopping_; })) {
  }
}

}  // namespace polaris::server
