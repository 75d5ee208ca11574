#include "client/session/link.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "base/status.h"
#include "client/boundary/process.h"
#include "proto/protocol.h"

namespace polaris::internal {
namespace {

// A stall is noticed after two of these, which leaves three to reconnect in.
constexpr int kBeatsPerLease = 5;
constexpr absl::Duration kLongestBeat = absl::Seconds(2);
// A peer that hangs up this often in a row means it.
constexpr int kTriesToOpen = 6;
constexpr absl::Duration kSilenceAtOpen = absl::Milliseconds(1500);
constexpr absl::Duration kSilenceAtClose = absl::Seconds(1);
constexpr absl::Duration kCloseTimeout = absl::Seconds(3);
// A long lease is no reason to wait long for a daemon that has gone.
constexpr absl::Duration kLongestRefusal = absl::Seconds(30);
constexpr char kLost[] = "the session is lost, with all its buffers: ";

// Unlike absl::Now(), this does not jump when the time of day is set.
absl::Time Steady() {
  return absl::UnixEpoch() + absl::FromChrono(SteadyNow().time_since_epoch());
}

absl::Duration HeartbeatInterval(absl::Duration lease) {
  return std::min(lease / kBeatsPerLease, kLongestBeat);
}

// Whether Connect() may have failed only because of the network.
bool IsTransient(const absl::Status& status) {
  return absl::IsAborted(status) || absl::IsDeadlineExceeded(status) ||
         absl::IsUnauthenticated(status);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Link>> Link::Open(
    const std::vector<Endpoint>& endpoints, const Settings& settings,
    bool timing, absl::Time deadline) {
  absl::Status failure;
  for (size_t i = 0; i < endpoints.size(); ++i) {
    std::unique_ptr<Link> link(new Link(endpoints[i], settings));
    const absl::Time now = absl::Now();
    const absl::Status status = link->OpenSession(
        timing, now + (deadline - now) / (endpoints.size() - i));
    if (status.ok()) return link;
    // That nothing listens at one address says least.
    if (failure.ok() || absl::IsUnavailable(failure)) failure = status;
  }
  return failure;
}

Link::Link(const Endpoint& endpoint, Settings settings)
    : endpoint_(endpoint),
      server_(endpoint.ToString()),
      settings_(std::move(settings)) {}

absl::StatusOr<Credentials> Link::LoadCredentials() {
  absl::StatusOr<Credentials> loaded = Credentials::Load(settings_);
  MutexLock lock(mutex_);
  if (loaded.ok() || !credentials_.ok()) credentials_ = std::move(loaded);
  return credentials_;
}

absl::Status Link::Connect(
    const Timeouts& timeouts,
    absl::FunctionRef<absl::Status(Channel&)> first_call) {
  ASSIGN_OR_RETURN(const Credentials credentials, LoadCredentials());
  ASSIGN_OR_RETURN(const std::shared_ptr<Channel> channel,
                   Channel::Create(endpoint_, credentials));
  channel->SetSession(granted_.session());
  {
    MutexLock lock(mutex_);
    RETURN_IF_ERROR(lost_);
    commands_ = channel;
  }
  absl::Status status = first_call(*channel);
  if (status.ok()) return status;
  return channel->ExplainFirstFailure(
      status, settings_,
      std::min(timeouts.deadline, absl::Now() + timeouts.silence));
}

absl::Status Link::OpenSession(bool timing, absl::Time deadline) {
  v1::OpenSessionRequest request;
  request.set_min_version(kProtocolVersion);
  request.set_lease_ms(absl::ToInt64Milliseconds(settings_.lease));
  request.set_timing(timing);
  request.set_reservation(settings_.reservation);
  Timeouts timeouts{kSilenceAtOpen, deadline};
  absl::Duration took;
  // A session whose token never arrives is empty, and its lease ends it.
  for (int tries = 1;; ++tries) {
    absl::Status status = Connect(timeouts, [&](Channel& channel) {
      const absl::Time start = Steady();
      absl::Status opened =
          channel.Call("OpenSession", timeouts, request, granted_);
      took = Steady() - start;
      return opened;
    });
    if (status.ok()) break;
    if (!IsTransient(status) || tries == kTriesToOpen ||
        absl::Now() + PauseAfter(tries) >= deadline) {
      return status;
    }
    if (absl::IsDeadlineExceeded(status)) timeouts.silence *= 2;
    absl::SleepFor(PauseAfter(tries));
  }
  MutexLock lock(mutex_);
  allowed_silence_ =
      std::max(HeartbeatInterval(lease()), std::min(2 * took, lease() / 2));
  awake_at_ = Steady();
  connected_ = true;
  const std::shared_ptr<Channel> channel = commands_;
  lock.Unlock();
  channel->SetSession(granted_.session());
  OpenWatch(*channel);
  // So that the first large copy need not wait for a connection.
  GetChannel(Route::kBulk).IgnoreError();
  heartbeat_thread_ = StartThread([this] { RunHeartbeats(); });
  return absl::OkStatus();
}

void Link::OpenWatch(Channel& channel) {
  v1::SubmitRequest request;
  {
    MutexLock lock(mutex_);
    for (const auto& [queue, sequence] : acknowledged_) {
      v1::CommandId& last = *request.add_acknowledged();
      last.set_queue(queue);
      last.set_sequence(sequence);
    }
  }
  watch_ = channel.Open("Submit", {allowed_silence()});
  watch_->Write(Encode(request), /*last=*/false);
}

absl::Duration Link::allowed_silence() {
  MutexLock lock(mutex_);
  return allowed_silence_;
}

Timeouts Link::TimeoutsFor(Route route) {
  // Heartbeats watch the connection for commands.
  if (route == Route::kCommands) return {};
  return {.silence = allowed_silence(), .ask_first = true};
}

bool Link::reconnecting() {
  MutexLock lock(mutex_);
  return !connected_ && lost_.ok();
}

absl::Status Link::Check() {
  RETURN_IF_ERROR(RefuseIfUnusable());
  MutexLock lock(mutex_);
  return lost_;
}

absl::Status Link::Verify() {
  ASSIGN_OR_RETURN(const auto channel, GetChannel(Route::kCommands));
  if (!channel->IsBroken()) return absl::OkStatus();
  RETURN_IF_ERROR(Report(*channel, absl::UnavailableError("")));
  return GetChannel(Route::kCommands).status();
}

absl::StatusOr<std::shared_ptr<Channel>> Link::GetChannel(Route route) {
  if (route == Route::kBulk) return GetBulkChannel(0);
  RETURN_IF_ERROR(RefuseIfUnusable());
  MutexLock lock(mutex_);
  while (!connected_ && lost_.ok()) changed_.Wait(mutex_);
  RETURN_IF_ERROR(lost_);
  return commands_;
}

absl::StatusOr<std::shared_ptr<Channel>> Link::GetBulkChannel(unsigned number) {
  RETURN_IF_ERROR(GetChannel(Route::kCommands).status());
  MutexLock lock(mutex_);
  // Nothing watches it while it is idle.
  if (bulk_[number] && bulk_[number]->IsBroken()) bulk_[number] = nullptr;
  if (bulk_[number]) return bulk_[number];
  const std::string token = commands_->token();
  lock.Unlock();
  ASSIGN_OR_RETURN(Credentials credentials, LoadCredentials());
  credentials.token = token;
  ASSIGN_OR_RETURN(const std::shared_ptr<Channel> channel,
                   Channel::Create(endpoint_, credentials));
  channel->SetSession(granted_.session());
  MutexLock again(mutex_);
  RETURN_IF_ERROR(lost_);
  if (!bulk_[number]) bulk_[number] = channel;
  return bulk_[number];
}

absl::Status Link::Report(Channel& channel, const absl::Status& status) {
  if (absl::IsNotFound(status)) return LoseAsTheDaemonSays(status);
  MutexLock lock(mutex_);
  if (!IsConnectionFailure(status)) return lost_;
  if (&channel == commands_.get()) {
    connected_ = false;
    changed_.SignalAll();
  }
  for (std::shared_ptr<Channel>& bulk : bulk_) {
    if (&channel == bulk.get()) std::exchange(bulk, nullptr)->Cut();
  }
  return lost_;
}

void Link::RepeatAcknowledgement(uint64_t queue, uint64_t sequence) {
  MutexLock lock(mutex_);
  acknowledged_[queue] = sequence;
}

void Link::RunHeartbeats() {
  const auto beat = absl::ToChronoMilliseconds(HeartbeatInterval(lease()));
  MutexLock lock(mutex_);
  while (true) {
    const Instant due = SteadyNow() + beat;
    while (connected_ && lost_.ok() && changed_.WaitUntil(mutex_, due)) {
    }
    if (!lost_.ok()) return;
    const std::shared_ptr<Channel> channel = commands_;
    const bool up = connected_;
    lock.Unlock();
    if (up && SendHeartbeat(*channel)) {
      FollowTokenFile(*channel);
    } else {
      Reconnect(*channel);
    }
    lock.Lock();
  }
}

bool Link::SendHeartbeat(Channel& channel) {
  const absl::Time start = Steady();
  const absl::Status status = channel.Renew({allowed_silence()});
  if (!Report(channel, status).ok()) return true;
  MutexLock lock(mutex_);
  if (!IsConnectionFailure(status)) {
    awake_at_ = Steady();
    last_heartbeat_timed_out_ = false;
    round_trip_.NoteHeartbeat(absl::ToChronoNanoseconds(awake_at_ - start));
    allowed_silence_ = std::clamp(3 * (awake_at_ - start),
                                  HeartbeatInterval(lease()), lease() / 2);
    return true;
  }
  // Twice in a row may be a slow link behind a proxy that hides its progress.
  if (channel.timed_out() && std::exchange(last_heartbeat_timed_out_, true)) {
    allowed_silence_ = std::min(2 * allowed_silence_, lease() / 2);
  }
  return false;
}

// A session ends when the token that it uses is withdrawn, so it moves to a new
// one as soon as the daemon knows that.
void Link::FollowTokenFile(Channel& channel) {
  const absl::StatusOr<std::string> token = Credentials::LoadToken(settings_);
  if (!token.ok() || *token == channel.token() ||
      !channel.Renew({allowed_silence()}, *token).ok()) {
    return;
  }
  channel.SetToken(*token);
  MutexLock lock(mutex_);
  for (const auto& bulk : bulk_) {
    if (bulk) bulk->SetToken(*token);
  }
}

absl::Status Link::Resume(Channel& channel, const std::string& old_token,
                          const Timeouts& timeouts) {
  const auto renew = [&] {
    // The watch comes before any queue's new stream, or it could supersede
    // that.
    OpenWatch(channel);
    return channel.Renew(timeouts);
  };
  absl::Status status = renew();
  // The daemon may not know the file's new token yet.
  if (absl::IsUnauthenticated(status) && channel.token() != old_token) {
    channel.SetToken(old_token);
    status = renew();
  }
  if (!absl::IsUnauthenticated(status)) return status;
  return absl::NotFoundError(
      absl::StrCat(kLost, "its access was revoked: ", status.message()));
}

void Link::Reconnect(Channel& broken) {
  // The daemon may have heard from us until the silence began.
  const absl::Time expiry =
      Steady() + lease() -
      (broken.timed_out() ? allowed_silence() : absl::ZeroDuration());
  watch_->SetTimeouts(
      {allowed_silence(), absl::Now() + absl::Milliseconds(20)});
  absl::Status status = watch_->Finish();
  broken.Cut();
  absl::Duration silence = allowed_silence();
  absl::Time refused_since = Steady();
  for (int failures = 0; !absl::IsNotFound(status); ++failures) {
    const absl::Duration left = expiry - Steady();
    if (failures > 0 && (left <= absl::ZeroDuration() ||
                         Steady() - refused_since > kLongestRefusal)) {
      Lose(absl::StrCat("the connection broke, and no new one could be made (",
                        status.message(), "); has the daemon stopped?"))
          .IgnoreError();
      return;
    }
    const Timeouts timeouts{
        silence, absl::Now() + std::max(left, HeartbeatInterval(lease()))};
    status = Connect(timeouts, [&](Channel& channel) {
      return Resume(channel, broken.token(), timeouts);
    });
    if (absl::IsNotFound(status)) break;
    MutexLock lock(mutex_);
    awake_at_ = Steady();
    connected_ = status.ok();
    refused_ = !connected_ && !IsTransient(status);
    if (!refused_) refused_since = awake_at_;
    changed_.SignalAll();
    if (connected_) {
      // They have probably met the same fate. One that is in use finds out
      // itself.
      for (auto& bulk : bulk_) {
        if (bulk.use_count() == 1) bulk.reset();
      }
      return;
    }
    if (absl::IsDeadlineExceeded(status)) {
      silence = std::min(silence * 1.25, 2 * allowed_silence_);
    }
    const Instant due =
        SteadyNow() + absl::ToChronoNanoseconds(PauseAfter(failures));
    while (lost_.ok() && changed_.WaitUntil(mutex_, due)) {
    }
    if (!lost_.ok()) return;
  }
  LoseAsTheDaemonSays(status).IgnoreError();
}

absl::Status Link::Lose(absl::string_view reason) {
  return LoseWith(absl::StrCat(kLost, reason));
}

absl::Status Link::LoseAsTheDaemonSays(const absl::Status& status) {
  MutexLock lock(mutex_);
  const bool slept = Steady() - awake_at_ > lease();
  lock.Unlock();
  return LoseWith(
      absl::StrCat(status.message(),
                   slept ? "; under a debugger, set POLARIS_LEASE=1h" : ""));
}

absl::Status Link::LoseWith(absl::string_view message) {
  MutexLock lock(mutex_);
  lost_.Update(absl::NotFoundError(absl::StrCat(server_, ": ", message)));
  changed_.SignalAll();
  commands_->Cut();
  for (const auto& bulk : bulk_) {
    if (bulk) bulk->Cut();
  }
  return lost_;
}

void Link::Close() {
  if (!heartbeat_thread_.joinable()) return;
  const absl::Time deadline = absl::Now() + kCloseTimeout;
  while (absl::Now() < deadline) {
    MutexLock lock(mutex_);
    const Instant due =
        SteadyNow() + absl::ToChronoNanoseconds(deadline - absl::Now());
    while (!connected_ && !refused_ && lost_.ok() &&
           changed_.WaitUntil(mutex_, due)) {
    }
    if (!connected_ || !lost_.ok()) break;
    const std::shared_ptr<Channel> channel = commands_;
    lock.Unlock();
    v1::CloseSessionResponse response;
    const absl::Status status =
        channel->Call("CloseSession", {kSilenceAtClose, deadline},
                      v1::CloseSessionRequest(), response);
    if (!IsConnectionFailure(status) || !Report(*channel, status).ok()) break;
  }
  Lose("it was closed").IgnoreError();
  heartbeat_thread_.join();
}

}  // namespace polaris::internal
