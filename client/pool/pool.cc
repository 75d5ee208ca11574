#include "client/pool/pool.h"

#include <algorithm>
#include <random>
#include <thread>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "client/boundary/process.h"

namespace polaris::internal {
namespace {

constexpr std::chrono::seconds kRecent(1);
// So often, a listing waits for silent daemons, which may only be far away.
constexpr std::chrono::seconds kTimeBetweenWaits(10);
// For a daemon that has just answered, when another could take its place.
constexpr absl::Duration kShortAttempt = absl::Milliseconds(1500);
constexpr std::chrono::milliseconds kTimeBetweenLookUps(500);
constexpr int kMostLooks = 6;
constexpr std::chrono::milliseconds kLongestPause(2000);

int SessionsOf(const std::vector<ListedDevice>& devices) {
  return devices.empty() ? 0 : devices[0].sessions;
}

}  // namespace

absl::StatusOr<std::shared_ptr<Pool>> Pool::Open(const ClientOptions& options) {
  RETURN_IF_ERROR(RefuseIfUnusable());
  ASSIGN_OR_RETURN(PoolOptions where, ReadPoolOptions(options));
  auto pool = std::make_shared<Pool>(std::move(where));
  RETURN_IF_ERROR(pool->RetryWhileNamesMayBeStale([&self = *pool] {
    MutexLock lock(self.changing_);
    absl::Status status = self.Refresh();
    self.Publish();
    return status;
  }));
  return pool;
}

absl::Status Pool::RetryWhileNamesMayBeStale(
    absl::FunctionRef<absl::Status()> attempt) {
  const Instant start = SteadyNow();
  while (true) {
    // The last attempt begins after the wait, when no cache has the old answer.
    const bool last = absl::FromChrono(SteadyNow() - start) >= where_.dns_wait;
    absl::Status status = attempt();
    if (last || !absl::IsUnavailable(status) || !names_may_be_stale_ ||
        Exiting()) {
      return status;
    }
    std::this_thread::sleep_for(kTimeBetweenLookUps);
  }
}

Pool::Devices Pool::devices() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  // In a forked child no thread can change them, and the lock may be held for
  // good.
  if (Unusable()) return devices_;
  MutexLock lock(mutex_);
  return devices_;
}

absl::StatusOr<Pool::Devices> Pool::List() {
  RETURN_IF_ERROR(RefuseIfUnusable());
  if (!pooled_) return Relist();
  MutexLock lock(changing_);
  shown_ = true;
  absl::Status status = Refresh(SilentDaemonsInListing());
  Devices devices = Publish();
  // Each device has its own `problem`, unless the fault is in our own files.
  if (absl::IsInvalidArgument(status)) return status;
  return devices;
}

absl::StatusOr<Pool::Devices> Pool::ListRecent() {
  RETURN_IF_ERROR(RefuseIfUnusable());
  const Instant asked_at = SteadyNow();
  Devices known = devices();
  const auto any_offered = [&] {
    return std::any_of(
        known->begin(), known->end(),
        [](const PoolDevice& device) { return device.info->available; });
  };
  if (any_offered() && asked_at - listed_at_.load() < kRecent) return known;
  if (!pooled_) return Relist();
  MutexLock lock(changing_);
  const absl::Status status =
      RefreshUnlessDoneSince(asked_at, SilentDaemonsInListing());
  known = Publish();
  if (!any_offered()) RETURN_IF_ERROR(status);
  return known;
}

absl::StatusOr<Pool::Devices> Pool::Relist() {
  MutexLock reading(mutex_);
  const std::shared_ptr<Session> lone = lone_;
  reading.Unlock();
  if (lone) RETURN_IF_ERROR(lone->ListDevices().status());
  MutexLock lock(changing_);
  if (lone && lone == lone_) {
    ids_.Reset(lone, lone_endpoint_);
    listed_at_ = SteadyNow();
  }
  return Publish();
}

absl::StatusOr<PoolDevice> Pool::OpenDevice(int id) {
  absl::StatusOr<PoolDevice> device;
  RETURN_IF_ERROR(RetryWhileNamesMayBeStale([&] {
    device = OpenDeviceOnce(id);
    return device.status();
  }));
  return device;
}

