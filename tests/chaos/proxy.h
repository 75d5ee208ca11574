#ifndef TESTS_CHAOS_PROXY_H_
#define TESTS_CHAOS_PROXY_H_

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

namespace polaris {

// What happens to one connection.
struct Plan {
  enum Mishap {
    kNone,
    // Both ends see it close.
    kCut,
    // Nothing more crosses it, and neither end is told. The daemon's side
    // closes some time after the client's.
    kStall,
    // One direction waits for `pause`, and then carries on.
    kDelay,
    // The client sees a cut. What it had sent reaches the daemon after `pause`.
    kLate,
    kMishaps,
  };
  enum Direction { kToDaemon, kToClient };

  Mishap mishap = kNone;
  // It strikes when this many bytes have gone this way.
  Direction direction = kToDaemon;
  uint64_t at = 0;
  std::chrono::milliseconds pause{0};
  // Each way and all along, up to `burst` bytes cross at a time, after
  // `latency`.
  std::chrono::milliseconds latency{0};
  size_t burst = 1 << 16;
  // If not 0, it strikes within this burst at the latest, counting from 1. By
  // bytes alone, it would hardly ever meet a small message. A delayed
  // connection is then cut after as many again, so that none stays healthy for
  // good.
  uint64_t in_burst = 0;
};

// A TCP proxy on loopback that mistreats its connections. Thread-safe.
class Proxy {
 public:
  // Gets the numbers 0, 1, 2 and so on, on one thread.
  using Planner = std::function<Plan(int connection)>;

  // Addresses are 127.0.0.1:PORT.
  Proxy(const std::string& daemon, Planner planner,
        const std::string& listen = "127.0.0.1:0");
  ~Proxy();

  const std::string& address() const { return address_; }

  // Cuts every open connection now.
  void CutAll();
  // From now on, mishaps that have not struck yet never do.
  void Calm() { calm_ = true; }

  int connections() const { return connections_; }
  int struck(Plan::Mishap mishap) const { return struck_[mishap]; }
  // How often data went to the daemon after data had come from it.
  int turns() const { return turns_; }

 private:
  class Passage;

  void Accept();

  const std::string daemon_;
  const Planner planner_;
  const int listener_;
  std::string address_;
  std::atomic<bool> calm_ = false;
  std::atomic<int> connections_ = 0;
  std::atomic<int> turns_ = 0;
  std::array<std::atomic<int>, Plan::kMishaps> struck_{};
  std::mutex mutex_;
  std::list<std::unique_ptr<Passage>> passages_;
  std::thread acceptor_;
};

}  // namespace polaris

#endif  // TESTS_CHAOS_PROXY_H_
