#include "server/rpc/listen.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/stat.h>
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

absl::Status StatusOfCall(int error) {
  return error == 0 ? absl::OkStatus() : Invalid(std::strerror(error));
}

// The port is in the same place in both families.
in_port_t& PortOf(SocketName& name) {
  return reinterpret_cast<sockaddr_in*>(&name.storage)->sin_port;
}

// Connections inherit these.
void SetTcpOptions(int listening, std::chrono::seconds silence) {
  const auto set = [&](int level, int option, int value) {
    setsockopt(listening, level, option, &value, sizeof(value));
  };
  set(SOL_SOCKET, SO_REUSEADDR, 1);
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  // Not gRPC's pings: a machine answers these even while its client is stopped
  // in a debugger.
  const int seconds = static_cast<int>(silence.count());
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, seconds / 2);
  set(IPPROTO_TCP, TCP_KEEPINTVL, std::max(seconds / 6, 1));
  set(IPPROTO_TCP, TCP_USER_TIMEOUT, seconds * 1000);
}

// Whether the socket file was left by a daemon that died.
bool IsStale(const std::string& path, const SocketName& name, int type) {
  std::error_code ignored;
  if (!std::filesystem::is_socket(path, ignored)) return false;
  const int probe = socket(AF_UNIX, type | kSocketFlags, 0);
  const bool refused =
      connect(probe, name.get(), name.size) != 0 && errno == ECONNREFUSED;
  close(probe);
  return refused;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Listener>> Listener::Bind(
    const Address& address, const Options& options,
    const absl::Status& exposure) {
  std::unique_ptr<Listener> listener(new Listener(address, options));
  const absl::Status status =
      address.is_unix() ? listener->BindUnix() : listener->BindTcp(exposure);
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
  if (IsStale(address_.path, names[0], options_.type)) {
    unlink(address_.path.c_str());
  }
  return StatusOfCall(Listen(names[0]));
}

absl::Status Listener::BindTcp(const absl::Status& exposure) {
  ASSIGN_OR_RETURN(std::vector<SocketName> names, address_.Resolve());
  if (!std::ranges::all_of(names, &SocketName::IsLoopback)) {
    RETURN_IF_ERROR(exposure);
  }
  for (SocketName& name : names) {
    PortOf(name) = htons(address_.port);
    const int error = Listen(name);
    // `localhost` may name ::1 on a machine that has no IPv6.
    if (error == EADDRNOTAVAIL || error == EAFNOSUPPORT) continue;
    RETURN_IF_ERROR(StatusOfCall(error));
    getsockname(sockets_.back().fd, reinterpret_cast<sockaddr*>(&name.storage),
                &name.size);
    address_.port = ntohs(PortOf(name));
  }
  return StatusOfCall(sockets_.empty() ? EADDRNOTAVAIL : 0);
}

int Listener::Listen(const SocketName& name) {
  const int listening = socket(name.family(), options_.type | kSocketFlags, 0);
  if (listening < 0) return errno;
  if (!address_.is_unix()) SetTcpOptions(listening, options_.silence);
  // Nobody can connect before listen(), so the file's first mode is harmless.
  if (bind(listening, name.get(), name.size) != 0 ||
      (address_.is_unix() && !SetPermissions()) ||
      listen(listening, SOMAXCONN) != 0) {
    const int error = errno;
    close(listening);
    return error;
  }
  sockets_.push_back({listening, POLLIN, 0});
  return 0;
}

bool Listener::SetPermissions() const {
  const char* path = address_.path.c_str();
  return (!options_.group || lchown(path, -1, *options_.group) == 0) &&
         chmod(path, options_.mode) == 0;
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
