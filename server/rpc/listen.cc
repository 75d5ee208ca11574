#include "server/rpc/listen.h"

#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <memory>

#include "base/status.h"

namespace polaris::server {
namespace {

bool IsLoopback(const addrinfo& info) {
  if (info.ai_family == AF_INET) {
    const auto* v4 = reinterpret_cast<const sockaddr_in*>(info.ai_addr);
    return ntohl(v4->sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
  }
  const auto* v6 = reinterpret_cast<const sockaddr_in6*>(info.ai_addr);
  return IN6_IS_ADDR_LOOPBACK(&v6->sin6_addr);
}

// The errno of `operation` (bind or connect) on a new socket, or 0.
int Probe(decltype(connect)* operation, const sockaddr* address,
          socklen_t size) {
  const int probe =
      socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (probe < 0) return errno;
  const int yes = 1;
  setsockopt(probe, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes));
  const int error = operation(probe, address, size) == 0 ? 0 : errno;
  close(probe);
  return error;
}

absl::Status CheckUnix(const std::string& path) {
  sockaddr_un name{AF_UNIX, {}};
  path.copy(name.sun_path, sizeof(name.sun_path) - 1);
  const auto* address = reinterpret_cast<const sockaddr*>(&name);
  std::error_code ignored;
  if (std::filesystem::is_socket(path, ignored)) {
    // One that refuses was left by a daemon that died; gRPC removes it.
    const int error = Probe(connect, address, sizeof(name));
    if (error == ECONNREFUSED) return absl::OkStatus();
    return Invalid(std::strerror(error == EACCES ? error : EADDRINUSE));
  }
  if (const int error = Probe(bind, address, sizeof(name)); error != 0) {
    return Invalid(std::strerror(error == EADDRINUSE ? EEXIST : error));
  }
  unlink(path.c_str());
  return absl::OkStatus();
}

absl::Status CheckTcp(const Address& address, bool allow_insecure) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int error =
          getaddrinfo(address.host.c_str(),
                      std::to_string(address.port).c_str(), &hints, &found)) {
    return Invalid(gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found,
                                                                 freeaddrinfo);
  for (const addrinfo* each = found; each; each = each->ai_next) {
    if (!allow_insecure && !IsLoopback(*each)) {
      return Invalid(
          "it is not a loopback address, and anyone who reaches it could use "
          "the devices, in plaintext; pass --allow_insecure to accept that");
    }
  }
  // `localhost` may name ::1 on a machine that has no IPv6.
  absl::Status status = Invalid(std::strerror(EADDRNOTAVAIL));
  for (const addrinfo* each = found; each; each = each->ai_next) {
    const int error = Probe(bind, each->ai_addr, each->ai_addrlen);
    if (error == 0) {
      status = absl::OkStatus();
    } else if (error != EADDRNOTAVAIL && error != EAFNOSUPPORT) {
      return Invalid(std::strerror(error));
    }
  }
  return status;
}

}  // namespace

absl::Status CheckListenAddress(const Address& address, bool allow_insecure) {
  const absl::Status status = address.is_unix()
                                  ? CheckUnix(address.path)
                                  : CheckTcp(address, allow_insecure);
  if (status.ok()) return status;
  return Prefixed(status, "cannot listen on ", address.ToString(), ": ");
}

}  // namespace polaris::server
