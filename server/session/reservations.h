#ifndef SERVER_SESSION_RESERVATIONS_H_
#define SERVER_SESSION_RESERVATIONS_H_

#include <list>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/clock.h"
#include "server/command/card_view.h"
#include "server/session/session.h"

namespace polaris::server {

// A card that a session has reserved. The card is given back when this is
// destroyed, so each of its sessions keeps it until that has been closed.
struct Reservation {
  ~Reservation() { view.reserved->scheduler().EndHold(); }

  const std::string token;
  const CardView view;
  const std::shared_ptr<const Tenant> tenant;
  const SessionId session;
};

// Who holds the daemon's cards, and who waits for one. Not thread-safe.
class Reservations {
 public:
  // Those behind pass a waiter that has not asked for so long.
  static constexpr Span kLongestAbsence = std::chrono::seconds(3);

  explicit Reservations(const Cards& cards) : cards_(cards) {}

  // See Reserve in accelerator.proto. After a failure, the session has neither
  // a card nor a place.
  absl::StatusOr<v1::ReserveResponse> Ask(const Session& session,
                                          const v1::ReserveRequest& request,
                                          Instant now);

  // The tenant's reservation with this token, if its card is ready.
  absl::StatusOr<std::shared_ptr<Reservation>> Find(absl::string_view token,
                                                    const Tenant& tenant) const;

  // Takes the session out of the line. Returns its reservation, or null.
  std::shared_ptr<Reservation> Remove(SessionId session);

  // The sessions whose reservations have run out.
  std::vector<SessionId> Overdue(Instant now) const;

  // The names of the tenants that wait and would take this card, in order.
  std::vector<std::string> WaitingFor(const Card& card) const;

 private:
  struct Waiter {
    bool WouldTake(const Card& card) const;

    SessionId session;
    std::shared_ptr<const Tenant> tenant;
    std::string platform;
    Instant last_asked = {};
  };

  absl::Status CheckRequest(const Waiter& waiter,
                            const v1::ReserveRequest& request) const;
  // The free card that is left for the session, after those before it.
  Card* OfferFor(SessionId session, Instant now) const;
  absl::StatusOr<v1::ReserveResponse> Describe(const Reservation& reservation,
                                               Instant now);

  const Cards& cards_;
  std::list<Waiter> line_;
  std::map<SessionId, std::shared_ptr<Reservation>> held_;
};

}  // namespace polaris::server

#endif  // SERVER_SESSION_RESERVATIONS_H_
