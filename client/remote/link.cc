#include "client/remote/link.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/strings/match.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "client/remote/dial.h"
#include "client/remote/probe.h"
#include "client/remote/process.h"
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
constexpr absl::Duration kLongestWithoutProgress = absl::Minutes(1);
constexpr int kFewestRetries = 8;
constexpr char kLost[] = "the session is lost, with all its buffers: ";

// Unlike absl::Now(), this does not jump when the time of day is set.
absl::Time Steady() {
  return absl::UnixEpoch() +
         absl::FromChrono(std::chrono::steady_clock::now().time_since_epoch());
}

absl::Duration Pause(int failures) {
  if (failures == 0) return absl::ZeroDuration();
  return absl::Milliseconds(4 << std::min(failures, 6));
}

absl::Duration BeatOf(absl::Duration lease) {
  return std::min(lease / kBeatsPerLease, kLongestBeat);
}

// Whether Connect() may have failed only because of the network.
bool IsMishap(const absl::Status& status) {
  return absl::IsAborted(status) || absl::IsDeadlineExceeded(status) ||
         absl::IsUnauthenticated(status);
}

}  // namespace

bool MayBeBreak(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsCancelled(status) ||
         absl::IsUnknown(status) || absl::IsInternal(status) ||
         absl::IsUnauthenticated(status);
}

bool WasTurnedAway(const absl::Status& status) {
  return absl::IsResourceExhausted(status) &&
         absl::StrContains(status.message(), "open calls") &&
         !absl::StrContains(status.message(), "queued commands");
}

absl::StatusOr<std::unique_ptr<Link>> Link::Open(const std::vector<Peer>& peers,
                                                 const Settings& settings,
                                                 absl::Time deadline) {
  absl::Status failure;
  for (size_t i = 0; i < peers.size(); ++i) {
    std::unique_ptr<Link> link(new Link(peers[i], settings));
    const absl::Time now = absl::Now();
    const absl::Status status =
        link->OpenSession(now + (deadline - now) / (peers.size() - i));
    if (status.ok()) return link;
    // That nothing listens at one address says least.
    if (failure.ok() || absl::IsUnavailable(failure)) failure = status;
  }
  return failure;
}

Link::Link(const Peer& peer, const Settings& settings)
    : peer_(peer), server_(peer.ToString()), settings_(settings) {}

absl::StatusOr<Credentials> Link::LoadCredentials() {
  absl::StatusOr<Credentials> loaded = Credentials::Load(settings_);
  std::lock_guard lock(mutex_);
  if (loaded.ok() || !credentials_.ok()) credentials_ = std::move(loaded);
  return credentials_;
}

absl::Status Link::Connect(const Patience& patience, bool probe_first,
                           absl::FunctionRef<absl::Status(Channel&)> greet) {
  ASSIGN_OR_RETURN(const Credentials credentials, LoadCredentials());
  const auto probe = [&] {
    return Probe(peer_, credentials,
                 std::min(patience.deadline, absl::Now() + patience.silence));
  };
  // gRPC writes to stderr when TLS fails, so it should not be the one to find
  // out.
  if (probe_first && credentials.tls()) RETURN_IF_ERROR(probe());
  ASSIGN_OR_RETURN(const std::shared_ptr<Channel> channel,
                   Channel::Create(peer_, credentials));
  {
    std::lock_guard lock(mutex_);
    RETURN_IF_ERROR(lost_);
    control_ = channel;
  }
  absl::Status status = greet(*channel);
  if (status.ok()) return status;
  const bool broke = channel->IsBroken();
  channel->Cut();
  if (absl::IsUnauthenticated(status)) {
    return absl::PermissionDeniedError(status.message());
  }
  if (!MayBeBreak(status)) return status;
  if (channel->timed_out()) return NoAnswer();
  RETURN_IF_ERROR(Check());
  if (!credentials.tls()) RETURN_IF_ERROR(probe());
  if (broke) return HungUp();
  const absl::Status mishap = absl::AbortedError(status.message());
  return absl::IsUnavailable(status) ? AsRefusal(mishap) : mishap;
}

