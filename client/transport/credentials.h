#ifndef CLIENT_TRANSPORT_CREDENTIALS_H_
#define CLIENT_TRANSPORT_CREDENTIALS_H_

#include <string>

#include "absl/status/statusor.h"
#include "client/transport/settings.h"

namespace polaris::internal {

// What the files of the settings held when they were read. Any may be empty.
struct Credentials {
  // Fails with INVALID_ARGUMENT, in words that give no secret away.
  static absl::StatusOr<Credentials> Load(const Settings& settings);

  // The token alone.
  static absl::StatusOr<std::string> LoadToken(const Settings& settings);

  bool tls() const { return !ca.empty(); }

  std::string token;
  // These three are PEM.
  std::string ca;
  std::string cert;
  std::string key;
};

}  // namespace polaris::internal

#endif  // CLIENT_TRANSPORT_CREDENTIALS_H_
