#include "server/scheduler/dispatcher.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "base/status.h"
#include "server/scheduler/wiring.h"

namespace polaris::server {
namespace {

// Only so many jobs at the front of a line can pass those before them.
constexpr int kLookAhead = 64;

// A launch that has not ended this long after it was interrupted is hung.
constexpr Span kTimeToInterrupt = std::chrono::seconds(10);

// A cautious guess: a byte a nanosecond.
Span TimeToMove(uint64_t bytes) { return Span(bytes); }

}  // namespace

Dispatcher::Dispatcher(std::shared_ptr<const ApprovedXclbin> xclbin,
                       bool confined, Residency residency, Span time_limit,
                       Placer& placer, Backlog& backlog, Accounts& accounts,
                       BankTurns& turns)
    : xclbin_(std::move(xclbin)),
      residency_(residency),
      time_limit_(time_limit),
      placer_(placer),
      backlog_(backlog),
      overall_(accounts.overall()),
      totals_(accounts.totals()),
      turns_(turns),
      kernels_(xclbin_ ? xclbin_->metadata().kernels.size() : 0) {
  turns_.ReleaseAll();
  for (size_t k = 0; k < kernels_.size(); ++k) {
    kernels_[k].shares = &accounts.Of(*xclbin_, k);
    const std::string& name = xclbin_->metadata().kernels[k].name;
    kernels_[k].busy_time =
        totals_.busy_time
            .try_emplace(xclbin_->uploaded ? Activity::kUploaded : name)
            .first;
    for (size_t i = 0; i < xclbin_->metadata().kernels[k].units.size(); ++i) {
      Unit& unit = kernels_[k].units.emplace_back();
      unit.kernel = k;
      unit.index = i;
      if (!confined) unit.reach = ReachOf(xclbin_->metadata(), k, i);
    }
  }
}

template <typename Predicate>
bool Dispatcher::AnyUnit(Predicate holds) const {
  return absl::c_any_of(active_,
                        [&](const Unit* unit) { return holds(*unit); });
}

bool Dispatcher::busy() const {
  return AnyUnit([](const Unit& unit) {
    return unit.state != State::kIdle && unit.state != State::kHung;
  });
}

bool Dispatcher::placing() const {
  return AnyUnit([](const Unit& unit) {
    return unit.state == State::kPlacing || unit.state == State::kBlocked ||
           unit.state == State::kPlaced;
  });
}

std::vector<std::string> Dispatcher::HungUnits() const {
  std::vector<std::string> names;
  for (const Kernel& kernel : kernels_) {
    for (const Unit& unit : kernel.units) {
      if (unit.state != State::kHung) continue;
      names.push_back(unit.job->launch.entry.kernel().units[unit.index].name);
    }
  }
  return names;
}

void Dispatcher::Describe(Instant now, Activity& activity) const {
  for (const Kernel& kernel : kernels_) {
    for (const Unit& unit : kernel.units) {
      ++activity.units;
      if (unit.state == State::kRunning) {
        ++activity.running;
        activity.busy_time[kernel.busy_time->first] += now - unit.started;
      } else if (unit.state == State::kHung) {
        ++activity.hung_units;
      } else if (unit.job) {
        ++activity.waiting;
      }
    }
  }
}

absl::Status Dispatcher::CheckHangs(const Job& job,
                                    const std::string& device) const {
  const auto hung = [](const Unit& unit) { return unit.state == State::kHung; };
  const bool loaded = job.program() == residency_.program();
  const auto has_no_unit = [&] {
    return absl::c_all_of(job.launch.units, [&](size_t index) {
      return IsBarredByHang(kernels_[job.launch.entry.index].units[index], job);
    });
  };
  if (!(loaded ? has_no_unit() : AnyUnit(hung))) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      job.launch.entry.kernel().name,
      loaded ? " has no working compute unit"
             : absl::StrCat(" needs xclbin ", job.launch.entry.xclbin->name,
                            " to be loaded, which cannot be done"),
      " while ", absl::StrJoin(HungUnits(), ", "), " of ", device,
      " is hung; the device needs a reset (`xbutil reset`, or `polarisctl "
      "fault reset` if it is emulated)"));
}

