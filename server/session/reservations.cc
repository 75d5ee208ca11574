#include "server/session/reservations.h"

#include <unistd.h>

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"

namespace polaris::server {
namespace {

using std::chrono::milliseconds;

absl::StatusOr<std::string> NewReservationToken() {
  uint64_t random[2];
  if (getentropy(random, sizeof(random)) != 0) {
    return absl::InternalError("the kernel gave no random bytes for a token");
  }
  return absl::StrFormat("%016x%016x", random[0], random[1]);
}

}  // namespace

bool Reservations::Waiter::WouldTake(const Card& card) const {
  return absl::StrContains(Normalized(card.state()->platform), platform);
}

absl::StatusOr<v1::ReserveResponse> Reservations::Ask(
    const Session& session, const v1::ReserveRequest& request, Instant now) {
  if (const auto own = held_.find(session.id()); own != held_.end()) {
    return Describe(*own->second, now);
  }
  if (session.cards().reserved != nullptr) {
    return Invalid("a session of a reservation cannot reserve another card");
  }
  auto waiter = std::ranges::find(line_, session.id(), &Waiter::session);
  if (waiter == line_.end()) {
    waiter = line_.insert(waiter, {session.id(), session.tenant(),
                                   Normalized(request.platform())});
  }
  if (absl::Status refused = CheckRequest(*waiter, request); !refused.ok()) {
    line_.erase(waiter);
    return refused;
  }
  waiter->last_asked = now;

  Card* const card = OfferFor(session.id(), now);
  if (card == nullptr || !request.accept()) {
    v1::ReserveResponse response;
    response.set_state(card ? v1::ReserveResponse::STATE_OFFERED
                            : v1::ReserveResponse::STATE_WAITING);
    response.set_place(std::distance(line_.begin(), waiter) + 1);
    return response;
  }
  line_.erase(waiter);
  ASSIGN_OR_RETURN(std::string token, NewReservationToken());
  const milliseconds duration(request.duration_ms());
  const CardView view{cards_, card, NewTenantId()};
  card->scheduler().BeginHold(
      {view.holder, session.tenant()->name(), session.id(), duration});
  Log(LogLevel::kInfo, absl::StrCat(session.name(), " reserves ", card->name(),
                                    " for ", FormatRoughly(duration)));
  std::shared_ptr<Reservation>& held = held_[session.id()];
  held.reset(
      new Reservation{std::move(token), view, session.tenant(), session.id()});
  return Describe(*held, now);
}

absl::Status Reservations::CheckRequest(
    const Waiter& waiter, const v1::ReserveRequest& request) const {
  const milliseconds longest = waiter.tenant->settings()->max_reservation;
  if (request.duration_ms() == 0)
    return Invalid("a reservation needs a duration");
  if (request.duration_ms() > static_cast<uint64_t>(longest.count())) {
    return absl::PermissionDeniedError(absl::StrCat(
        "tenant ", waiter.tenant->name(),
        longest.count() == 0
            ? " may not reserve a card"
            : " may reserve a card for at most " + FormatRoughly(longest),
        "; the operator sets that in its max_reservation"));
  }
  RETURN_IF_ERROR(cards_.Find(0).status());
  if (std::ranges::any_of(cards_.all(), [&](const auto& card) {
        return waiter.WouldTake(*card);
      })) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(absl::StrCat(
      "no card has ", Quoted(waiter.platform), " in its platform"));
}

Card* Reservations::OfferFor(SessionId session, Instant now) const {
  std::vector<Card*> free;
  for (const std::unique_ptr<Card>& card : cards_.all()) {
    if (card->scheduler().CanBeHeld()) free.push_back(card.get());
  }
  // The last is the one that fewest clients use, since most ask for device 0.
  std::ranges::reverse(free);
  for (const Waiter& waiter : line_) {
    if (free.empty()) break;
    if (now > waiter.last_asked + kLongestAbsence) continue;
    const auto chosen = std::ranges::find_if(
        free, [&](const Card* card) { return waiter.WouldTake(*card); });
    if (waiter.session == session)
      return chosen == free.end() ? nullptr : *chosen;
    if (chosen != free.end()) free.erase(chosen);
  }
  return nullptr;
}

absl::StatusOr<v1::ReserveResponse> Reservations::Describe(
    const Reservation& reservation, Instant now) {
  Card& card = *reservation.view.reserved;
  const Hold hold = *card.scheduler().hold();
  if (hold.stage == Hold::Stage::kFailed) {
    held_.erase(hold.session);
    return hold.failure;
  }
  v1::ReserveResponse response;
  response.set_device_name(card.name());
  response.set_state(v1::ReserveResponse::STATE_PREPARING);
  if (hold.stage == Hold::Stage::kHeld) {
    response.set_state(v1::ReserveResponse::STATE_HELD);
    response.set_reservation(reservation.token);
    response.set_remaining_ms(std::max(hold.until - now, Span::zero()) /
                              milliseconds(1));
  }
  return response;
}

absl::StatusOr<std::shared_ptr<Reservation>> Reservations::Find(
    absl::string_view token, const Tenant& tenant) const {
  for (const auto& [session, each] : held_) {
    if (each->tenant.get() == &tenant && each->token == token) return each;
  }
  return absl::FailedPreconditionError(
      "it has no such reservation: that has ended, or is another daemon's or "
      "tenant's");
}

std::shared_ptr<Reservation> Reservations::Remove(SessionId session) {
  line_.remove_if(
      [&](const Waiter& waiter) { return waiter.session == session; });
  auto held = held_.extract(session);
  return held ? std::move(held.mapped()) : nullptr;
}

std::vector<SessionId> Reservations::Overdue(Instant now) const {
  std::vector<SessionId> overdue;
  for (const auto& [session, each] : held_) {
    const Hold hold = *each->view.reserved->scheduler().hold();
    if (hold.stage != Hold::Stage::kBeginning && now >= hold.until) {
      overdue.push_back(session);
    }
  }
  return overdue;
}

std::vector<std::string> Reservations::WaitingFor(const Card& card) const {
  std::vector<std::string> tenants;
  for (const Waiter& waiter : line_) {
    if (waiter.WouldTake(card)) tenants.push_back(waiter.tenant->name());
  }
  return tenants;
}

}  // namespace polaris::server
