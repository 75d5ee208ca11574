#ifndef SERVER_RPC_NETWORK_THREADS_H_
#define SERVER_RPC_NETWORK_THREADS_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <future>
#include <thread>
#include <vector>

#include "base/clock.h"
#include "base/mutex.h"

namespace polaris::server {

// The threads that poll a server's connections. gRPC lets one thread at a time
// wait for the network, and that one wakes another to take its place while it
// works. For a small message that costs more than the work. So one thread polls
// alone, and another is started only for each further connection that carries
// bulk data. Thread-safe.
class NetworkThreads {
 public:
  // A connection that carries this much in kBusyTime keeps a thread.
  static constexpr uint64_t kBulkBytes = uint64_t{256} << 10;
  static constexpr Span kBusyTime = std::chrono::milliseconds(20);

  enum class Role {
    // The first thread, with no other or with some beside it.
    kAlone,
    kFirst,
    // Another. It must come back within kBusyTime.
    kExtra,
  };
  // Waits for an event, and handles it. Returns false once the server has
  // ended.
  using Poll = std::function<bool(Role)>;

  NetworkThreads(unsigned most, Poll poll);
  // Waits for `poll` to return false.
  ~NetworkThreads();

  // The connection has carried kBulkBytes within kBusyTime. Takes no lock
  // unless a thread must be started.
  void NoteBulk(const void* connection, Instant now);

 private:
  unsigned ThreadsNeeded(Instant now) const;
  void RunExtra();

  const unsigned most_;
  const Poll poll_;
  // By a hash of the connection. Two with the same hash count as one.
  std::array<std::atomic<Instant>, 256> busy_until_ = {};
  std::atomic<unsigned> polling_ = 1;

  Mutex mutex_;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::future<void>> extras_ ABSL_GUARDED_BY(mutex_);
  std::thread first_;
};

}  // namespace polaris::server

#endif  // SERVER_RPC_NETWORK_THREADS_H_