bool Dispatcher::IsBarredByHang(const Unit& unit, const Job& job) const {
  return AnyUnit([&](const Unit& other) {
    return other.state == State::kHung &&
           (&other == &unit ||
            (other.job->owner.tenant != job.owner.tenant &&
             other.AccessOf(*other.job).ConflictsWith(unit.AccessOf(job))));
  });
}

bool Dispatcher::Advance(Instant now, Interrupter interrupt, Work& work) {
  const size_t refused = work.refused.size();
  std::erase_if(active_,
                [](const Unit* unit) { return !unit->job && !unit->kept_for; });
  for (Unit* const active : active_) {
    Unit& unit = *active;
    if (unit.kept_for && now >= unit.kept_until) StopKeeping(unit, now);
    if (unit.kept_for) work.wake = std::min(work.wake, unit.kept_until);
    if (unit.state == State::kRunning) {
      Watch(unit, now, interrupt, work);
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
  ReviewTurns(now, work);
  for (size_t next = 0;;) {
    const auto line = backlog_.For(residency_.program(), next).first;
    if (line == backlog_.lines().end() ||
        line->first.program != residency_.program()) {
      return;
    }
    const size_t kernel = line->first.kernel;
    while (AssignOne(kernel, now, work)) {
    }
    next = kernel + 1;
  }
}

void Dispatcher::ReviewTurns(Instant now, Work& work) {
  const std::ranges::subrange lines(
      backlog_.For(residency_.program(), 0).first,
      backlog_.For(residency_.program(), kernels_.size()).first);
  if (!turns_.needs_review() &&
      std::ranges::all_of(lines, [](const auto& line) {
        return line.second.front().launch.bytes_touched.has_value();
      })) {
    return;
  }
  std::vector<BankTurns::Running> running;
  for (const Unit* unit : active_) {
    if (!unit->job) continue;
    running.push_back({unit->job->owner.tenant, unit->AccessOf(*unit->job),
                       unit->state == State::kHung});
  }
  std::vector<BankTurns::Waiting> waiting;
  for (const auto& [key, line] : lines) {
    const Job& job = line.front();
    waiting.push_back({key.tenant, job.arrived, {}});
    for (const size_t index : job.launch.units) {
      const Unit& unit = kernels_[key.kernel].units[index];
      if (IsBarredByHang(unit, job)) continue;
      waiting.back().options.push_back(
          {unit.AccessOf(job), unit.state == State::kIdle});
    }
  }
  work.wake = std::min(work.wake, turns_.Review(running, waiting, now));
}

void Dispatcher::InterruptIfInTheWay(SessionId session, Instant since,
                                     Interrupter interrupt) {
  for (Unit* const unit : active_) {
    if (unit->state != State::kRunning || unit->started > since ||
        unit->job->owner.session != session ||
        unit->interruption != Unit::Interruption::kNone) {
      continue;
    }
    const auto is_kept_waiting = [&](const Job& job) {
      return job.owner.session != session && job.arrived <= since &&
             IsInTheWay(*unit, job);
    };
    if (absl::c_any_of(backlog_.lines(),
                       [&](const auto& line) {
                         return absl::c_any_of(line.second, is_kept_waiting);
                       }) &&
        interrupt(unit->kernel, unit->index)) {
      unit->interruption = Unit::Interruption::kSilentClient;
    }
  }
}

// Only a kernel that the device confines can be interrupted, so banks are never
// the reason.
bool Dispatcher::IsInTheWay(const Unit& unit, const Job& job) const {
  return job.program() != residency_.program() ||
         (job.launch.entry.index == unit.kernel &&
          absl::c_linear_search(job.launch.units, unit.index));
}

bool Dispatcher::AssignOne(size_t kernel, Instant now, Work& work) {
  Kernel& state = kernels_[kernel];
  if (absl::c_none_of(state.units, [](const Unit& unit) {
        return unit.state == State::kIdle;
      })) {
    return false;
  }
  absl::InlinedVector<Backlog::Line, 4> lines;
  for (auto [line, end] = backlog_.For(residency_.program(), kernel);
       line != end; ++line) {
    if (!IsHeldBack(line->first.tenant)) lines.push_back(line);
  }
  const auto rank = [&](Backlog::Line line) {
    return std::pair(state.shares->Use(line->first.tenant),
                     line->second.front().arrived);
  };
  absl::c_sort(lines, [&](auto a, auto b) { return rank(a) < rank(b); });

  for (const Backlog::Line line : lines) {
    int seen = 0;
    for (auto job = line->second.begin();
         job != line->second.end() && seen < kLookAhead; ++job, ++seen) {
      if (absl::c_none_of(job->launch.units, [&](size_t index) {
            return IsFreeFor(state.units[index], *job);
          })) {
        continue;
      }
      bool in_place = false;
      Unit* const unit = Choose(*job, in_place);
      if (unit == nullptr) continue;
      if (unit->kept_for) StopKeeping(*unit, now);
      for (const Backlog::Line other : lines) {
        if (absl::c_linear_search(other->second.front().launch.units,
                                  unit->index)) {
          state.shares->Pass(job->owner.tenant, other->first.tenant);
        }
      }
      state.shares->Serve(job->owner.tenant);
      overall_.Serve(job->owner.tenant);
      unit->job = backlog_.Take(line, job);
      if (!absl::c_linear_search(active_, unit)) active_.push_back(unit);
      unit->since = now;
      residency_.Started();
      // This claims the banks, so they stay isolated if they are so now.
      turns_.Entered(unit->job->owner, unit->AccessOf(*unit->job), now);
      const std::optional<Placer::Isolation> isolation = unit->isolation();
      if (in_place && (!isolation || placer_.IsIsolated(*isolation))) {
        Start(*unit, now, work);
      } else {
        unit->pins = {};
        Place(*unit, work);
      }
      return true;
    }
  }
  return false;
}

// New launches could keep the room from one that waits for it. Other tenants go
// on while it waits for older launches anyway, or its own tenant could stop the
// card at will. And kernels that are joined by streams need each other.
bool Dispatcher::IsHeldBack(TenantId tenant) const {
  return residency_.program().lessee == 0 && AnyUnit([&](const Unit& blocked) {
           if (!blocked.lacks_room_since) return false;
           return blocked.job->owner.tenant == tenant ||
                  !AnyUnit([&](const Unit& unit) {
                    return unit.state == State::kRunning &&
                           (unit.started <= *blocked.lacks_room_since ||
                            unit.job->owner.tenant ==
                                blocked.job->owner.tenant);
                  });
         });
}

bool Dispatcher::IsFreeFor(const Unit& unit, const Job& job) const {
  const TenantId tenant = job.owner.tenant;
  return unit.state == State::kIdle &&
         (!unit.kept_for || unit.kept_for->tenant == tenant) &&
         turns_.Allows(tenant, unit.AccessOf(job));
}

Dispatcher::Unit* Dispatcher::Choose(const Job& job, bool& in_place) {
  Kernel& kernel = kernels_[job.launch.entry.index];
  for (const bool kept : {true, false}) {
    for (const size_t index : job.launch.units) {
      Unit& unit = kernel.units[index];
      if (!IsFreeFor(unit, job) || unit.kept_for.has_value() != kept) {
        continue;
      }
      if (std::optional<Pins> pins =
              placer_.TryPin(NeedsOf(job.launch, index))) {
        unit.pins = *std::move(pins);
        in_place = true;
        return &unit;
      }
    }
  }
  // Only the session's own launches can hold its buffers, and a hung one would
  // be waited for in vain.
  const bool will_let_go = AnyUnit([&](const Unit& unit) {
    return unit.job && unit.state != State::kHung &&
           unit.job->owner.session == job.owner.session;
  });
  Unit* nearest = nullptr;
  uint64_t least = UINT64_MAX;
  bool a_busy_unit_suits = false;
  for (const size_t index : job.launch.units) {
    Unit& unit = kernel.units[index];
    const Placer::Survey survey = placer_.Look(NeedsOf(job.launch, index));
    if (!IsFreeFor(unit, job)) {
      a_busy_unit_suits |=
          unit.state != State::kHung && survey.bytes_to_move == 0;
    } else if (!(survey.held && will_let_go) && survey.bytes_to_move < least) {
      nearest = &unit;
      least = survey.bytes_to_move;
    }
  }
  const bool waiting_is_quicker = nearest != nullptr && a_busy_unit_suits &&
                                  kernel.typical_time &&
                                  *kernel.typical_time < TimeToMove(least);
  return waiting_is_quicker ? nullptr : nearest;
}

void Dispatcher::Start(Unit& unit, Instant now, Work& work) {
  unit.state = State::kRunning;
  unit.started = now;
  work.wake = std::min(work.wake, now + time_limit_);
  work.to_start.push_back(&unit);
}

void Dispatcher::Place(Unit& unit, Work& work) const {
  unit.state = State::kPlacing;
  unit.endings_seen = endings_;
  work.to_place.push_back(&unit);
}

void Dispatcher::Placed(Unit& unit, Placer::Outcome outcome, Instant now,
                        Refused& refused) {
  if (absl::Status why = unit.withdrawn; !why.ok()) {
    outcome.pins = why;
    refused.emplace_back(Vacate(unit, now), std::move(why));
    return;
  }
  if (outcome.pins.ok()) {
    unit.lacks_room_since.reset();
    unit.pins = *std::move(outcome.pins);
    unit.state = State::kPlaced;
    return;
  }
  const absl::Status& failure = outcome.pins.status();
  if (absl::IsUnavailable(failure)) return Requeue(unit, now);
  const bool own = absl::IsAborted(failure);
  const bool may_change =
      unit.endings_seen != endings_ || AnyUnit([&](const Unit& other) {
        return &other != &unit && other.job && other.state != State::kHung &&
               other.state != State::kBlocked &&
               (!own || other.job->owner.session == unit.job->owner.session);
      });
  if (may_change && own) return Requeue(unit, now);
  if (may_change && absl::IsResourceExhausted(failure)) {
    unit.state = State::kBlocked;
    unit.lacks_room_since = unit.lacks_room_since.value_or(now);
    return;
  }
  absl::Status why =
      ExplainPlacement(unit.job->launch, unit.index, outcome.argument, failure);
  refused.emplace_back(Vacate(unit, now), std::move(why));
}

void Dispatcher::Watch(Unit& unit, Instant now, Interrupter interrupt,
                       Work& work) {
  Instant due = unit.started + time_limit_;
  using enum Unit::Interruption;
  if (now >= due && unit.interruption == kNone) {
    ++totals_.hangs;
    if (interrupt(unit.kernel, unit.index)) unit.interruption = kTimeLimit;
  }
  if (unit.interruption != kNone) due += kTimeToInterrupt;
  if (now >= due) return Hang(unit, now, work);
  work.wake = std::min(work.wake, due);
}

void Dispatcher::Hang(Unit& unit, Instant now, Work& work) {
  kernels_[unit.kernel].busy_time->second += now - unit.started;
  Job& job = *unit.job;
  const xclbin::Kernel& kernel = job.launch.entry.kernel();
  work.refused.emplace_back(
      Job{job.owner, {}, std::exchange(job.done, nullptr)},
      absl::DeadlineExceededError(absl::StrCat(
          kernel.name, " did not end within the time limit of ",
          absl::FormatDuration(absl::FromChrono(time_limit_)),
          "; compute unit ", kernel.units[unit.index].name,
          " and the buffers that it may write are set aside until it does")));
  Charge(unit, job.owner, now);
  ForgiveIfUncontested(unit.kernel, job.owner.tenant);
  unit.pins.SetAside();
  unit.state = State::kHung;
  ++endings_;
}

Job Dispatcher::Ended(Unit& unit, Instant now) {
  const bool hung = unit.state == State::kHung;
  if (hung) unit.since = now;
  Job job = Vacate(unit, now);
  if (hung) return job;
  const Span time = now - unit.started;
  kernels_[unit.kernel].busy_time->second += time;
  std::optional<Span>& typical = kernels_[unit.kernel].typical_time;
  typical = (3 * typical.value_or(time) + time) / 4;
  residency_.Ended(job.owner.session, now);
  turns_.Ended(job.owner, time, now);
  ForgiveIfUncontested(unit.kernel, job.owner.tenant);
  KeepIfBehind(unit, job.owner, time, now);
  return job;
}

// Whoever comes later then starts level with this tenant.
void Dispatcher::ForgiveIfUncontested(size_t kernel, TenantId tenant) {
  const auto [first, end] = backlog_.For(residency_.program(), kernel);
  if (std::all_of(first, end, [&](const auto& line) {
        return line.first.tenant == tenant;
      })) {
    kernels_[kernel].shares->Serve(tenant);
  }
  if (!backlog_.HasOfAnotherThan(tenant)) overall_.Serve(tenant);
}

// A tenant that waits for each result has nothing queued when its launch ends.
// If the unit went to another at once, the two would alternate whatever their
// weights. The tenant pays for the wait.
void Dispatcher::KeepIfBehind(Unit& unit, const Owner& owner, Span time,
                              Instant now) {
  const Shares& shares = *kernels_[unit.kernel].shares;
  auto [line, end] = backlog_.For(residency_.program(), unit.kernel);
  if (line == end) return;
  for (; line != end; ++line) {
    if (shares.Use(line->first.tenant) <= shares.Use(owner.tenant)) return;
  }
  unit.kept_for = owner;
  unit.kept_until = now + WaitForNextLaunch(time);
}

void Dispatcher::StopKeeping(Unit& unit, Instant now) {
  Charge(unit, *unit.kept_for, now);
  unit.kept_for.reset();
}

void Dispatcher::Charge(Unit& unit, const Owner& owner, Instant now) {
  const Span time = now - std::exchange(unit.since, now);
  kernels_[unit.kernel].shares->Charge(owner, time);
  overall_.Charge(owner, time);
}

Job Dispatcher::Vacate(Unit& unit, Instant now) {
  Charge(unit, unit.job->owner, now);
  unit.pins = {};
  unit.lacks_room_since.reset();
  unit.withdrawn = absl::OkStatus();
  unit.interruption = Unit::Interruption::kNone;
  unit.state = State::kIdle;
  ++endings_;
  return *std::exchange(unit.job, std::nullopt);
}

void Dispatcher::Requeue(Unit& unit, Instant now) {
  backlog_.Add(Vacate(unit, now));
}

void Dispatcher::Withdraw(SessionId session, const absl::Status& why,
                          Instant now, Refused& refused) {
  for (Kernel& kernel : kernels_) {
    for (Unit& unit : kernel.units) {
      if (!unit.job || unit.job->owner.session != session) continue;
      if (unit.state == State::kPlacing) unit.withdrawn = why;
      if (unit.state == State::kBlocked)
        refused.emplace_back(Vacate(unit, now), why);
    }
  }
}

}  // namespace polaris::server
