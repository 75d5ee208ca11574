#include "client/host_memory/handover.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <string>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/time/clock.h"
#include "base/address.h"
#include "base/descriptors.h"
#include "base/status.h"
#include "polaris/v1/accelerator.pb.h"

namespace polaris::internal {
namespace {

// Fails as ShareMemory() does.
absl::Status HandOver(const std::string& socket_address,
                      const std::string& ticket, int file,
                      absl::Duration timeout) {
  const absl::StatusOr<Address> address = Address::Parse(socket_address);
  if (!address.ok()) return absl::FailedPreconditionError("no such socket");
  const absl::StatusOr<std::vector<SocketName>> names = address->Resolve();
  RETURN_IF_ERROR(names.status());
  const int connection =
      socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (connection < 0) return absl::UnavailableError(std::strerror(errno));
  const absl::Cleanup hang_up = [connection] { close(connection); };
  if (connect(connection, names->front().get(), names->front().size) != 0) {
    const bool lasting = errno == ENOENT || errno == EACCES;
    return {lasting ? absl::StatusCode::kFailedPrecondition
                    : absl::StatusCode::kUnavailable,
            std::strerror(errno)};
  }
  if (!SendWithDescriptors(connection, ticket, {&file, 1})) {
    return absl::UnavailableError(std::strerror(errno));
  }
  pollfd wanted{connection, POLLIN, 0};
  for (const absl::Time deadline = absl::Now() + timeout;
       absl::Now() < deadline;) {
    constexpr int kMilliseconds = 100;
    if (poll(&wanted, 1, kMilliseconds) <= 0) continue;
    char answer[3];
    if (recv(connection, answer, sizeof(answer), 0) == 2 &&
        std::memcmp(answer, "ok", 2) == 0) {
      return absl::OkStatus();
    }
    break;
  }
  // The ticket may have expired, or the daemon be short of descriptors.
  return absl::UnavailableError("the daemon did not take the memory");
}

}  // namespace

absl::StatusOr<uint64_t> ShareMemory(Carrier& carrier,
                                     const std::string& server, int file,
                                     uint64_t size) {
  v1::ShareMemoryRequest request;
  request.set_size(size);
  v1::ShareMemoryResponse response;
  RETURN_IF_ERROR(CallWithRetries(carrier, "ShareMemory", request, response));
  // The daemon touches every page before it answers.
  absl::Status status =
      HandOver(server + response.socket_suffix(), response.ticket(), file,
               absl::Seconds(5 + size / kGiB));
  if (status.ok()) return response.region();
  UnshareMemory(carrier, response.region());
  return status;
}

void UnshareMemory(Carrier& carrier, uint64_t region) {
  v1::UnshareMemoryRequest request;
  request.set_region(region);
  v1::UnshareMemoryResponse response;
  CallWithRetries(carrier, "UnshareMemory", request, response).IgnoreError();
}

}  // namespace polaris::internal