absl::StatusOr<PoolDevice> Pool::OpenDeviceOnce(int id) {
  RETURN_IF_ERROR(RefuseIfUnusable());
  Devices known = devices();
  if (!pooled_ && id >= std::ssize(*known) && !Lost()) {
    ASSIGN_OR_RETURN(known, Relist());
  }
  if (id >= 0 && id < std::ssize(*known)) {
    const PoolDevice& device = (*known)[id];
    // A session that was opened after the last ones were closed would linger.
    if (device.session && (device.session->link().Verify().ok() || Exiting())) {
      return device;
    }
  }

  const Instant asked_at = SteadyNow();
  MutexLock lock(changing_);
  // The IDs may change even if this fails.
  absl::Cleanup publish = [this] {
    changing_.AssumeHeld();
    Publish();
  };
  const auto listed = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(changing_) {
    return id >= 0 && id < ids_.size();
  };
  if (!pooled_) {
    if (!lone_->link().Check().ok()) {
      RETURN_IF_ERROR(RefreshUnlessDoneSince(asked_at));
    }
  } else if (id >= 0) {
    const bool promising =
        listed() && ids_.Check(id).ok() && !ids_.daemon(id)->session;
    const absl::Status status =
        RefreshUnlessDoneSince(promising ? asked_at - kRecent : asked_at);
    if (!listed() || (id == 0 && !ids_.Check(id).ok() &&
                      !ids_.Best(id, DeviceIdMap::Move::kShare))) {
      RETURN_IF_ERROR(status);
    }
  }
  if (!listed()) return NoSuchDevice(id);
  if (pooled_) RETURN_IF_ERROR(Connect(id));
  std::move(publish).Cancel();
  PoolDevice device = (*Publish())[id];
  if (device.session) return device;
  return absl::UnavailableError(
      absl::StrCat("device ", id, " went away as it was being opened"));
}

bool Pool::Lost() {
  if (Unusable()) return true;
  MutexLock lock(mutex_);
  const std::shared_ptr<Session> lone = lone_;
  const Devices known = devices_;
  lock.Unlock();
  if (lone) return !lone->link().Verify().ok();
  return std::any_of(
      known->begin(), known->end(), [](const PoolDevice& device) {
        return device.session && !device.session->link().Verify().ok();
      });
}

absl::Status Pool::Refresh(SilentDaemons silent) {
  last_refresh_ = pooled_ ? Discover(silent) : ConnectToLone();
  listed_at_ = SteadyNow();
  return last_refresh_;
}

absl::Status Pool::RefreshUnlessDoneSince(Instant time, SilentDaemons silent) {
  return listed_at_.load() > time ? last_refresh_ : Refresh(silent);
}

Pool::SilentDaemons Pool::SilentDaemonsInListing() const {
  return SteadyNow() - patient_at_ < kTimeBetweenWaits
             ? SilentDaemons::kSkip
             : SilentDaemons::kWaitFor;
}

absl::Status Pool::Discover(SilentDaemons silent) {
  if (silent == SilentDaemons::kWaitFor) silent_.clear();
  if (silent_.empty()) patient_at_ = SteadyNow();
  const std::vector<SurveyReply> answers =
      Survey(where_, std::exchange(silent_, {}));
  slowest_answer_ = {};
  for (const SurveyReply& answer : answers) {
    if (answer.IsSilence()) silent_.insert(answer.Key());
    slowest_answer_ = std::max(slowest_answer_, answer.took);
  }
  ids_.Update(answers);
  for (const SurveyReply& answer : answers) {
    if (!answer.CheckAccepting().ok()) continue;
    absence_ = absl::FailedPreconditionError(
        absl::StrCat("the pool has no device; ", answer.server,
                     " says: ", answer.listing.problem()));
    names_may_be_stale_ = false;
    return absl::OkStatus();
  }
  if (std::ranges::any_of(answers, &SurveyReply::WasLookedUp)) {
    names_may_be_stale_ = true;
  }
  return NobodyAnswers(answers);
}

absl::Status Pool::ConnectToLone() {
  const Address& server = where_.servers[0];
  const absl::Time deadline = absl::Now() + kDialTimeout;
  const auto endpoints = Endpoint::Resolve(server, deadline);
  if (!endpoints.ok())
    return NoSession({{server.ToString(), endpoints.status()}});
  auto session = Session::Open(*endpoints, where_.settings, deadline);
  if (!session.ok()) {
    return NoSession({{server.ToString(), session.status()}});
  }
  lone_endpoint_ = endpoints->front();
  ids_.Reset(*session, lone_endpoint_);
  MutexLock lock(mutex_);
  lone_.swap(*session);
  return absl::OkStatus();
}

