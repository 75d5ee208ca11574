// A whole card for one user, with its registers and true addresses:
//
//   polaris::Reservation reservation({std::chrono::minutes(30)});
//   polaris::Device card = reservation.OpenDevice();
//
// Failures throw polaris::Error.
#ifndef POLARIS_RESERVATION_H_
#define POLARIS_RESERVATION_H_

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "polaris/client.h"

#pragma GCC visibility push(default)

namespace polaris {

struct ReserveOptions {
  // Counted from when the card is ready.
  std::chrono::milliseconds duration{0};
  // How long to wait in line, before failing with kDeadlineExceeded. 0 means
  // for ever.
  std::chrono::milliseconds wait{0};
  // A part of the name of the card's platform, such as "u280". Empty for any.
  std::string platform{};
  // Called several times a second with the place in line, from 1, or with 0
  // while the card is prepared. False gives up. It must not throw.
  std::function<bool(int place)> on_wait{};
  // Called once, on a thread of the library, when a fifth of the time is left,
  // or five minutes if that is less. It must not throw, or destroy the
  // reservation.
  std::function<void(std::chrono::milliseconds left)> on_warning{};
};

// The card goes back when this is destroyed, when its process ends, or when the
// time is up. All sessions on the card then end. It can be moved.
class Reservation {
 public:
  // Waits for a card anywhere in the pool.
  explicit Reservation(ReserveOptions options, const ClientOptions& client = {})
      : options_(std::make_unique<ReserveOptions>(std::move(options))) {
    const auto on_wait = [](void* data, int place) noexcept {
      return static_cast<ReserveOptions*>(data)->on_wait(place);
    };
    const auto on_warning = [](void* data, int64_t left) noexcept {
      static_cast<ReserveOptions*>(data)->on_warning(
          std::chrono::milliseconds(left));
    };
    polaris_reserve_options_t values{};
    values.struct_size = sizeof values;
    values.duration_milliseconds = options_->duration.count();
    values.wait_milliseconds = options_->wait.count();
    values.platform = internal::CString(options_->platform);
    if (options_->on_wait) values.on_wait = on_wait;
    if (options_->on_warning) values.on_warning = on_warning;
    values.data = options_.get();
    const polaris_client_options_t where = internal::ToC(client);
    polaris_reservation_t* handle = nullptr;
    internal::Check(polaris_reserve(&where, &values, &handle));
    handle_.reset(handle);
  }
  Reservation(Reservation&&) = default;
  Reservation& operator=(Reservation&& other) noexcept {
    // The old card goes first, since its warning uses the old options.
    handle_ = std::move(other.handle_);
    options_ = std::move(other.options_);
    return *this;
  }

  // The card, in a new session.
  Device OpenDevice() const {
    return internal::Bridge::Make<Device>(polaris_reservation_open_device,
                                          c_handle());
  }

  // For ClientOptions::reservation or POLARIS_RESERVATION. Keep it secret.
  std::string token() const { return polaris_reservation_token(c_handle()); }

  // Asks the daemon. Throws kSessionLost, with the reason, once it is over.
  std::chrono::milliseconds TimeLeft() const {
    int64_t left = 0;
    internal::Check(polaris_reservation_time_left(c_handle(), &left));
    return std::chrono::milliseconds(left);
  }

  polaris_reservation_t* c_handle() const { return handle_.get(); }

 private:
  std::unique_ptr<ReserveOptions> options_;
  internal::Handle<polaris_reservation_t, polaris_reservation_destroy> handle_;
};

}  // namespace polaris

#pragma GCC visibility pop

#endif  // POLARIS_RESERVATION_H_
