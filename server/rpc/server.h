#ifndef SERVER_RPC_SERVER_H_
#define SERVER_RPC_SERVER_H_

#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "base/address.h"
#include "server/session/session_table.h"

namespace polaris::server {

class Listener;
class Transport;

// Serves cards over gRPC.
class Server {
 public:
  struct Options {
    Address listen;
    bool allow_insecure = false;
    SessionTable::Options sessions;
  };

  static absl::StatusOr<std::unique_ptr<Server>> Start(
      std::shared_ptr<Cards> cards, const Options& options);

  // Ends all sessions and calls, and waits for running kernels.
  ~Server();

  // With the real port, if port 0 was asked for.
  const Address& address() const;

 private:
  Server(std::shared_ptr<Cards> cards, const SessionTable::Options& options);
  void ExpireLeases();

  const std::shared_ptr<Cards> cards_;
  SessionTable sessions_;
  std::unique_ptr<Transport> transport_;
  std::unique_ptr<Listener> listener_;

  std::mutex mutex_;
  std::condition_variable stop_;
  bool stopping_ = false;
  std::thread reaper_;
};

}  // namespace polaris::server

#endif  // SERVER_RPC_SERVER_H_
