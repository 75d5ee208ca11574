#ifndef SERVER_RPC_LIBRARY_LOGS_H_
#define SERVER_RPC_LIBRARY_LOGS_H_

namespace polaris::server {

// Sends gRPC's errors to the daemon's log, sparsely, since each failed
// handshake is one. Drops gRPC's traces, which would show tokens, and
// protobuf's complaints about each malformed message.
void CaptureLibraryLogs();

}  // namespace polaris::server

#endif  // SERVER_RPC_LIBRARY_LOGS_H_
