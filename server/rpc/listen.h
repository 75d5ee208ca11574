#ifndef SERVER_RPC_LISTEN_H_
#define SERVER_RPC_LISTEN_H_

#include "absl/status/status.h"
#include "base/address.h"

namespace polaris::server {

// Fails if other machines could reach `address` and that is not allowed, or if
// it is taken. gRPC itself would replace a live daemon's Unix socket, and would
// settle for some of a name's addresses.
absl::Status CheckListenAddress(const Address& address, bool allow_insecure);

}  // namespace polaris::server

#endif  // SERVER_RPC_LISTEN_H_
