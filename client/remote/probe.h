// Finds out why a connection cannot be made. gRPC reports little of that to its
// caller, and writes the rest to the program's stderr.
#ifndef CLIENT_REMOTE_PROBE_H_
#define CLIENT_REMOTE_PROBE_H_

#include "client/remote/credentials.h"
#include "client/remote/socket.h"

namespace polaris::internal {

// Makes a connection of its own, which carries no token and no command. It only
// explains: gRPC still checks each connection that is used. Failures are:
//
//   INVALID_ARGUMENT   the credentials cannot be used
//   UNAVAILABLE        nothing listens there
//   PERMISSION_DENIED  only one end uses TLS, or the daemon is not trusted
//   UNAUTHENTICATED    it asked for a certificate and then hung up, which a cut
//                      connection can look like too
//   ABORTED            it hung up
//   DEADLINE_EXCEEDED  it does not answer
absl::Status Probe(const Peer& peer, const Credentials& credentials,
                   absl::Time deadline);

}  // namespace polaris::internal

#endif  // CLIENT_REMOTE_PROBE_H_
