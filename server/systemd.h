// The one message of systemd's notification protocol that the daemon sends.
// Linking libsystemd for it would add that library to every installation.
#ifndef SERVER_SYSTEMD_H_
#define SERVER_SYSTEMD_H_

#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>
#include <cstdlib>
#include <string_view>

#include "base/descriptors.h"
#include "base/log.h"

namespace polaris::server {

// Lets `systemctl start` return. Does nothing if systemd is not waiting.
inline void TellSystemdReady() {
  const char* const path = std::getenv("NOTIFY_SOCKET");
  if (path == nullptr) return;
  sockaddr_un name{AF_UNIX, {}};
  const size_t length =
      std::string_view(path).copy(name.sun_path, sizeof(name.sun_path));
  // A name in Linux's abstract namespace.
  if (path[0] == '@') name.sun_path[0] = '\0';
  constexpr std::string_view kMessage = "READY=1";
  const Descriptor sender(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (sendto(sender.get(), kMessage.data(), kMessage.size(), 0,
             reinterpret_cast<const sockaddr*>(&name),
             offsetof(sockaddr_un, sun_path) + length) < 0) {
    Log(LogLevel::kWarning,
        CouldNot("tell systemd that the daemon is ready").message());
  }
}

}  // namespace polaris::server

#endif  // SERVER_SYSTEMD_H_
