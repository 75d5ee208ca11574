#include "server/session/session_table.h"

#include <unistd.h>

#include <algorithm>
#include <map>
#include <random>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/time/time.h"
#include "base/log.h"
#include "base/status.h"
#include "proto/protocol.h"
#include "server/tenant/limits.h"

namespace polaris::server {
namespace {

constexpr size_t kEndingsKept = 2 * limits::kSessions;
// The client library has two.
constexpr size_t kConnectionsKept = 4;
// How soon a paused session is looked at again.
constexpr Span kPausedInterval = std::chrono::milliseconds(250);

std::string FormatSilence(Span silence) {
  return absl::FormatDuration(
      absl::Trunc(absl::FromChrono(silence), absl::Milliseconds(1)));
}

// Clients show this whole.
absl::Status Lost(absl::string_view reason) {
  return absl::NotFoundError(
      absl::StrCat("the session is lost, with all its buffers: ", reason));
}

absl::Status UnknownToken(absl::string_view token) {
  if (token.empty()) {
    return Invalid(
        "the call names no session; call OpenSession, and send its "
        "token as the metadata entry `",
        kSessionKey, "`");
  }
  return Lost("it was closed, its lease ran out, or the daemon restarted");
}

absl::Status CheckVersion(const v1::OpenSessionRequest& request) {
  const uint32_t oldest = std::max(request.min_version(), 1U);
  const uint32_t newest =
      request.max_version() == 0 ? oldest : request.max_version();
  if (oldest <= kProtocolVersion && kProtocolVersion <= newest) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(
      absl::StrCat("the client speaks protocol versions ", oldest, " to ",
                   newest, ", but this daemon only version ", kProtocolVersion,
                   "; update polarisd"));
}

void DescribeLimits(v1::Limits& out) {
  out.set_max_message_bytes(limits::kMessageBytes);
  out.set_max_batch_bytes(limits::kBatchBytes);
  out.set_max_inline_bytes(limits::kInlineBytes);
  out.set_max_buffers(limits::kBuffersPerSession);
  out.set_max_queues(limits::kQueuesPerSession);
  out.set_max_queued_bytes(limits::kQueuedBytesPerSession);
}

std::string RandomInstance() {
  std::random_device random;
  return absl::StrFormat("%08x%08x%08x", random(), random(), random());
}

void RecordEnd(const Session& session, SessionEnd how,
               absl::string_view reason) {
  session.tenant()->meter().sessions_ended[static_cast<size_t>(how)].Add();
  Log(LogLevel::kInfo, absl::StrCat(session.name(), " ended: ", reason));
}

}  // namespace

void SessionTable::Record::NoteConnection(
    const std::shared_ptr<const ClientConnection>& used) {
  if (used == nullptr || (!connections.empty() && connections.back() == used)) {
    return;
  }
  std::erase(connections, used);
  if (connections.size() == kConnectionsKept)
    connections.erase(connections.begin());
  connections.push_back(used);
}

bool SessionTable::Record::IsConnected() const {
  return session->HasOpenCall() ||
         std::ranges::any_of(connections,
                             [](const auto& each) { return each->IsOpen(); });
}

SessionTable::SessionTable(const Cards& cards, Options options)
    : options_(std::move(options)),
      instance_(RandomInstance()),
      reservations_(cards) {
  auto released = std::make_shared<std::promise<void>>();
  environment_released_ = released->get_future();
  environment_.reset(
      new Session::Environment{cards, workers_, *this, options_.now},
      [released](const Session::Environment* environment) {
        delete environment;
        released->set_value();
      });
}

SessionTable::~SessionTable() {
  Stop();
  environment_.reset();
  environment_released_.wait();
}

absl::StatusOr<v1::OpenSessionResponse> SessionTable::Open(
    const v1::OpenSessionRequest& request,
    const std::shared_ptr<const Identity>& identity, absl::string_view peer,
    const std::shared_ptr<const ClientConnection>& connection) {
  RETURN_IF_ERROR(CheckVersion(request));
  uint64_t random[3];
  if (getentropy(random, sizeof(random)) != 0) {
    return absl::InternalError("the kernel gave no random bytes for a token");
  }
  // Neither 0 nor near the top, however many handles follow.
  const uint64_t first_handle = (random[2] >> 2) + 1;
  const std::chrono::milliseconds lease(std::max<uint64_t>(
      options_.grace.count(),
      std::min<uint64_t>(request.lease_ms(), options_.longest_lease.count())));

  v1::OpenSessionResponse response;
  response.set_session(absl::StrFormat("%016x%016x", random[0], random[1]));
  response.set_version(kProtocolVersion);
  response.set_lease_ms(lease.count());
  DescribeLimits(*response.mutable_limits());
  response.add_capabilities(v1::CAPABILITY_ERROR_DETAIL);
  response.add_capabilities(v1::CAPABILITY_CANCEL);
  response.add_capabilities(v1::CAPABILITY_RESERVE);

  MutexLock lock(mutex_);
  RETURN_IF_ERROR(identity->Check());
  const std::shared_ptr<Tenant>& tenant = identity->tenant();
  std::shared_ptr<Reservation> reservation;
  if (!request.reservation().empty()) {
    ASSIGN_OR_RETURN(reservation,
                     reservations_.Find(request.reservation(), *tenant));
  }
  absl::StatusOr<Budget::Charge> place = ChargeSession(*tenant);
  if (!place.ok()) {
    EvictSessions(place.status());
    place = ChargeSession(*tenant);
  }
  TenantMeter& meter = tenant->meter();
  (place.ok() ? meter.sessions_opened : meter.sessions_refused).Add();
  ASSIGN_OR_RETURN(Budget::Charge charge, std::move(place));
  const auto session =
      std::make_shared<Session>(environment_, tenant, lease, first_handle,
                                connection ? connection->ClientProcess() : 0,
                                reservation ? &reservation->view : nullptr);
  Record& entry = by_token_[response.session()];
  entry = {session, identity, std::move(charge), std::string(peer),
           options_.now()};
  entry.NoteConnection(connection);
  entry.reservation = std::move(reservation);
  CloseEndedReservations();
  lock.Unlock();
  // Without the lock, since a sequencer's lock comes before the table's.
  if (request.timing()) session->RecordTiming();
  Log(LogLevel::kInfo, absl::StrCat(session->name(), " opened from ", peer));
  return response;
}

absl::Status SessionTable::Refusal(const Tenant& tenant) {
  // Under the lock, or the place would for a moment be missing for Open().
  MutexLock lock(mutex_);
  absl::Status refusal = ChargeSession(tenant).status();
  return SessionsToEvict(refusal).empty() ? refusal : absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<Session>> SessionTable::Find(
    absl::string_view token, const std::shared_ptr<const Identity>& identity,
    const std::shared_ptr<const ClientConnection>& connection) {
  MutexLock lock(mutex_);
  ASSIGN_OR_RETURN(const Records::iterator found, Lookup(token, *identity));
  Record& entry = found->second;
  entry.identity = identity;
  entry.NoteConnection(connection);
  entry.session->Renew();
  return entry.session;
}

void SessionTable::Close(absl::string_view token, const Identity& identity,
                         absl::AnyInvocable<void(absl::Status)> done) {
  MutexLock lock(mutex_);
  const absl::StatusOr<Records::iterator> found = Lookup(token, identity);
  if (found.ok()) {
    BeginClosing(*found, SessionEnd::kClosed, "its client closed it",
                 std::move(done));
    return CloseEndedReservations();
  }
  lock.Unlock();
  done(found.status());
}

void SessionTable::End(uint64_t id, const Tenant& administrator,
                       absl::AnyInvocable<void(absl::Status)> done) {
  MutexLock lock(mutex_);
  if (const auto found = FindById(id); found != by_token_.end()) {
    BeginClosing(found, SessionEnd::kEnded,
                 absl::StrCat("an administrator (tenant ", administrator.name(),
                              ") ended it"),
                 std::move(done));
    return CloseEndedReservations();
  }
  lock.Unlock();
  // Not NOT_FOUND, which says that the caller's own session is lost.
  done(Invalid("there is no open session ", id,
               "; `polarisctl top` lists them"));
}

SessionTable::Records::iterator SessionTable::FindById(SessionId id) {
  return std::find_if(
      by_token_.begin(), by_token_.end(),
      [&](const auto& each) { return each.second.session->id() == id; });
}

absl::StatusOr<v1::ReserveResponse> SessionTable::Reserve(
    absl::string_view token, const Identity& identity,
    const v1::ReserveRequest& request) {
  MutexLock lock(mutex_);
  ASSIGN_OR_RETURN(const Records::iterator found, Lookup(token, identity));
  // Those who hold a card go on, as sessions do.
  if (draining_ && request.accept()) {
    return absl::FailedPreconditionError(
        "the daemon is draining, and gives no card");
  }
  return reservations_.Ask(*found->second.session, request, options_.now());
}

absl::StatusOr<CardView> SessionTable::ViewOf(absl::string_view reservation,
                                              const Tenant& tenant) {
  MutexLock lock(mutex_);
  ASSIGN_OR_RETURN(const auto found, reservations_.Find(reservation, tenant));
  return found->view;
}

std::vector<std::string> SessionTable::WaitingFor(const Card& card) {
  MutexLock lock(mutex_);
  return reservations_.WaitingFor(card);
}

void SessionTable::ExpireReservations() {
  MutexLock lock(mutex_);
  for (const SessionId id : reservations_.Overdue(options_.now())) {
    BeginClosing(FindById(id), SessionEnd::kExpired, "its time ran out");
  }
  CloseEndedReservations();
}

void SessionTable::CloseEndedReservations() {
  for (const auto& [ended, reason] : std::exchange(ended_reservations_, {})) {
    for (auto next = by_token_.begin(); next != by_token_.end();) {
      const auto entry = next++;
      if (entry->second.reservation != ended) continue;
      BeginClosing(entry, SessionEnd::kExpired, reason);
    }
  }
}

void SessionTable::List(const Tenant* only, v1::ListSessionsResponse& out) {
  MutexLock lock(mutex_);
  const Instant now = options_.now();
  for (const auto& [token, entry] : by_token_) {
    const Tenant& tenant = *entry.identity->tenant();
    if (only != nullptr && only != &tenant) continue;
    const Session& session = *entry.session;
    const HandleTable::Totals held = session.held();
    v1::SessionStatus& status = *out.add_sessions();
    status.set_id(session.id());
    status.set_tenant(tenant.name());
    status.set_peer(entry.peer);
    status.set_age_ms((now - entry.opened) / std::chrono::milliseconds(1));
    status.set_buffers(held.buffers);
    status.set_memory_bytes(held.bytes);
    status.set_commands(session.meter().commands());
    status.set_moved_bytes(session.meter().moved_bytes());
    status.set_busy_ns(session.meter().busy_nanoseconds());
  }
  lock.Unlock();
  std::sort(out.mutable_sessions()->pointer_begin(),
            out.mutable_sessions()->pointer_end(),
            [](const auto* a, const auto* b) { return a->id() < b->id(); });
}

void SessionTable::CloseRevoked() {
  MutexLock lock(mutex_);
  for (auto next = by_token_.begin(); next != by_token_.end();) {
    const auto entry = next++;
    if (!entry->second.identity->Check().ok()) {
      BeginClosing(entry, SessionEnd::kRevoked,
                   "the operator revoked its access");
    }
  }
}

std::chrono::nanoseconds SessionTable::ExpireLeases() {
  const Instant now = options_.now();
  Instant soonest = now + options_.grace;
  std::vector<std::pair<SessionId, Span>> paused;
  MutexLock lock(mutex_);
  for (auto next = by_token_.begin(); next != by_token_.end();) {
    const auto each = next++;
    Record& entry = each->second;
    const Instant heard = entry.session->LastHeard();
    const Span lease = entry.session->lease();
    if (now < heard + lease) {
      soonest = std::min(soonest, heard + lease);
      continue;
    }
    const bool connected = entry.IsConnected();
    if (connected) entry.last_paused = now;
    const Span longest = std::max<Span>(lease, options_.longest_lease);
    if (now < std::min(entry.last_paused + lease, heard + longest)) {
      paused.emplace_back(entry.session->id(), lease);
      soonest = std::min(soonest, now + std::min(lease / 2, kPausedInterval));
      continue;
    }
    const Span silence = entry.last_paused > heard ? now - heard : lease;
    BeginClosing(
        each, SessionEnd::kExpired,
        absl::StrCat(
            "its lease ran out after ",
            FormatSilence(std::min(silence, longest)), " of silence",
            connected ? ", the most that --max_session_grace allows" : ""));
  }
  lock.Unlock();
  for (const auto& [session, lease] : paused) {
    for (const std::unique_ptr<Card>& card : cards().all()) {
      card->scheduler().PreemptSilentSession(session, lease);
    }
  }
  return soonest - now;
}

void SessionTable::MakeRoom(const absl::Status& failure,
                            absl::AnyInvocable<void(bool)> then) {
  if (!Budget::ShortagesOf(failure).empty()) {
    MutexLock lock(mutex_);
    // Sessions that are on their way out may be enough.
    if (making_room_ == 0) EvictSessions(failure);
    if (making_room_ > 0) return waiting_for_room_.push_back(std::move(then));
  }
  then(false);
}

bool SessionTable::HasPausedSessionOn(const Card& card) {
  MutexLock lock(mutex_);
  const Instant now = options_.now();
  return std::ranges::any_of(by_token_, [&](const auto& each) {
    return each.second.IsOverdue(now) &&
           each.second.session->HasBuffersOn(card);
  });
}

std::vector<SessionTable::Records::iterator> SessionTable::SessionsToEvict(
    const absl::Status& failure) {
  std::vector<Budget::Shortage> shortages = Budget::ShortagesOf(failure);
  if (shortages.empty()) return {};
  std::multimap<Instant, Records::iterator> by_silence;
  const Instant now = options_.now();
  for (auto each = by_token_.begin(); each != by_token_.end(); ++each) {
    if (!each->second.IsOverdue(now)) continue;
    by_silence.emplace(each->second.session->LastHeard(), each);
  }
  std::vector<Records::iterator> chosen;
  for (const auto& [heard, each] : by_silence) {
    const Record& entry = each->second;
    bool helps = false;
    for (auto& [budget, missing] : shortages) {
      const uint64_t held =
          entry.session->AmountOf(budget) + entry.charge.AmountOf(budget);
      helps |= held > 0;
      missing -= std::min(missing, held);
    }
    if (helps) chosen.push_back(each);
    std::erase_if(shortages, [](const auto& left) { return left.amount == 0; });
    if (shortages.empty()) return chosen;
  }
  return {};
}

void SessionTable::EvictSessions(const absl::Status& failure) {
  const auto ended = [this](const absl::Status& /*ok*/) {
    MutexLock lock(mutex_);
    if (--making_room_ > 0) return;
    auto waiting = std::exchange(waiting_for_room_, {});
    lock.Unlock();
    for (auto& then : waiting) then(true);
  };
  for (const Records::iterator& each : SessionsToEvict(failure)) {
    ++making_room_;
    const Span silence = options_.now() - each->second.session->LastHeard();
    BeginClosing(
        each, SessionEnd::kExpired,
        absl::StrCat("its lease ran out, and after ", FormatSilence(silence),
                     " of silence another client needed what it held"),
        ended);
  }
}

bool SessionTable::idle() {
  MutexLock lock(mutex_);
  return by_token_.empty() && closing_ == 0;
}

void SessionTable::Stop() {
  MutexLock lock(mutex_);
  stopped_ = true;
  const Records entries = std::exchange(by_token_, {});
  lock.Unlock();
  for (const auto& [token, entry] : entries) {
    constexpr char kReason[] = "the daemon is stopping";
    RecordEnd(*entry.session, SessionEnd::kStopped, kReason);
    entry.session->Close(Lost(kReason));
  }
}

absl::StatusOr<Budget::Charge> SessionTable::ChargeSession(
    const Tenant& tenant) const {
  if (stopped_) return absl::UnavailableError("the daemon is stopping");
  if (draining_) {
    return absl::UnavailableError(
        "the daemon is draining, and takes no new sessions");
  }
  return tenant.budgets().sessions->Take(1);
}

absl::StatusOr<SessionTable::Records::iterator> SessionTable::Lookup(
    absl::string_view token, const Identity& identity) {
  RETURN_IF_ERROR(identity.Check());
  if (const auto found = by_token_.find(token);
      found != by_token_.end() &&
      found->second.identity->tenant() == identity.tenant()) {
    return found;
  }
  if (const auto ended = endings_.find(token);
      ended != endings_.end() &&
      ended->second.tenant == identity.tenant()->name()) {
    return ended->second.why;
  }
  return UnknownToken(token);
}

void SessionTable::BeginClosing(Records::iterator entry, SessionEnd how,
                                std::string reason,
                                absl::AnyInvocable<void(absl::Status)> done) {
  if (auto held = reservations_.Remove(entry->second.session->id())) {
    reason = absl::StrCat("the reservation of ", held->view.reserved->name(),
                          " is over: ", reason);
    ended_reservations_.emplace(std::move(held), reason);
  }
  endings_[entry->first] = {entry->second.identity->tenant()->name(),
                            Lost(reason)};
  endings_by_age_.push_back(entry->first);
  if (endings_by_age_.size() > kEndingsKept) {
    endings_.erase(endings_by_age_.front());
    endings_by_age_.pop_front();
  }
  std::shared_ptr<Session> session = std::move(entry->second.session);
  std::shared_ptr<Reservation> reservation =
      std::move(entry->second.reservation);
  // First, so that whoever hears of the end can open another.
  by_token_.erase(entry);
  ++closing_;
  workers_.Post([this, session = std::move(session),
                 reservation = std::move(reservation), how,
                 reason = std::move(reason), done = std::move(done)]() mutable {
    session->Close(Lost(reason),
                   [this, session, reservation = std::move(reservation), how,
                    reason, done = std::move(done)]() mutable {
                     reservation.reset();
                     RecordEnd(*session, how, reason);
                     if (done) done(absl::OkStatus());
                     --closing_;
                   });
  });
}

}  // namespace polaris::server
