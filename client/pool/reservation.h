#ifndef CLIENT_POOL_RESERVATION_H_
#define CLIENT_POOL_RESERVATION_H_

#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "base/clock.h"
#include "base/mutex.h"
#include "client/pool/options.h"
#include "client/session/session.h"

namespace polaris::internal {

// A reserved card, which goes back with this object. Thread-safe.
class Reservation {
 public:
  // See polaris::ReserveOptions.
  struct Options {
    Span duration;
    Span wait;
    std::string platform;
    std::function<bool(int place)> on_wait;
    std::function<void(Span left)> on_warning;
  };

  // A session that is in line at one daemon, or has its card.
  struct Ticket {
    absl::StatusOr<v1::ReserveResponse> Ask(const Options& options,
                                            bool accept) const;

    Endpoint endpoint;
    std::shared_ptr<Session> session;
  };

  // Waits in line at every daemon of the pool, and takes the first card that is
  // offered.
  static absl::StatusOr<std::unique_ptr<Reservation>> Take(
      const PoolOptions& where, Options options);
  ~Reservation();

  const std::string& token() const { return token_; }
  absl::StatusOr<Span> TimeLeft() const;
  absl::StatusOr<std::shared_ptr<Session>> OpenSession() const;

 private:
  Reservation(Ticket ticket, Options options, const v1::ReserveResponse& held);

  void Warn(Instant end);

  const Ticket ticket_;
  const Options options_;
  const std::string token_;

  Mutex mutex_;
  CondVar changed_;
  bool given_back_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread warner_;
};

}  // namespace polaris::internal

#endif  // CLIENT_POOL_RESERVATION_H_
