#include "client/pool/reservation.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "base/status.h"
#include "base/text.h"
#include "client/boundary/process.h"
#include "client/pool/survey.h"

namespace polaris::internal {
namespace {

constexpr std::chrono::milliseconds kTimeBetweenAsking(200);
constexpr std::chrono::milliseconds kTimeBetweenAskingIfReady(20);
// For daemons that have come, or come back.
constexpr std::chrono::seconds kTimeBetweenSurveys(10);
constexpr Span kLongestWarning = std::chrono::minutes(5);
constexpr int kDurationToWarning = 5;

// A place in line at each daemon of a pool that would give a card.
class Lines {
 public:
  Lines(const PoolOptions& where, const Reservation::Options& options)
      : where_(where), options_(options) {}

  // Asks each daemon once. Returns the ticket that has been given a card, if
  // any.
  absl::StatusOr<std::optional<Reservation::Ticket>> Advance() {
    if (tickets_.empty() || SteadyNow() >= next_survey_)
      RETURN_IF_ERROR(Join());
    for (auto next = tickets_.begin(); next != tickets_.end();) {
      const auto each = next++;
      const auto& [key, ticket] = *each;
      Link& link = ticket.session->link();
      if (link.Check().ok() && link.reconnecting()) continue;
      // Only one daemon is asked at a time, so only one can give a card.
      const absl::StatusOr<v1::ReserveResponse> answer =
          ticket.Ask(options_, /*accept=*/true);
      if (!answer.ok()) {
        if (link.Check().ok())
          refusals_.emplace(key, DaemonFailure{link.server(), answer.status()});
        places_.erase(key);
        tickets_.erase(each);
      } else if (answer->state() != v1::ReserveResponse::STATE_WAITING) {
        return ticket;
      } else {
        places_[key] = static_cast<int>(answer->place());
      }
    }
    return std::nullopt;
  }

  // The best of the places. Nothing if no daemon has given one.
  std::optional<int> place() const {
    std::optional<int> best;
    for (const auto& [key, place] : places_)
      best = std::min(best.value_or(place), place);
    return best;
  }

 private:
  absl::Status Join() {
    std::vector<DaemonFailure> failures;
    for (const SurveyReply& reply : Survey(where_)) {
      const std::string key = reply.Key();
      if (tickets_.contains(key) || refusals_.contains(key)) continue;
      const absl::Status accepting = reply.CheckAccepting();
      auto session = accepting.ok()
                         ? Session::Open({reply.endpoint}, where_.settings,
                                         absl::Now() + kDialTimeout)
                         : accepting;
      if (session.ok()) {
        tickets_[key] = {reply.endpoint, *std::move(session)};
      } else {
        failures.push_back({reply.server, session.status()});
      }
    }
    next_survey_ = SteadyNow() + kTimeBetweenSurveys;
    if (!tickets_.empty()) return absl::OkStatus();
    if (refusals_.empty()) return NoSession(std::move(failures));
    const auto& [server, refusal] = refusals_.begin()->second;
    return Prefixed(refusal, "no card from ", server, ": ");
  }

