#include "virtual_card/interrupt_file.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdint>
#include <thread>
#include <utility>

#include "absl/time/time.h"
#include "base/blocked_signals.h"
#include "base/clock.h"
#include "base/descriptors.h"
#include "virtual_card/refusal.h"

namespace polaris::virtual_card {
namespace {

// The pause between two polls is a tenth of the wait so far, within these
// bounds.
constexpr Span kShortestInterruptPause = std::chrono::microseconds(50);
constexpr Span kLongestInterruptPause = std::chrono::milliseconds(10);

void ServeInterrupts(const Descriptor& socket,
                     const std::function<bool()>& take) {
  int32_t enabled = 0;
  Instant enabled_at;
  while (true) {
    const timespec pause = absl::ToTimespec(absl::FromChrono(
        std::clamp<Span>((SteadyNow() - enabled_at) / 10,
                         kShortestInterruptPause, kLongestInterruptPause)));
    pollfd program{socket.get(), POLLIN, 0};
    if (ppoll(&program, 1, enabled != 0 ? &pause : nullptr, nullptr) > 0) {
      if (recv(socket.get(), &enabled, sizeof(enabled), 0) <= 0) return;
      enabled_at = SteadyNow();
    } else if (enabled != 0 && take()) {
      enabled = 0;
      const int32_t count = 1;
      send(socket.get(), &count, sizeof(count), MSG_NOSIGNAL | MSG_DONTWAIT);
    }
  }
}

}  // namespace

int OpenInterruptFile(std::function<bool()> take) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
    Refuse(errno);
  }
  const BlockedSignals blocked;
  std::thread(ServeInterrupts, Descriptor(ends[0]), std::move(take)).detach();
  return ends[1];
}

}  // namespace polaris::virtual_card