absl::Status Link::OpenSession(absl::Time deadline) {
  v1::OpenSessionRequest request;
  request.set_min_version(kProtocolVersion);
  request.set_lease_ms(absl::ToInt64Milliseconds(settings_.lease));
  request.set_timing(timeline_ != nullptr);
  Patience patience{kSilenceAtOpen, deadline};
  absl::Duration took;
  // A session whose token never arrives is empty, and its lease ends it.
  for (int tries = 1;; ++tries) {
    absl::Status status =
        Connect(patience, /*probe_first=*/true, [&](Channel& channel) {
          const absl::Time start = Steady();
          absl::Status opened =
              channel.Call("OpenSession", "", patience, request, granted_);
          took = Steady() - start;
          return opened;
        });
    if (status.ok()) break;
    if (!IsMishap(status) || tries == kTriesToOpen ||
        absl::Now() + Pause(tries) >= deadline) {
      return status;
    }
    if (absl::IsDeadlineExceeded(status)) patience.silence *= 2;
    absl::SleepFor(Pause(tries));
  }
  patience_ = std::max(BeatOf(lease()), std::min(2 * took, lease() / 2));
  awake_at_ = Steady();
  up_ = true;
  OpenWatch(*control_);
  // So that the first large copy need not wait for a connection.
  Bulk().IgnoreError();
  WithSignalsBlocked([this] { keeper_ = std::thread([this] { Keep(); }); });
  return absl::OkStatus();
}

void Link::OpenWatch(Channel& channel) {
  v1::SubmitRequest request;
  {
    std::lock_guard lock(mutex_);
    for (const auto& [queue, sequence] : acknowledged_) {
      v1::CommandId& last = *request.add_acknowledged();
      last.set_queue(queue);
      last.set_sequence(sequence);
    }
  }
  watch_ = channel.Open("Submit", session(), {patience()});
  watch_->Write(Encode(request), /*last=*/false);
}

absl::Duration Link::patience() {
  std::lock_guard lock(mutex_);
  return patience_;
}

bool Link::reconnecting() {
  std::lock_guard lock(mutex_);
  return !up_ && lost_.ok();
}

absl::Status Link::Check() {
  RETURN_IF_ERROR(RefuseIfUnusable());
  std::lock_guard lock(mutex_);
  return lost_;
}

absl::Status Link::Verify() {
  ASSIGN_OR_RETURN(const std::shared_ptr<Channel> channel, Control());
  if (!channel->IsBroken()) return absl::OkStatus();
  RETURN_IF_ERROR(Report(*channel, absl::UnavailableError("")));
  return Control().status();
}

absl::StatusOr<std::shared_ptr<Channel>> Link::Control() {
  RETURN_IF_ERROR(RefuseIfUnusable());
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return up_ || !lost_.ok(); });
  RETURN_IF_ERROR(lost_);
  return control_;
}

absl::StatusOr<std::shared_ptr<Channel>> Link::Bulk() {
  ASSIGN_OR_RETURN(const std::shared_ptr<Channel> control, Control());
  {
    std::lock_guard lock(mutex_);
    if (bulk_) return bulk_;
  }
  ASSIGN_OR_RETURN(Credentials credentials, LoadCredentials());
  credentials.token = control->token();
  ASSIGN_OR_RETURN(const std::shared_ptr<Channel> channel,
                   Channel::Create(peer_, credentials));
  std::lock_guard lock(mutex_);
  RETURN_IF_ERROR(lost_);
  if (!bulk_) bulk_ = channel;
  return bulk_;
}

absl::Status Link::Report(Channel& channel, const absl::Status& status) {
  if (absl::IsNotFound(status)) return LoseAsTheDaemonSays(status);
  std::lock_guard lock(mutex_);
  if (!MayBeBreak(status)) return lost_;
  // A device's fault has this code too, and other calls share the connection.
  if (absl::IsInternal(status) && !channel.IsBroken()) return lost_;
  if (&channel == control_.get()) {
    up_ = false;
    changed_.notify_all();
  } else if (&channel == bulk_.get()) {
    std::exchange(bulk_, nullptr)->Cut();
  }
  return lost_;
}

void Link::KeepAcknowledging(uint64_t queue, uint64_t sequence) {
  std::lock_guard lock(mutex_);
  acknowledged_[queue] = sequence;
}

void Link::Keep() {
  const auto beat = absl::ToChronoMilliseconds(BeatOf(lease()));
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait_for(lock, beat, [this] { return !up_ || !lost_.ok(); });
    if (!lost_.ok()) return;
    const std::shared_ptr<Channel> channel = control_;
    const bool up = up_;
    lock.unlock();
    if (up && Beat(*channel)) {
      FollowTokenFile(*channel);
    } else {
      Reconnect(*channel);
    }
    lock.lock();
  }
}

bool Link::Beat(Channel& channel) {
  const absl::Time start = Steady();
  const absl::Status status = channel.Renew(session(), {patience()});
  if (!Report(channel, status).ok()) return true;
  std::lock_guard lock(mutex_);
  if (!MayBeBreak(status)) {
    awake_at_ = Steady();
    stalled_ = false;
    round_trip_.NoteBeat(absl::ToChronoNanoseconds(awake_at_ - start));
    patience_ =
        std::clamp(3 * (awake_at_ - start), BeatOf(lease()), lease() / 2);
    return true;
  }
  // Twice in a row may be a slow link behind a proxy that hides its progress.
  if (channel.timed_out() && std::exchange(stalled_, true)) {
    patience_ = std::min(2 * patience_, lease() / 2);
  }
  return false;
}

