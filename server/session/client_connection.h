#ifndef SERVER_SESSION_CLIENT_CONNECTION_H_
#define SERVER_SESSION_CLIENT_CONNECTION_H_

namespace polaris::server {

// A connection that carries a client's calls, as its session sees it.
// Thread-safe.
class ClientConnection {
 public:
  virtual ~ClientConnection() = default;

  // It stays open while its client is stopped, as in a debugger, and closes
  // when the client dies. Quick.
  virtual bool IsOpen() const = 0;

  // The client's process id, if this is a Unix socket; else 0.
  virtual int ClientProcess() const { return 0; }
};

}  // namespace polaris::server

#endif  // SERVER_SESSION_CLIENT_CONNECTION_H_
