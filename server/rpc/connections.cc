#include "server/rpc/connections.h"

#include <fcntl.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <poll.h>
#include <pwd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "server/rpc/socket_owner.h"
#include "server/tenant/limits.h"

namespace polaris::server {
namespace {

// Unique among all sockets. 0 if the descriptor is no socket.
uint64_t CookieOf(int descriptor) {
  uint64_t cookie = 0;
  socklen_t size = sizeof cookie;
  getsockopt(descriptor, SOL_SOCKET, SO_COOKIE, &cookie, &size);
  return cookie;
}

std::string LoginName(uid_t user) {
  passwd entry{};
  passwd* found = nullptr;
  char strings[4096];
  getpwuid_r(user, &entry, strings, sizeof strings, &found);
  return found == nullptr ? "" : found->pw_name;
}

}  // namespace

AcceptedConnection::AcceptedConnection(int descriptor,
                                       std::optional<UnixUser> user)
    : descriptor_(descriptor),
      cookie_(CookieOf(descriptor)),
      user_(std::move(user)) {}

bool AcceptedConnection::IsOpen() const {
  pollfd ended{descriptor_, POLLRDHUP, 0};
  return poll(&ended, 1, 0) <= 0 && CookieOf(descriptor_) == cookie_;
}

int AcceptedConnection::ClientProcess() const {
  ucred credentials{};
  socklen_t size = sizeof credentials;
  getsockopt(descriptor_, SOL_SOCKET, SO_PEERCRED, &credentials, &size);
  return CookieOf(descriptor_) == cookie_ ? credentials.pid : 0;
}

bool AcceptedConnection::IsUnread() const {
  tcp_info facts{};
  socklen_t size = sizeof facts;
  return getsockopt(descriptor_, IPPROTO_TCP, TCP_INFO, &facts, &size) == 0 &&
         facts.tcpi_notsent_bytes > 0 && facts.tcpi_unacked == 0;
}

void AcceptedConnection::SetTimeout(std::chrono::milliseconds timeout) const {
  // Unlike `descriptor_`, this cannot become another socket's after the check.
  const int own = fcntl(descriptor_, F_DUPFD_CLOEXEC, 0);
  if (own < 0) return;
  if (CookieOf(own) == cookie_) {
    const int value =
        static_cast<int>(std::min<int64_t>(timeout.count(), INT_MAX));
    setsockopt(own, IPPROTO_TCP, TCP_USER_TIMEOUT, &value, sizeof value);
  }
  close(own);
}

bool Connections::Add(int descriptor) {
  SocketName name{{}, sizeof name.storage};
  if (getpeername(descriptor, reinterpret_cast<sockaddr*>(&name.storage),
                  &name.size) != 0) {
    return false;
  }
  const Peer peer = name.family() == AF_UNIX ? Peer::OfUnixSocket(descriptor)
                                             : Peer::FromName(name);
  const Key key(peer.host, peer.port);
  auto connection =
      std::make_shared<AcceptedConnection>(descriptor, UserOf(descriptor));

  MutexLock lock(mutex_);
  if (const auto old = by_descriptor_.extract(descriptor)) {
    by_peer_.erase(old.mapped());
  }
  // One address and port can connect to two addresses of this machine.
  if (const auto twin = by_peer_.find(key); twin != by_peer_.end()) {
    if (identify_users_ && twin->second.connection->IsOpen()) return false;
    by_descriptor_.erase(twin->second.descriptor);
  }
  by_peer_[key] = {descriptor, std::move(connection)};
  by_descriptor_[descriptor] = key;
  return true;
}

std::optional<UnixUser> Connections::UserOf(int descriptor) {
  const std::optional<uid_t> id =
      identify_users_ ? UserAtFarEnd(descriptor) : std::nullopt;
  if (!id) return std::nullopt;
  if (names_.size() > limits::kLocalUsers) names_.clear();
  const auto [name, added] = names_.try_emplace(*id);
  if (added && *id != geteuid()) name->second = LoginName(*id);
  return UnixUser{*id, name->second};
}

std::shared_ptr<const AcceptedConnection> Connections::Find(
    const Peer& peer) const {
  MutexLock lock(mutex_);
  const auto found = by_peer_.find({peer.host, peer.port});
  return found == by_peer_.end() ? nullptr : found->second.connection;
}

void Connections::ExtendTimeoutsOfPausedClients(
    std::chrono::milliseconds usual, std::chrono::milliseconds paused) {
  MutexLock lock(mutex_);
  for (auto& [key, entry] : by_peer_) {
    // Sessions keep their connections, and calls only borrow them.
    const bool spare =
        entry.connection.use_count() > 1 && entry.connection->IsUnread();
    if (std::exchange(entry.extended, spare) == spare) continue;
    entry.connection->SetTimeout(spare ? std::max(usual, paused) : usual);
  }
}

}  // namespace polaris::server
