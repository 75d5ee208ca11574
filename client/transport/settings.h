#ifndef CLIENT_TRANSPORT_SETTINGS_H_
#define CLIENT_TRANSPORT_SETTINGS_H_

#include <string>

#include "absl/time/time.h"

namespace polaris::internal {

inline constexpr unsigned kMostCopyConnections = 16;

// A file that a setting names.
struct NamedFile {
  // For messages.
  std::string setting;
  // Absolute, or empty if there is none.
  std::string path;
};

// What the options and the environment ask of a session.
struct Settings {
  // 0 asks for the daemon's default.
  absl::Duration lease;
  // For launches that name none.
  std::string xclbin;
  NamedFile token;
  NamedFile tls_ca;
  NamedFile tls_cert;
  NamedFile tls_key;
  // See OpenSessionRequest.
  std::string reservation = {};
  // How many connections one large copy may use.
  unsigned copy_connections = 1;
};

}  // namespace polaris::internal

#endif  // CLIENT_TRANSPORT_SETTINGS_H_
