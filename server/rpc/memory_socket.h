#ifndef SERVER_RPC_MEMORY_SOCKET_H_
#define SERVER_RPC_MEMORY_SOCKET_H_

#include <chrono>
#include <cstddef>
#include <list>
#include <memory>
#include <thread>

#include "base/address.h"
#include "base/mutex.h"
#include "server/command/shared_memory.h"
#include "server/rpc/listen.h"

namespace polaris::server {

// The socket beside the daemon's Unix socket, on which clients hand over shared
// memory: one ticket and one descriptor for each connection. Even closing a
// descriptor can take as long as its sender likes, so each connection has a
// thread of its own, and nothing else in the daemon waits for those.
class MemorySocket {
 public:
  static constexpr char kSuffix[] = ".shm";
  // At this limit, a new connection evicts the oldest that has sent nothing.
  static constexpr size_t kMostConnections = 64;
  static constexpr auto kTimeToSend = std::chrono::seconds(5);

  // `main` and `options` are those of the daemon's socket. Null for TCP, and,
  // with a line in the log, if the socket cannot be made. `tickets` must
  // outlive the result.
  static std::unique_ptr<MemorySocket> Start(const Address& main,
                                             Listener::Options options,
                                             HandoverTickets& tickets);
  ~MemorySocket();

 private:
  struct Handover {
    int connection = -1;
    // True until its message arrives or its time runs out. The connection is
    // open for at least that long.
    bool silent = true;
    bool over = false;
    std::jthread thread = {};
  };

  explicit MemorySocket(HandoverTickets& tickets) : tickets_(tickets) {}

  void Adopt(int connection);
  void Serve(Handover& handover);

  HandoverTickets& tickets_;
  Mutex mutex_;
  CondVar changed_;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  // Oldest first.
  std::list<Handover> handovers_ ABSL_GUARDED_BY(mutex_);
  std::unique_ptr<Listener> listener_;
};

}  // namespace polaris::server

#endif  // SERVER_RPC_MEMORY_SOCKET_H_
