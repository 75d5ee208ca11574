// Reads where the options and the environment say to connect, and words the
// error when no daemon there gives a session.
#ifndef CLIENT_POOL_OPTIONS_H_
#define CLIENT_POOL_OPTIONS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/address.h"
#include "client/transport/settings.h"
#include "polaris/types.h"

namespace polaris::internal {

inline constexpr size_t kMostServers = 64;
// For finding a daemon that answers.
inline constexpr absl::Duration kDialTimeout = absl::Seconds(4);

// A cluster's DNS keeps an address for 30 s, and takes a moment to learn of a
// change.
inline constexpr absl::Duration kDefaultDnsWait = absl::Seconds(35);

struct PoolOptions {
  // From one to kMostServers, each only once.
  std::vector<Address> servers;
  Settings settings;
  // How long a name may go on leading to daemons that have left.
  absl::Duration dns_wait;
};

absl::StatusOr<PoolOptions> ReadPoolOptions(const ClientOptions& options);

// Whether it can only ever lead to one daemon: a socket, an address in numbers,
// or localhost. Any other name may gain addresses, and so is a pool.
bool IsLone(const Address& server);

// Why one daemon gives no session.
struct DaemonFailure {
  std::string server;
  absl::Status status;
};

// One error for the user, out of at least one failure.
absl::Status NoSession(std::vector<DaemonFailure> failures);

}  // namespace polaris::internal

#endif  // CLIENT_POOL_OPTIONS_H_
