#include "client/remote/socket.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <future>
#include <thread>
#include <vector>

#include "absl/time/clock.h"
#include "base/descriptors.h"
#include "base/status.h"
#include "client/remote/process.h"

namespace polaris::internal {
namespace {

using Peers = std::vector<SocketName>;

absl::Status Failure(int error) {
  return absl::UnavailableError(std::strerror(error));
}

absl::StatusOr<Peers> Resolve(const Address& address, absl::Time deadline) {
  // getaddrinfo has no deadline, so it gets a thread that can be left behind.
  std::packaged_task task([address] { return address.Resolve(); });
  auto peers = task.get_future();
  WithSignalsBlocked([&] { std::thread(std::move(task)).detach(); });
  if (peers.wait_until(absl::ToChronoTime(deadline)) !=
      std::future_status::ready) {
    return absl::UnavailableError("looking up the name timed out");
  }
  return peers.get();
}

// The errno of a connect() in progress, or 0.
int AwaitConnection(int descriptor, absl::Time deadline) {
  pollfd event{descriptor, POLLOUT, 0};
  int ready = 0;
  do {
    const int64_t left = absl::ToInt64Milliseconds(deadline - absl::Now());
    ready = poll(&event, 1, std::max<int>(left, 0));
  } while (ready < 0 && errno == EINTR);
  int error = ETIMEDOUT;
  socklen_t size = sizeof(error);
  if (ready > 0) getsockopt(descriptor, SOL_SOCKET, SO_ERROR, &error, &size);
  return error;
}

}  // namespace

absl::StatusOr<Socket> Socket::Connect(const Address& address,
                                       absl::Time deadline) {
  OccupyStandardDescriptors();
  ASSIGN_OR_RETURN(const Peers peers, Resolve(address, deadline));
  absl::Status failure;
  for (size_t i = 0; i < peers.size(); ++i) {
    const absl::Time now = absl::Now();
    absl::StatusOr<Socket> socket =
        Connect(peers[i], now + (deadline - now) / (peers.size() - i));
    if (socket.ok()) return socket;
    failure = socket.status();
  }
  return failure;
}

absl::StatusOr<Socket> Socket::Connect(const SocketName& peer,
                                       absl::Time deadline) {
  const int descriptor =
      socket(peer.family(), SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (descriptor < 0) return Failure(errno);
  Socket result(descriptor, peer);
  if (connect(descriptor, peer.get(), peer.size) != 0) {
    const int error =
        errno == EINPROGRESS ? AwaitConnection(descriptor, deadline) : errno;
    if (error != 0) return Failure(error);
  }
  if (peer.family() != AF_UNIX) {
    const int yes = 1;
    setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof(yes));
  }
  return result;
}

Socket::~Socket() {
  if (descriptor_ >= 0) close(descriptor_);
}

absl::StatusOr<int> Socket::Duplicate() const {
  const int duplicate = fcntl(descriptor_, F_DUPFD_CLOEXEC, 0);
  if (duplicate < 0) return Failure(errno);
  return duplicate;
}

bool Socket::PeerHasClosed() const {
  pollfd event{descriptor_, POLLRDHUP, 0};
  return poll(&event, 1, 0) > 0;
}

void Socket::Cut() const { shutdown(descriptor_, SHUT_RDWR); }

}  // namespace polaris::internal
