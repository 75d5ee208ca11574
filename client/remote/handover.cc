#include "client/remote/handover.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/time/clock.h"
#include "base/address.h"
#include "base/send_descriptors.h"
#include "base/status.h"

namespace polaris::internal {
namespace {

// For calls that do no harm if they are made twice.
absl::Status CallAcrossBreaks(Link& link, const char* method,
                              const google::protobuf::MessageLite& request,
                              google::protobuf::MessageLite& response) {
  constexpr int kTries = 3;
  for (int tries = 1;; ++tries) {
    ASSIGN_OR_RETURN(const std::shared_ptr<Channel> channel, link.Control());
    absl::Status status =
        channel->Call(method, link.session(), {}, request, response);
    if (status.ok()) return status;
    RETURN_IF_ERROR(link.Report(*channel, status));
    if (!MayBeBreak(status) || tries == kTries) return status;
  }
}

// Fails as ShareMemory() does.
absl::Status HandOver(const std::string& socket_address,
                      const std::string& ticket, int file,
                      absl::Duration patience) {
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
  for (const absl::Time deadline = absl::Now() + patience;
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

bool MayShareMemory(const Link& link) {
  return absl::StartsWith(link.server(), "unix:");
}

absl::StatusOr<uint64_t> ShareMemory(Link& link, int file, uint64_t size) {
  v1::ShareMemoryRequest request;
  request.set_size(size);
  v1::ShareMemoryResponse response;
  RETURN_IF_ERROR(CallAcrossBreaks(link, "ShareMemory", request, response));
  // The daemon touches every page before it answers.
  absl::Status status =
      HandOver(link.server() + response.socket_suffix(), response.ticket(),
               file, absl::Seconds(5 + size / kGiB));
  if (status.ok()) return response.region();
  UnshareMemory(link, response.region());
  return status;
}

void UnshareMemory(Link& link, uint64_t region) {
  v1::UnshareMemoryRequest request;
  request.set_region(region);
  v1::UnshareMemoryResponse response;
  CallAcrossBreaks(link, "UnshareMemory", request, response).IgnoreError();
}

}  // namespace polaris::internal
