// polaris/c_api.h: reservations.
#include <algorithm>
#include <chrono>
#include <memory>

#include "base/status.h"
#include "client/boundary/errors.h"
#include "client/boundary/process.h"
#include "client/c_api/handles.h"
#include "client/pool/reservation.h"

struct polaris_reservation_t {
  static constexpr char kName[] = "reservation";

  std::unique_ptr<polaris::internal::Reservation> held;
};

namespace polaris::c_api {
namespace {

internal::Reservation::Options ReadReserveOptions(
    const polaris_reserve_options_t* given) {
  using std::chrono::milliseconds;
  const auto options = ReadStruct(given, "polaris_reserve_options_t");
  if (options.duration_milliseconds <= 0 || options.wait_milliseconds < 0) {
    ThrowIfFailed(
        Invalid("a reservation needs a positive duration, and a wait that is "
                "not negative"));
  }
  // Any longer time would not fit a Span, and means the same.
  const auto span = [](int64_t count) -> Span {
    return std::min<milliseconds>(milliseconds(count), std::chrono::years(100));
  };
  internal::Reservation::Options read{
      span(options.duration_milliseconds), span(options.wait_milliseconds),
      options.platform ? CheckedName(options.platform, "platform") : "",
      nullptr, nullptr};
  if (options.on_wait != nullptr) {
    read.on_wait = [options](int place) {
      return options.on_wait(options.data, place);
    };
  }
  if (options.on_warning != nullptr) {
    read.on_warning = [options](Span left) {
      options.on_warning(options.data, left / milliseconds(1));
    };
  }
  return read;
}

}  // namespace

extern "C" {

polaris_error_t* polaris_reserve(const polaris_client_options_t* client,
                                 const polaris_reserve_options_t* options,
                                 polaris_reservation_t** reservation) {
  return Create(reservation, [&] {
    ThrowIfFailed(internal::RefuseIfUnusable());
    const auto where =
        ValueOrThrow(internal::ReadPoolOptions(ReadClientOptions(client)));
    return new polaris_reservation_t{ValueOrThrow(
        internal::Reservation::Take(where, ReadReserveOptions(options)))};
  });
}

void polaris_reservation_destroy(polaris_reservation_t* reservation) {
  const internal::ApiCallScope scope;
  if (!internal::Unusable()) delete reservation;
}

const char* polaris_reservation_token(
    const polaris_reservation_t* reservation) {
  return reservation == nullptr ? "" : reservation->held->token().c_str();
}

polaris_error_t* polaris_reservation_time_left(
    const polaris_reservation_t* reservation, int64_t* milliseconds) {
  return Create(milliseconds, [&] {
    return ValueOrThrow(Unwrap(reservation).held->TimeLeft()) /
           std::chrono::milliseconds(1);
  });
}

polaris_error_t* polaris_reservation_open_device(
    const polaris_reservation_t* reservation, polaris_device_t** device) {
  return Create(device, [&] {
    const auto session = ValueOrThrow(Unwrap(reservation).held->OpenSession());
    return new polaris_device_t{
        session,
        std::make_shared<internal::ListedDevice>(session->devices()->at(0))};
  });
}

}  // extern "C"
}  // namespace polaris::c_api
