#include "server/rpc/listen.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <utility>

#include "base/log.h"
#include "base/status.h"

namespace polaris::server {
namespace {

constexpr int kSocketFlags = SOCK_CLOEXEC | SOCK_NONBLOCK;
constexpr auto kRetryDelay = std::chrono::milliseconds(100);

absl::Status Outcome(int error) {
  return error == 0 ? absl::OkStatus() : Invalid(std::strerror(error));
}

bool IsLoopback(const SocketName& name) {
  if (name.family() == AF_INET) {
    const auto* v4 = reinterpret_cast<const sockaddr_in*>(name.get());
    return ntohl(v4->sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
  }
  const auto* v6 = reinterpret_cast<const sockaddr_in6*>(name.get());
  return IN6_IS_ADDR_LOOPBACK(&v6->sin6_addr);
}

// The port is in the same place in both families.
in_port_t& PortOf(SocketName& name) {
  return reinterpret_cast<sockaddr_in*>(&name.storage)->sin_port;
}

// Whether the socket file was left by a daemon that died.
bool IsStale(const std::string& path, const SocketName& name) {
  std::error_code ignored;
  if (!std::filesystem::is_socket(path, ignored)) return false;
  const int probe = socket(AF_UNIX, SOCK_STREAM | kSocketFlags, 0);
  const bool refused =
      connect(probe, name.get(), name.size) != 0 && errno == ECONNREFUSED;
  close(probe);
  return refused;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Listener>> Listener::Bind(const Address& address,
                                                         bool allow_insecure) {
  std::unique_ptr<Listener> listener(new Listener(address));
  const absl::Status status = address.is_unix()
                                  ? listener->BindUnix()
                                  : listener->BindTcp(allow_insecure);
  if (status.ok()) return listener;
  return Prefixed(status, "cannot listen on ", address.ToString(), ": ");
}

Listener::~Listener() {
  thread_.request_stop();
  for (const pollfd& each : sockets_) shutdown(each.fd, SHUT_RDWR);
  thread_ = {};
  if (address_.is_unix() && !sockets_.empty()) unlink(address_.path.c_str());
  for (const pollfd& each : sockets_) close(each.fd);
}

void Listener::Start(Accepted accepted) {
  thread_ = std::jthread(
      [this, accepted = std::move(accepted)](const std::stop_token& stop) {
        Accept(accepted, stop);
      });
}

absl::Status Listener::BindUnix() {
  ASSIGN_OR_RETURN(const std::vector<SocketName> names, address_.Resolve());
  if (IsStale(address_.path, names[0])) unlink(address_.path.c_str());
  return Outcome(Listen(names[0]));
}

absl::Status Listener::BindTcp(bool allow_insecure) {
  ASSIGN_OR_RETURN(std::vector<SocketName> names, address_.Resolve());
  if (!allow_insecure && !std::all_of(names.begin(), names.end(), IsLoopback)) {
    return Invalid(
        "it is not a loopback address, and anyone who reaches it could use the "
        "devices, in plaintext; pass --allow_insecure to accept that");
  }
  for (SocketName& name : names) {
    PortOf(name) = htons(address_.port);
    const int error = Listen(name);
    // `localhost` may name ::1 on a machine that has no IPv6.
    if (error == EADDRNOTAVAIL || error == EAFNOSUPPORT) continue;
    RETURN_IF_ERROR(Outcome(error));
    getsockname(sockets_.back().fd, reinterpret_cast<sockaddr*>(&name.storage),
                &name.size);
    address_.port = ntohs(PortOf(name));
  }
  return Outcome(sockets_.empty() ? EADDRNOTAVAIL : 0);
}

int Listener::Listen(const SocketName& name) {
  const int listening = socket(name.family(), SOCK_STREAM | kSocketFlags, 0);
  if (listening < 0) return errno;
  if (name.family() != AF_UNIX) {
    const int yes = 1;
    setsockopt(listening, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes));
    // Connections inherit this.
    setsockopt(listening, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof(yes));
  }
  if (bind(listening, name.get(), name.size) != 0 ||
      listen(listening, SOMAXCONN) != 0) {
    const int error = errno;
    close(listening);
    return error;
  }
  sockets_.push_back({listening, POLLIN, 0});
  return 0;
}

void Listener::Accept(const Accepted& accepted, const std::stop_token& stop) {
  std::vector<pollfd> events = sockets_;
  bool starved = false;
  while (!stop.stop_requested()) {
    poll(events.data(), events.size(), /*timeout=*/-1);
    for (const pollfd& event : events) {
      if (event.revents == 0) continue;
      const int connection = accept4(event.fd, nullptr, nullptr, kSocketFlags);
      if (connection >= 0) {
        starved = false;
        accepted(event.fd, connection);
      } else if (errno == EMFILE || errno == ENFILE || errno == ENOMEM) {
        if (!std::exchange(starved, true)) {
          Log(LogLevel::kWarning, absl::StrCat("new connections must wait: ",
                                               std::strerror(errno)));
        }
        std::this_thread::sleep_for(kRetryDelay);
      }
    }
  }
}

}  // namespace polaris::server
