#include "server/rpc/unauthenticated_connections.h"

#include <fcntl.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <cerrno>

#include "base/text.h"
#include "server/tenant/limits.h"

namespace polaris::server {
namespace {

bool Subscribe(int events, int descriptor) {
  // Edges only, since reading is left to gRPC.
  epoll_event event{EPOLLIN | EPOLLET, {.fd = descriptor}};
  return epoll_ctl(events, EPOLL_CTL_ADD, descriptor, &event) == 0;
}

}  // namespace

absl::StatusOr<std::unique_ptr<UnauthenticatedConnections>>
UnauthenticatedConnections::Start(size_t limit) {
  std::unique_ptr<UnauthenticatedConnections> unauthenticated(
      new UnauthenticatedConnections(limit));
  if (!Subscribe(unauthenticated->events_, unauthenticated->stop_)) {
    return absl::ErrnoToStatus(errno, "cannot watch connections");
  }
  unauthenticated->thread_ =
      std::thread(&UnauthenticatedConnections::Watch, unauthenticated.get());
  return unauthenticated;
}

UnauthenticatedConnections::UnauthenticatedConnections(size_t limit)
    : limit_(limit),
      events_(epoll_create1(EPOLL_CLOEXEC)),
      stop_(eventfd(0, EFD_CLOEXEC)),
      by_host_(limit) {}

UnauthenticatedConnections::~UnauthenticatedConnections() {
  eventfd_write(stop_, 1);
  if (thread_.joinable()) thread_.join();
  for (const auto& [socket, connection] : connections_) close(socket);
  close(stop_);
  close(events_);
}

void UnauthenticatedConnections::Add(int connection) {
  SocketName name{{}, sizeof(name.storage)};
  MutexLock lock(mutex_);
  const int socket = fcntl(connection, F_DUPFD_CLOEXEC, 0);
  if (socket < 0 ||
      getpeername(socket, reinterpret_cast<sockaddr*>(&name.storage),
                  &name.size) != 0 ||
      !Subscribe(events_, socket)) {
    shutdown(connection, SHUT_RDWR);
    if (socket >= 0) close(socket);
    return;
  }
  const Peer peer = Peer::FromName(name);
  // Calls tell connections apart only by their far end.
  if (const auto twin = by_host_.Remove(peer.host, peer.port)) Cut(*twin);
  connections_[socket] = {peer};
  if (const auto oldest = by_host_.Add(peer.host, peer.port, socket)) {
    log_.Warn(absl::StrCat("cut ", connections_.at(*oldest).peer.ToString(),
                           ": past the limit of ", limit_,
                           " connections that have not authenticated"));
    Cut(*oldest);
  }
}

void UnauthenticatedConnections::MarkAuthenticated(const Peer& peer) {
  MutexLock lock(mutex_);
  if (const auto socket = by_host_.Remove(peer.host, peer.port))
    Forget(*socket);
}

void UnauthenticatedConnections::Watch() {
  for (;;) {
    epoll_event event{};
    if (epoll_wait(events_, &event, 1, /*timeout=*/-1) != 1) continue;
    if (event.data.fd == stop_) return;
    MutexLock lock(mutex_);
    Inspect(event.data.fd);
  }
}

// By now the number may be another connection's, so the event is only a hint.
void UnauthenticatedConnections::Inspect(int socket) {
  const auto found = connections_.find(socket);
  if (found == connections_.end()) return;
  // gRPC shuts a socket down before it closes its own descriptor.
  if (pollfd ended{socket, POLLRDHUP, 0}; poll(&ended, 1, 0) == 1) {
    return Cut(socket);
  }
  tcp_info facts{};
  socklen_t size = sizeof(facts);
  if (getsockopt(socket, IPPROTO_TCP, TCP_INFO, &facts, &size) != 0) return;
  received_ += facts.tcpi_bytes_received - found->second.received;
  found->second.received = facts.tcpi_bytes_received;
  while (received_ > limits::kUnauthenticatedBytes) {
    const auto& [loudest, connection] =
        *std::max_element(connections_.begin(), connections_.end(),
                          [](const auto& a, const auto& b) {
                            return a.second.received < b.second.received;
                          });
    log_.Warn(absl::StrCat("cut ", connection.peer.ToString(),
                           ": past the limit of ",
                           FormatByteSize(limits::kUnauthenticatedBytes),
                           " from connections that have not authenticated"));
    Cut(loudest);
  }
}

void UnauthenticatedConnections::Cut(int socket) {
  shutdown(socket, SHUT_RDWR);
  Forget(socket);
}

void UnauthenticatedConnections::Forget(int socket) {
  const Connection connection = connections_.extract(socket).mapped();
  by_host_.Remove(connection.peer.host, connection.peer.port);
  received_ -= connection.received;
  // Closing would not do this, while gRPC has the connection open.
  epoll_ctl(events_, EPOLL_CTL_DEL, socket, nullptr);
  close(socket);
}

}  // namespace polaris::server
