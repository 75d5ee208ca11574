#include "server/scheduler/dispatcher.h"

#include <algorithm>
#include <utility>

#include "absl/time/time.h"
#include "base/log.h"
#include "server/scheduler/wiring.h"

namespace polaris::server {
namespace {

// Only so many jobs at the front of a line can pass those before them.
constexpr int kLookAhead = 64;

// A launch that has not ended this long after it was interrupted is hung.
constexpr Span kTimeToInterrupt = std::chrono::seconds(10);

// Sessions that have launched one kernel within this time share it.
constexpr Span kSharingTime = std::chrono::milliseconds(100);

}  // namespace

Dispatcher::Dispatcher(const CardState& card, Residency residency,
                       Span time_limit, DeviceMemory& memory, Backlog& backlog,
                       Accounts& accounts, BankTurns& turns)
    : xclbin_(card.loaded),
      residency_(residency),
      time_limit_(time_limit),
      memory_(memory),
      backlog_(backlog),
      accounts_(accounts),
      turns_(turns),
      units_(xclbin_.get(), card.confined, memory) {
  turns_.ReleaseAll();
  for (size_t k = 0; xclbin_ && k < xclbin_->metadata().kernels.size(); ++k) {
    kernels_.push_back(
        {accounts.Of(*xclbin_, k), accounts.totals().BusyTimeOf({xclbin_, k})});
  }
}

bool Dispatcher::Advance(Instant now, Device& device, Work& work) {
  const size_t refused = work.refused.size();
  std::erase_if(units_.active(),
                [](const Unit* unit) { return !unit->job && !unit->kept_for; });
  for (Unit* const active : units_.active()) {
    Unit& unit = *active;
    if (unit.kept_for && now >= unit.kept_until) StopKeeping(unit, now);
    if (unit.kept_for) work.wake = std::min(work.wake, unit.kept_until);
    if (unit.state == State::kRunning) {
      EnforceTimeLimit(unit, now, device, work);
    } else if (unit.state == State::kPlaced) {
      Start(unit, now, work);
    } else if (unit.state == State::kBlocked && unit.endings_seen != endings_) {
      Place(unit, work);
    }
  }
  return work.refused.size() > refused;
}

void Dispatcher::Assign(Instant now, Work& work) {
  if (!xclbin_) return;
  const auto lines_from = [this](size_t kernel) {
    return backlog_.LinesFor(residency_.program(), kernel, kernels_.size());
  };
  Backlog::LineRange lines = lines_from(0);
  work.wake = std::min(work.wake, turns_.Review(units_, lines, now));
  while (lines.begin() != lines.end()) {
    const size_t kernel = lines.begin()->first.kernel;
    while (AssignOne(kernel, now, work)) {
    }
    // Assigning erases lines, so look anew for the next kernel that has one.
    lines = lines_from(kernel + 1);
  }
}

void Dispatcher::ShortenRunsIfContested(Device& device) {
  if (backlog_.lines().empty()) return;
  for (Unit* const unit : units_.active()) {
    if (unit->state == State::kRunning &&
        std::exchange(unit->most_followers, 0) > 0) {
      device.ShortenRun(unit->kernel, unit->index);
    }
  }
}

void Dispatcher::InterruptIfInTheWay(SessionId session, Instant since,
                                     Device& device) {
  for (Unit* const unit : units_.active()) {
    if (unit->state != State::kRunning || unit->started > since ||
        unit->job->owner.session != session ||
        unit->interruption != Unit::Interruption::kNone) {
      continue;
    }
    // Only a kernel that the device confines can be interrupted, so it never
    // keeps a job waiting for banks.
    const auto is_kept_waiting = [&](const LaunchJob& job) {
      return job.owner.session != session && job.arrived <= since &&
             (job.program() != residency_.program() ||
              (job.launch.entry.index == unit->kernel &&
               absl::c_linear_search(job.launch.units, unit->index)));
    };
    if (absl::c_any_of(backlog_.lines(),
                       [&](const auto& line) {
                         return absl::c_any_of(line.second, is_kept_waiting);
                       }) &&
        device.Interrupt(unit->kernel, unit->index)) {
      unit->interruption = Unit::Interruption::kSilentClient;
    }
  }
}

bool Dispatcher::AssignOne(size_t kernel, Instant now, Work& work) {
  std::deque<Unit>& units = units_.OfKernel(kernel);
  Shares& shares = kernels_[kernel].shares;
  if (absl::c_none_of(
          units, [](const Unit& unit) { return unit.state == State::kIdle; })) {
    return false;
  }
  absl::InlinedVector<Backlog::Line, 4> lines;
  // The kernels of a stateful xclbin may be joined by streams, and need each
  // other to run, so they are never held back.
  const bool stateful = residency_.program().state_owner != 0;
  for (auto [line, end] = LinesFor(kernel); line != end; ++line) {
    if (stateful || !units_.IsHeldBack(line->first.tenant)) {
      lines.push_back(line);
    }
  }
  const auto rank = [&](Backlog::Line line) {
    return std::pair(shares.Use(line->first.tenant),
                     line->second.front().arrived);
  };
  absl::c_sort(lines, [&](auto a, auto b) { return rank(a) < rank(b); });

  for (const Backlog::Line line : lines) {
    int seen = 0;
    for (auto job = line->second.begin();
         job != line->second.end() && seen < kLookAhead; ++job, ++seen) {
      if (absl::c_none_of(job->launch.units, [&](size_t index) {
            return IsFreeFor(units[index], *job);
          })) {
        continue;
      }
      Unit* const in_place = PinInPlace(*job);
      Unit* const unit = in_place ? in_place : ChooseNearest(*job);
      if (unit == nullptr) continue;
      if (unit->kept_for) StopKeeping(*unit, now);
      for (const Backlog::Line other : lines) {
        if (absl::c_linear_search(other->second.front().launch.units,
                                  unit->index)) {
          shares.Overtake(job->owner.tenant, other->first.tenant);
        }
      }
      shares.Serve(job->owner.tenant);
      accounts_.overall().Serve(job->owner.tenant);
      unit->job = backlog_.Take(line, job);
      if (!absl::c_linear_search(units_.active(), unit)) {
        units_.active().push_back(unit);
      }
      unit->charged_until = now;
      residency_.OnLaunchStarted();
      // This claims the banks, so if they are isolated now they will stay so.
      turns_.OnLaunchAssigned(unit->job->owner, unit->AccessOf(*unit->job),
                              now);
      const std::optional<Isolation> isolation = unit->isolation();
      if (in_place && (!isolation || memory_.IsIsolated(*isolation))) {
        Start(*unit, now, work);
      } else {
        unit->pins.Release();
        Place(*unit, work);
      }
      return true;
    }
  }
  return false;
}

bool Dispatcher::IsFreeFor(const Unit& unit, const LaunchJob& job) const {
  const TenantId tenant = job.owner.tenant;
  return unit.state == State::kIdle &&
         (!unit.kept_for || unit.kept_for->tenant == tenant) &&
         turns_.Allows(tenant, unit.AccessOf(job));
}

Unit* Dispatcher::PinInPlace(const LaunchJob& job) {
  // A unit that is kept for the tenant comes first.
  for (const bool kept : {true, false}) {
    for (const size_t index : job.launch.units) {
      Unit& unit = units_.OfKernel(job.launch.entry.index)[index];
      if (IsFreeFor(unit, job) && unit.kept_for.has_value() == kept &&
          unit.pins.TryAdd(NeedsOf(job.launch, index))) {
        return &unit;
      }
    }
  }
  return nullptr;
}

Unit* Dispatcher::ChooseNearest(const LaunchJob& job) {
  const size_t kernel = job.launch.entry.index;
  // Only the session's own launches can have pinned its buffers, and a hung one
  // would be waited for in vain.
  const bool will_let_go = units_.AnyActive([&](const Unit& unit) {
    return unit.job && unit.state != State::kHung &&
           unit.job->owner.session == job.owner.session;
  });
  Unit* nearest = nullptr;
  uint64_t least = UINT64_MAX;
  bool a_busy_unit_suits = false;
  for (const size_t index : job.launch.units) {
    Unit& unit = units_.OfKernel(kernel)[index];
    const auto moves = memory_.EstimateMoves(NeedsOf(job.launch, index));
    if (!IsFreeFor(unit, job)) {
      a_busy_unit_suits |= unit.state != State::kHung && moves.bytes == 0;
    } else if (!(moves.pinned && will_let_go) && moves.bytes < least) {
      nearest = &unit;
      least = moves.bytes;
    }
  }
  // A cautious guess at the speed of a move is a byte a nanosecond.
  const bool waiting_is_quicker =
      nearest != nullptr && a_busy_unit_suits &&
      kernels_[kernel].typical_time.value_or(Span::max()) < Span(least);
  return waiting_is_quicker ? nullptr : nearest;
}

void Dispatcher::Start(Unit& unit, Instant now, Work& work) {
  unit.state = State::kRunning;
  unit.started = now;
  unit.has_followed = false;
  unit.most_followers = MostFollowers(unit, now);
  work.wake = std::min(work.wake, now + time_limit_);
  work.to_start.push_back(&unit);
}

// Sessions that compete take turns launch by launch, and so get no runs.
size_t Dispatcher::MostFollowers(const Unit& unit, Instant now) {
  KernelAccount& kernel = kernels_[unit.kernel];
  const SessionId session = unit.job->owner.session;
  const SessionId last = std::exchange(kernel.last_session, session);
  if (last != 0 && last != session) kernel.shared_until = now + kSharingTime;
  if (now < kernel.shared_until || !backlog_.lines().empty() ||
      !kernel.typical_time)
    return 0;
  return std::min<size_t>(kRunTime / std::max(*kernel.typical_time, Span(1)),
                          kLongestRun - 1);
}

void Dispatcher::Place(Unit& unit, Work& work) const {
  unit.state = State::kPlacing;
  unit.endings_seen = endings_;
  work.to_place.push_back(&unit);
}

void Dispatcher::OnPlaced(Unit& unit, const PlacementResult& result,
                          Instant now, Refused& refused) {
  if (absl::Status why = unit.withdrawn; !why.ok()) {
    refused.emplace_back(Vacate(unit, now), std::move(why));
    return;
  }
  if (result.status.ok()) {
    unit.lacks_room_since.reset();
    unit.state = State::kPlaced;
    return;
  }
  const bool pinned_elsewhere = absl::IsAborted(result.status);
  // Whether a launch that may have been in the way has ended, or will.
  const bool may_change =
      unit.endings_seen != endings_ || units_.AnyActive([&](const Unit& other) {
        return &other != &unit && other.job && other.state != State::kHung &&
               other.state != State::kBlocked &&
               (!pinned_elsewhere ||
                other.job->owner.session == unit.job->owner.session);
      });
  if (absl::IsUnavailable(result.status) || (may_change && pinned_elsewhere)) {
    backlog_.Add(Vacate(unit, now));
  } else if (may_change && absl::IsResourceExhausted(result.status)) {
    unit.state = State::kBlocked;
    unit.lacks_room_since = unit.lacks_room_since.value_or(now);
  } else {
    absl::Status why = ExplainPlacement(unit.job->launch, unit.index,
                                        result.argument, result.status);
    refused.emplace_back(Vacate(unit, now), std::move(why));
  }
}

void Dispatcher::EnforceTimeLimit(Unit& unit, Instant now, Device& device,
                                  Work& work) {
  Instant due = unit.started + time_limit_;
  using enum Unit::Interruption;
  if (now >= due && unit.interruption == kNone) {
    ++accounts_.totals().hangs;
    if (device.Interrupt(unit.kernel, unit.index)) {
      unit.interruption = kTimeLimit;
    }
  }
  if (unit.interruption != kNone) due += kTimeToInterrupt;
  if (now >= due) return MarkHung(unit, now, work);
  work.wake = std::min(work.wake, due);
}

void Dispatcher::MarkHung(Unit& unit, Instant now, Work& work) {
  kernels_[unit.kernel].busy_time += now - unit.started;
  LaunchJob& job = *unit.job;
  const xclbin::Kernel& kernel = job.launch.entry.kernel();
  const absl::Status why = absl::DeadlineExceededError(absl::StrCat(
      kernel.name, " did not end within the time limit of ",
      absl::FormatDuration(absl::FromChrono(time_limit_)), "; compute unit ",
      kernel.units[unit.index].name,
      " and the buffers that it may write are set aside until it does"));
  Log(LogLevel::kError, absl::StrCat(memory_.name(), ": ", why.message()));
  // The client is answered now, but the unit keeps the launch and its buffers.
  work.refused.emplace_back(
      LaunchJob{
          job.owner, {}, std::exchange(job.done, nullptr), {}, time_limit_},
      why);
  Charge(unit, job.owner, now);
  ForgiveIfUncontested(unit.kernel, job.owner.tenant);
  unit.pins.SetAside();
  unit.state = State::kHung;
  ++endings_;
}

void Dispatcher::OnRunProgress(Unit& unit, std::span<const Instant> starts) {
  if (starts.size() == 1) return;
  for (size_t i = 1; i < starts.size(); ++i)
    kernels_[unit.kernel].AddLaunch(starts[i] - starts[i - 1]);
  unit.started = unit.job->arrived = starts.back();
  unit.has_followed = true;
}

LaunchJob Dispatcher::OnLaunchEnded(Unit& unit, Instant now) {
  const bool hung = unit.state == State::kHung;
  if (hung) unit.charged_until = now;
  LaunchJob job = Vacate(unit, now);
  if (hung) return job;
  const Span time = now - unit.started;
  if (unit.has_followed) {
    // Its end is heard only after the rest of its run has been answered, so its
    // time is not typical.
    kernels_[unit.kernel].busy_time += time;
  } else {
    kernels_[unit.kernel].AddLaunch(time);
  }
  residency_.OnLaunchEnded(job.owner.session, now);
  turns_.OnLaunchEnded(job.owner, time, now);
  ForgiveIfUncontested(unit.kernel, job.owner.tenant);
  KeepIfBehind(unit, job.owner, time, now);
  return job;
}

// Use that kept no other tenant waiting is not held against a tenant: whoever
// comes later starts level with it.
void Dispatcher::ForgiveIfUncontested(size_t kernel, TenantId tenant) {
  const auto is_own = [&](const auto& line) {
    return line.first.tenant == tenant;
  };
  if (absl::c_all_of(LinesFor(kernel), is_own)) {
    kernels_[kernel].shares.Serve(tenant);
  }
  if (!backlog_.HasJobNotOf(tenant)) accounts_.overall().Serve(tenant);
}

// A tenant that waits for each result has nothing queued when its launch ends.
// If the unit went to another at once, the two would alternate whatever their
// weights. So the unit is kept for a tenant that has had less than all who
// wait, and that tenant pays for the wait.
void Dispatcher::KeepIfBehind(Unit& unit, const LaunchOwner& owner, Span time,
                              Instant now) {
  const Shares& shares = kernels_[unit.kernel].shares;
  const auto lines = LinesFor(unit.kernel);
  if (lines.begin() == lines.end()) return;
  for (const auto& [key, line] : lines) {
    if (shares.Use(key.tenant) <= shares.Use(owner.tenant)) return;
  }
  unit.kept_for = owner;
  unit.kept_until = now + WaitForNextLaunch(time);
}

void Dispatcher::StopKeeping(Unit& unit, Instant now) {
  Charge(unit, *unit.kept_for, now);
  unit.kept_for.reset();
}

void Dispatcher::Charge(Unit& unit, const LaunchOwner& owner, Instant now) {
  const Span time = now - std::exchange(unit.charged_until, now);
  kernels_[unit.kernel].shares.Charge(owner, time);
  accounts_.overall().Charge(owner, time);
}

LaunchJob Dispatcher::Vacate(Unit& unit, Instant now) {
  Charge(unit, unit.job->owner, now);
  unit.pins.Release();
  unit.lacks_room_since.reset();
  unit.withdrawn = absl::OkStatus();
  unit.interruption = Unit::Interruption::kNone;
  unit.state = State::kIdle;
  ++endings_;
  return *std::exchange(unit.job, std::nullopt);
}

void Dispatcher::Withdraw(SessionId session, const absl::Status& why,
                          Instant now, Refused& refused) {
  for (Unit* const unit : units_.active()) {
    if (!unit->job || unit->job->owner.session != session) continue;
    if (unit->state == State::kPlacing) unit->withdrawn = why;
    if (unit->state == State::kBlocked) {
      refused.emplace_back(Vacate(*unit, now), why);
    }
  }
}

}  // namespace polaris::server