  const PoolOptions& where_;
  const Reservation::Options& options_;
  // These three are by SurveyReply::Key().
  std::map<std::string, Reservation::Ticket> tickets_;
  std::map<std::string, int> places_;
  // Daemons that will give no card.
  std::map<std::string, DaemonFailure> refusals_;
  Instant next_survey_;
};

absl::Status AskWhetherToGoOn(const Reservation::Options& options, int place) {
  RETURN_IF_ERROR(RefuseIfUnusable());
  if (!Exiting() && (!options.on_wait || options.on_wait(place)))
    return absl::OkStatus();
  return absl::DeadlineExceededError("the wait for a card was given up");
}

absl::StatusOr<Reservation::Ticket> WaitInLine(
    const PoolOptions& where, const Reservation::Options& options) {
  const Instant began = SteadyNow();
  Lines lines(where, options);
  while (true) {
    ASSIGN_OR_RETURN(std::optional<Reservation::Ticket> served,
                     lines.Advance());
    if (served) return *std::move(served);
    if (const std::optional<int> place = lines.place()) {
      RETURN_IF_ERROR(AskWhetherToGoOn(options, *place));
      if (options.wait > Span::zero() && SteadyNow() - began >= options.wait) {
        return absl::DeadlineExceededError(
            absl::StrCat("no card came within ",
                         absl::FormatDuration(absl::FromChrono(options.wait)),
                         "; the place in line was ", *place));
      }
    }
    std::this_thread::sleep_for(kTimeBetweenAsking);
  }
}

}  // namespace

absl::StatusOr<v1::ReserveResponse> Reservation::Ticket::Ask(
    const Options& options, bool accept) const {
  RETURN_IF_ERROR(RefuseIfUnusable());
  RETURN_IF_ERROR(session->CheckCanReserve());
  v1::ReserveRequest request;
  request.set_duration_ms(options.duration / std::chrono::milliseconds(1));
  request.set_platform(options.platform);
  request.set_accept(accept);
  v1::ReserveResponse response;
  RETURN_IF_ERROR(
      CallWithRetries(session->link(), "Reserve", request, response));
  return response;
}

absl::StatusOr<std::unique_ptr<Reservation>> Reservation::Take(
    const PoolOptions& where, Options options) {
  ASSIGN_OR_RETURN(Ticket ticket, WaitInLine(where, options));
  while (true) {
    ASSIGN_OR_RETURN(const v1::ReserveResponse answer,
                     ticket.Ask(options, /*accept=*/false));
    if (answer.state() == v1::ReserveResponse::STATE_HELD) {
      return std::unique_ptr<Reservation>(
          new Reservation(std::move(ticket), std::move(options), answer));
    }
    RETURN_IF_ERROR(AskWhetherToGoOn(options, /*place=*/0));
    std::this_thread::sleep_for(kTimeBetweenAskingIfReady);
  }
}

Reservation::Reservation(Ticket ticket, Options options,
                         const v1::ReserveResponse& held)
    : ticket_(std::move(ticket)),
      options_(std::move(options)),
      token_(held.reservation()) {
  if (!options_.on_warning) return;
  const Instant end =
      SteadyNow() + std::chrono::milliseconds(held.remaining_ms());
  warner_ = StartThread([this, end] { Warn(end); });
}

Reservation::~Reservation() {
  MutexLock lock(mutex_);
  given_back_ = true;
  changed_.SignalAll();
  lock.Unlock();
  if (warner_.joinable()) warner_.join();
}

void Reservation::Warn(Instant end) {
  const Span notice =
      std::min(options_.duration / kDurationToWarning, kLongestWarning);
  MutexLock lock(mutex_);
  while (!given_back_ && SteadyNow() < end - notice)
    changed_.WaitUntil(mutex_, end - notice);
  if (given_back_) return;
  lock.Unlock();
  options_.on_warning(std::max(end - SteadyNow(), Span::zero()));
}

absl::StatusOr<Span> Reservation::TimeLeft() const {
  ASSIGN_OR_RETURN(const v1::ReserveResponse answer,
                   ticket_.Ask(options_, /*accept=*/false));
  return std::chrono::milliseconds(answer.remaining_ms());
}

absl::StatusOr<std::shared_ptr<Session>> Reservation::OpenSession() const {
  // If the reservation is over, this gives the reason.
  RETURN_IF_ERROR(TimeLeft().status());
  Settings settings = ticket_.session->link().settings();
  settings.reservation = token_;
  auto session =
      Session::Open({ticket_.endpoint}, settings, absl::Now() + kDialTimeout);
  if (session.ok()) return session;
  return NoSession({{ticket_.session->link().server(), session.status()}});
}

}  // namespace polaris::internal
