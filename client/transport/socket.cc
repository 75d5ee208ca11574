#include "client/transport/socket.h"

#include <fcntl.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <future>
#include <thread>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"
#include "base/descriptors.h"
#include "base/status.h"
#include "client/boundary/process.h"

namespace polaris::internal {
namespace {

using Names = std::vector<SocketName>;

absl::Status SocketFailure(int error) {
  return absl::UnavailableError(std::strerror(error));
}

absl::StatusOr<Names> LookUp(Address address, absl::Time deadline) {
  if (address.is_unix()) {
    // The program may change its folder before a reconnection.
    std::error_code error;
    const std::string whole = std::filesystem::absolute(address.path, error);
    // gRPC would split the path at a comma.
    if (!error && whole.size() < sizeof(sockaddr_un::sun_path) &&
        whole.find(',') == whole.npos) {
      address.path = whole;
    }
    return address.Resolve();
  }
  // getaddrinfo has no deadline, so it gets a thread that can be left behind.
  std::packaged_task task([address] { return address.Resolve(); });
  auto names = task.get_future();
  WithSignalsBlocked([&] { std::thread(std::move(task)).detach(); });
  if (names.wait_until(absl::ToChronoTime(deadline)) !=
      std::future_status::ready) {
    return absl::UnavailableError("looking up the name timed out");
  }
  return names.get();
}

}  // namespace

absl::Status CheckSpareDescriptors() {
  // Two for each of a session's connections, and those of gRPC's poller.
  std::array<int, 8> taken;
  int error = 0;
  for (int& descriptor : taken) {
    descriptor = eventfd(0, EFD_CLOEXEC);
    if (descriptor < 0) error = errno;
  }
  for (const int descriptor : taken) {
    if (descriptor >= 0) close(descriptor);
  }
  if (error != EMFILE && error != ENFILE) return absl::OkStatus();
  return Exhausted("this process has no file descriptors for a connection (",
                   std::strerror(error), "); close some, or raise `ulimit -n`");
}

absl::StatusOr<std::vector<Endpoint>> Endpoint::Resolve(const Address& address,
                                                        absl::Time deadline) {
  OccupyStandardDescriptors();
  RETURN_IF_ERROR(CheckSpareDescriptors());
  ASSIGN_OR_RETURN(const Names names, LookUp(address, deadline));
  std::vector<Endpoint> endpoints;
  endpoints.reserve(names.size());
  for (const SocketName& name : names) endpoints.push_back({address, name});
  return endpoints;
}

std::string Endpoint::ToString() const {
  return (has_siblings ? Address{"", name.Host(), address.port} : address)
      .ToString();
}

std::string Endpoint::Uri() const {
  if (name.family() != AF_UNIX) {
    const std::string host = absl::StrReplaceAll(name.Host(), {{"%", "%25"}});
    return (absl::StrContains(host, ':') ? "ipv6:" : "ipv4:") +
           Address{"", host, address.port}.ToString();
  }
  std::string uri = "unix:";
  for (const char c : absl::string_view(
           reinterpret_cast<const sockaddr_un*>(name.get())->sun_path)) {
    absl::StrAppendFormat(&uri, "%%%02X", static_cast<uint8_t>(c));
  }
  return uri;
}

absl::StatusOr<Socket> Socket::Connect(const SocketName& endpoint,
                                       absl::Time deadline) {
  const int descriptor =
      socket(endpoint.family(), SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (descriptor < 0) return SocketFailure(errno);
  Socket result(descriptor);
  if (connect(descriptor, endpoint.get(), endpoint.size) != 0) {
    int error = errno;
    if (error == EINPROGRESS) {
      RETURN_IF_ERROR(result.Await(POLLOUT, deadline));
      socklen_t size = sizeof(error);
      getsockopt(descriptor, SOL_SOCKET, SO_ERROR, &error, &size);
    }
    // Something listens there, even so.
    if (error == ECONNRESET || error == EPIPE || error == EAGAIN) {
      return HungUp();
    }
    // Nor does this say that the daemon has gone.
    if (error == ENETUNREACH || error == EHOSTUNREACH || error == ENETDOWN ||
        error == EADDRNOTAVAIL || error == ETIMEDOUT) {
      return absl::AbortedError(SocketFailure(error).message());
    }
    if (error != 0) return SocketFailure(error);
  }
  return result;
}

absl::StatusOr<Socket> Socket::Share(int descriptor) {
  const int duplicate = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
  if (duplicate < 0) return SocketFailure(errno);
  return Socket(duplicate);
}

Socket::~Socket() {
  if (descriptor_ >= 0) close(descriptor_);
}

Socket::Traffic Socket::traffic() const {
  tcp_info info{};
  socklen_t size = sizeof(info);
  getsockopt(descriptor_, IPPROTO_TCP, TCP_INFO, &info, &size);
  return {info.tcpi_bytes_received, info.tcpi_bytes_acked,
          info.tcpi_unacked > 0 || info.tcpi_notsent_bytes > 0};
}

bool Socket::PeerHasClosed() const {
  pollfd event{descriptor_, POLLRDHUP, 0};
  return poll(&event, 1, 0) > 0 && (event.revents & POLLRDHUP) != 0;
}

void Socket::Cut() const { shutdown(descriptor_, SHUT_RDWR); }

absl::Status Socket::Await(int16_t event, absl::Time deadline) const {
  pollfd wanted{descriptor_, event, 0};
  int ready = 0;
  do {
    const int64_t left = absl::ToInt64Milliseconds(deadline - absl::Now());
    ready = poll(&wanted, 1, std::max<int>(left, 0));
  } while (ready < 0 && errno == EINTR);
  return ready > 0 ? absl::OkStatus() : NoAnswer();
}

}  // namespace polaris::internal
