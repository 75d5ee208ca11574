#include "server/device/emulated/worker/replies.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

namespace polaris::server::emulated {
namespace {

size_t unit_count = 0;

bool TrySend(uint32_t unit, const wire::Reply& reply, absl::string_view text) {
  char message[sizeof reply + wire::Reply::kLongestText];
  std::memcpy(message, &reply, sizeof reply);
  const size_t size =
      text.copy(message + sizeof reply, wire::Reply::kLongestText);
  return send(wire::SocketOf(unit), message, sizeof reply + size,
              MSG_NOSIGNAL) >= 0;
}

}  // namespace

void SetUnitCount(size_t count) { unit_count = count; }

void SendReply(uint32_t unit, const wire::Reply& reply,
               absl::string_view text) {
  if (!TrySend(unit, reply, text)) _exit(1);
}

void FailWorker(const wire::Reply& reply, absl::string_view text) {
  // The daemon kills the worker at the first that it reads. Only the launch
  // that failed can name its arguments, so that one must not be missed.
  if (reply.unit != wire::kNone) TrySend(reply.unit, reply, text);
  for (uint32_t unit = 0; unit < unit_count; ++unit) {
    if (unit != reply.unit) TrySend(unit, reply, text);
  }
  _exit(1);
}

void FailWorkerUnless(const absl::Status& status) {
  if (status.ok()) return;
  FailWorker({.kind = wire::Reply::Kind::kFailed, .unit = this_unit},
             status.message());
}

void FailDesign(uint32_t unit, absl::string_view text) {
  FailWorker({.kind = wire::Reply::Kind::kBroken, .unit = unit}, text);
}

}  // namespace polaris::server::emulated
