// Where the options and the environment say to connect.
#ifndef CLIENT_REMOTE_DIAL_H_
#define CLIENT_REMOTE_DIAL_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/address.h"
#include "client/remote/settings.h"
#include "polaris/types.h"

namespace polaris::internal {

inline constexpr size_t kMostServers = 64;
// For finding a daemon that answers.
inline constexpr absl::Duration kDialTimeout = absl::Seconds(4);

struct Destination {
  // From one to kMostServers, each only once.
  std::vector<Address> servers;
  Settings settings;
};

absl::StatusOr<Destination> ReadDestination(const ClientOptions& options);

// Whether it can only ever lead to one daemon: a socket, an address in numbers,
// or localhost. Any other name may gain addresses, and so is a pool.
bool IsLone(const Address& server);

// Marks a failure as the daemon's own word, which its code may not show.
absl::Status AsRefusal(absl::Status status);

// Why one daemon gives no session.
struct Setback {
  std::string server;
  absl::Status status;
};

// One error for the user, out of at least one setback.
absl::Status NoSession(std::vector<Setback> setbacks);

}  // namespace polaris::internal

#endif  // CLIENT_REMOTE_DIAL_H_
