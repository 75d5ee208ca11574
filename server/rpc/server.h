#ifndef SERVER_RPC_SERVER_H_
#define SERVER_RPC_SERVER_H_

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "base/address.h"
#include "server/access/roster.h"
#include "server/access/tls_files.h"
#include "server/rpc/listen.h"
#include "server/session/session_table.h"

namespace polaris::server {

class Admission;
class Connections;
class Health;
class HealthPort;
class MemorySocket;
class Strangers;
class Transport;

// Serves cards over gRPC.
class Server {
 public:
  struct Options {
    Address listen;
    bool allow_insecure = false;
    SessionTable::Options sessions = {};
    // The paths of files; all may be empty.
    std::string config = {};
    TlsFiles::Set tls = {};
    Listener::Options socket = {};
    std::chrono::milliseconds handshake_timeout = std::chrono::seconds(10);
    // The most connections that have not authenticated.
    size_t strangers = limits::kStrangers;
    // For a daemon with no config.
    bool allow_upload = false;
    // A plaintext port for the health service alone.
    std::optional<Address> health_listen = {};
    // What uploads share with the cards' buffers, if anything.
    std::shared_ptr<Budget> host_memory = nullptr;
  };

  static absl::StatusOr<std::unique_ptr<Server>> Start(
      std::shared_ptr<Cards> cards, const Options& options);

  // Ends all sessions and calls, and waits for running kernels.
  ~Server();

  // With the real port, if port 0 was asked for.
  const Address& address() const;
  // The same, if there is a health port.
  std::optional<Address> health_address() const;

  // Reads the config again, and ends the calls and sessions of those who are no
  // longer in it. A failure changes nothing.
  absl::Status ReloadConfig();
  // Whether the latest reading succeeded.
  bool config_ok() const { return config_ok_; }

  // Reports not ready and refuses new sessions, from now on.
  void Drain();

  const Cards& cards() const { return *cards_; }
  const Roster& roster() const { return roster_; }
  SessionTable& sessions() { return sessions_; }
  // Whether the network thread is not stuck. Takes no lock.
  bool alive() const;
  // Whether a new client should come here. Quick.
  bool ready() const {
    return alive() && !sessions_.draining() && cards_->AnyWorks();
  }

 private:
  Server(std::shared_ptr<Cards> cards, const Options& options);
  absl::Status Serve(const Options& options);
  void KeepHouse(const Options& options);

  const std::shared_ptr<Cards> cards_;
  Roster roster_;
  std::atomic<bool> config_ok_ = true;
  std::atomic<Instant> heartbeat_ = std::chrono::steady_clock::now();
  SessionTable sessions_;
  const std::unique_ptr<Connections> connections_;
  const std::unique_ptr<Health> health_;
  // Null if everyone is known, and on a Unix socket.
  std::unique_ptr<Strangers> strangers_;
  std::unique_ptr<Admission> admission_;
  std::unique_ptr<HealthPort> health_port_;
  std::unique_ptr<Transport> transport_;
  std::unique_ptr<Listener> listener_;
  std::unique_ptr<MemorySocket> memory_socket_;

  std::mutex mutex_;
  std::condition_variable stop_;
  bool stopping_ = false;
  std::thread housekeeper_;
};

}  // namespace polaris::server

#endif  // SERVER_RPC_SERVER_H_
