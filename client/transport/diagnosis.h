#ifndef CLIENT_TRANSPORT_DIAGNOSIS_H_
#define CLIENT_TRANSPORT_DIAGNOSIS_H_

#include "client/transport/settings.h"
#include "client/transport/socket.h"

namespace polaris::internal {

// Finds out why gRPC could not connect, by trying a handshake of its own that
// carries no token and no command. It runs only after such a failure. gRPC 1.51
// cannot do this job: it reports an unknown authority, an expired certificate
// and a daemon without TLS all as "Ssl handshake failed".
//
// Returns OK if it finds nothing wrong, and otherwise:
//
//   INVALID_ARGUMENT   the credentials cannot be used
//   UNAVAILABLE        nothing listens there
//   PERMISSION_DENIED  only one end uses TLS, or the daemon is not trusted
//   UNAUTHENTICATED    the daemon asked for a certificate and then hung up,
//                      which a cut connection can look like too
//   ABORTED            the daemon hung up
//   DEADLINE_EXCEEDED  the daemon does not answer
absl::Status DiagnoseConnection(const Endpoint& endpoint,
                                const Settings& settings, absl::Time deadline);

}  // namespace polaris::internal

#endif  // CLIENT_TRANSPORT_DIAGNOSIS_H_