absl::Status Pool::NoSuchDevice(int id) const {
  if (!pooled_) return lone_->NoSuchDevice(id);
  if (ids_.size() == 0) return absence_;
  return Invalid("there is no device ", id, "; the pool has ", ids_.size());
}

absl::Status Pool::Connect(int id) {
  using Move = DeviceIdMap::Move;
  std::optional<Move> move;
  if (!shown_ && !ids_.daemon(id)->session) move = Move::kSwap;
  std::vector<DaemonFailure> failures;
  // Each turn rules out a daemon.
  for (bool refreshed = false;;) {
    const std::shared_ptr<KnownDaemon> daemon = ids_.daemon(id);
    absl::Status status = ids_.Check(id);
    if (status.ok()) {
      if (daemon->HasSession()) return status;
      const bool replaceable = (move && ids_.Best(id, *move)) ||
                               (id == 0 && ids_.Best(id, Move::kShare));
      status = Connect(*daemon, replaceable ? kShortAttempt : kDialTimeout);
      if (status.ok()) break;
      // What befell this one may have befallen others.
      if (!std::exchange(refreshed, true)) Refresh().IgnoreError();
      daemon->refusal = status;
    }
    failures.push_back({daemon->endpoint.ToString(), status});
    // A new daemon has taken this one's place.
    if (ids_.daemon(id) != daemon) continue;
    std::optional<int> other = move ? ids_.Best(id, *move) : std::nullopt;
    // To the programs that hard-code it, device 0 means any device.
    if (!other && id == 0) {
      move = Move::kShare;
      other = ids_.Best(id, *move);
    }
    if (!move || !other) {
      return Prefixed(NoSession(std::move(failures)), "device ", id, ": ");
    }
    ids_.Apply(id, *other, *move);
  }
  if (move) Rebalance(id, *move);
  return absl::OkStatus();
}

absl::Status Pool::Connect(KnownDaemon& daemon, absl::Duration timeout) {
  ASSIGN_OR_RETURN(
      daemon.session,
      Session::Open({daemon.endpoint}, where_.settings, absl::Now() + timeout));
  return absl::OkStatus();
}

// Clients that start together see the same loads, and so choose the same
// daemon. Each learns of that from the count of sessions after its own arrival.
// If all then left for the best daemon, they would only overload that one. So
// each client of an overloaded daemon moves with a probability that evens out
// the load, and then looks again.
void Pool::Rebalance(int id, DeviceIdMap::Move move) {
  std::shared_ptr<KnownDaemon> home = ids_.daemon(id);
  const int before = SessionsOf(home->devices);
  // With this one.
  int arrivals = SessionsOf(*home->session->devices()) - before;
  std::random_device seed;
  std::minstd_rand random(seed());
  std::uniform_real_distribution<double> fraction;
  Span pause{};
  for (int looks = 0; looks < kMostLooks && arrivals > 1 && ids_.Best(id, move);
       ++looks) {
    // The moves of the others take a while to show.
    std::this_thread::sleep_for(pause * fraction(random));
    Refresh(SilentDaemons::kSkip).IgnoreError();
    pause = std::min<Span>(3 * slowest_answer_, kLongestPause);
    const std::optional<DeviceIdMap::Rebalancing> rebalancing =
        ids_.FindRebalancing(id, move);
    // Were the session lost meanwhile, the ID might have passed on.
    if (!rebalancing || ids_.daemon(id) != home) return;
    const int sessions = SessionsOf(home->devices);
    if (looks == 0) arrivals = std::max(arrivals, sessions - before);
    if (fraction(random) * std::min(arrivals, sessions) > rebalancing->excess) {
      continue;
    }
    std::shared_ptr<KnownDaemon> next = ids_.daemon(rebalancing->other);
    if (next->HasSession() || !Connect(*next, kShortAttempt).ok()) continue;
    ids_.Apply(id, rebalancing->other, move);
    home->session = nullptr;
    home = std::move(next);
    arrivals =
        SessionsOf(*home->session->devices()) - SessionsOf(home->devices);
  }
}

Pool::Devices Pool::Publish() {
  Devices fresh =
      std::make_shared<const std::vector<PoolDevice>>(ids_.Snapshot());
  // The old ones may hold a lost session, which ends outside the lock.
  Devices old = fresh;
  MutexLock lock(mutex_);
  devices_.swap(old);
  return fresh;
}

}  // namespace polaris::internal