// A session ends when the token that it uses is withdrawn, so it moves to a new
// one as soon as the daemon knows that.
void Link::FollowTokenFile(Channel& channel) {
  const absl::StatusOr<std::string> token = Credentials::LoadToken(settings_);
  if (!token.ok() || *token == channel.token() ||
      !channel.TryToken(*token, session(), {patience()})) {
    return;
  }
  channel.SetToken(*token);
  std::lock_guard lock(mutex_);
  if (bulk_) bulk_->SetToken(*token);
}

absl::Status Link::Resume(Channel& channel, const std::string& old_token,
                          const Patience& patience) {
  const auto renew = [&] {
    // Before any lane has a stream, which an older one cannot displace.
    OpenWatch(channel);
    return channel.Renew(session(), patience);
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
      (broken.timed_out() ? patience() : absl::ZeroDuration());
  watch_->SetPatience({patience(), absl::Now() + absl::Milliseconds(20)});
  absl::Status status = watch_->Finish();
  broken.Cut();
  absl::Duration silence = patience();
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
    const Patience patience{silence,
                            absl::Now() + std::max(left, BeatOf(lease()))};
    status =
        Connect(patience, /*probe_first=*/failures > 0, [&](Channel& channel) {
          return Resume(channel, broken.token(), patience);
        });
    if (absl::IsNotFound(status)) break;
    std::unique_lock lock(mutex_);
    awake_at_ = Steady();
    up_ = status.ok();
    refused_ = !up_ && !IsMishap(status);
    if (!refused_) refused_since = awake_at_;
    changed_.notify_all();
    if (up_) {
      // It has probably met the same fate. One that is in use finds out itself.
      if (bulk_.use_count() == 1) bulk_.reset();
      return;
    }
    if (absl::IsDeadlineExceeded(status)) {
      silence = std::min(silence * 1.25, 2 * patience_);
    }
    changed_.wait_for(lock, absl::ToChronoMilliseconds(Pause(failures)),
                      [this] { return !lost_.ok(); });
    if (!lost_.ok()) return;
  }
  LoseAsTheDaemonSays(status).IgnoreError();
}

absl::Status Link::Lose(absl::string_view reason) {
  return LoseWith(absl::StrCat(kLost, reason));
}

absl::Status Link::LoseAsTheDaemonSays(const absl::Status& status) {
  std::unique_lock lock(mutex_);
  const bool slept = Steady() - awake_at_ > lease();
  lock.unlock();
  return LoseWith(
      absl::StrCat(status.message(),
                   slept ? "; under a debugger, set POLARIS_LEASE=1h" : ""));
}

absl::Status Link::LoseWith(absl::string_view message) {
  std::lock_guard lock(mutex_);
  lost_.Update(absl::NotFoundError(absl::StrCat(server_, ": ", message)));
  changed_.notify_all();
  control_->Cut();
  if (bulk_) bulk_->Cut();
  return lost_;
}

void Link::Close() {
  if (!keeper_.joinable()) return;
  const absl::Time deadline = absl::Now() + kCloseTimeout;
  while (absl::Now() < deadline) {
    std::unique_lock lock(mutex_);
    changed_.wait_until(lock, absl::ToChronoTime(deadline),
                        [this] { return up_ || refused_ || !lost_.ok(); });
    if (!up_ || !lost_.ok()) break;
    const std::shared_ptr<Channel> channel = control_;
    lock.unlock();
    v1::CloseSessionResponse response;
    const absl::Status status =
        channel->Call("CloseSession", session(), {kSilenceAtClose, deadline},
                      v1::CloseSessionRequest(), response);
    if (!MayBeBreak(status) || !Report(*channel, status).ok()) break;
  }
  Lose("it was closed").IgnoreError();
  keeper_.join();
}

absl::Status Retries::Next(const absl::Status& failure) {
  if (failures_ == 0) since_ = Steady();
  const absl::Duration fruitless = Steady() - since_;
  if (failures_ >= kFewestRetries && fruitless > kLongestWithoutProgress) {
    return link_.Lose(absl::StrCat(
        "a command has made no progress in ", failures_, " tries and ",
        absl::ToInt64Seconds(fruitless), " s: ", failure.message()));
  }
  absl::SleepFor(Pause(failures_++));
  return link_.Check();
}

absl::Status Retries::WaitForRoom() {
  since_ = Steady();
  absl::SleepFor(Pause(failures_++));
  return link_.Check();
}

}  // namespace polaris::internal
