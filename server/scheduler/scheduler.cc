#include "server/scheduler/scheduler.h"

#include <algorithm>
#include <utility>

#include "absl/time/time.h"
#include "base/log.h"
#include "server/scheduler/wiring.h"

namespace polaris::server {
namespace {

// After so many rounds of deciding for others, a thread leaves the rest to the
// next Tick(), and goes back to its own work.
constexpr int kMostRounds = 16;

void Finish(LaunchJob& job, absl::StatusOr<LaunchResult> result) {
  job.done(std::move(result), std::move(job.launch.arguments), job.busy);
}

void Finish(Refused& refused) {
  for (auto& [job, why] : refused) Finish(job, why);
}

std::string Format(Span time) {
  return absl::FormatDuration(
      absl::Trunc(absl::FromChrono(time), absl::Microseconds(100)));
}

// What to tell the client of a launch that the device ended with `status`.
absl::Status ExplainFailure(const absl::Status& status,
                            Unit::Interruption interruption,
                            const std::string& kernel, const std::string& unit,
                            Span time_limit) {
  using enum Unit::Interruption;
  if (interruption == kTimeLimit) {
    return absl::DeadlineExceededError(
        absl::StrCat(kernel, " did not end within the time limit of ",
                     Format(time_limit), ", and was stopped"));
  }
  if (interruption == kSilentClient) {
    return absl::DeadlineExceededError(absl::StrCat(
        kernel, " was stopped, because its client had been silent for longer ",
        "than its lease and another launch was waiting"));
  }
  // Other codes mean other things to a client.
  const bool keeps_code = absl::IsInvalidArgument(status) ||
                          absl::IsResourceExhausted(status) ||
                          absl::IsFailedPrecondition(status);
  return {keeps_code ? status.code() : absl::StatusCode::kInternal,
          absl::StrCat(kernel, " failed on ", unit, ": ", status.message())};
}

}  // namespace

Scheduler::Scheduler(Options options, Environment environment,
                     DeviceMemory& memory, Programmer& programmer)
    : options_(options),
      environment_(std::move(environment)),
      memory_(memory),
      programmer_(programmer),
      turns_(memory) {
  ResetDispatcher(0, Span::zero());
}

void Scheduler::Run(LaunchJob job) {
  absl::Status status = KeepSuitableUnits(job.launch);
  MutexLock lock(mutex_);
  const bool must_wait = IsHeldAgainst(job);
  if (status.ok()) status = must_wait ? CheckHoldEndsSoon() : CheckCanRun(job);
  if (status.ok() && lost_state_.erase(job.program().state_owner) > 0) {
    status = absl::FailedPreconditionError(absl::StrCat(
        job.launch.entry.kernel().name,
        " did not run: while this session's client was silent, another needed ",
        memory_.name(),
        ", and the state of its stateful xclbin was lost; the next launch "
        "starts afresh"));
  }
  if (!status.ok()) {
    lock.Unlock();
    return Finish(job, status);
  }
  job.arrived = environment_.now();
  if (must_wait) return parked_.push_back(std::move(job));
  Enqueue(std::move(job));
  lock.Unlock();
  DecideAndAct(/*may_run_here=*/true);
}

void Scheduler::Enqueue(LaunchJob job) {
  const TenantId tenant = job.owner.tenant;
  Shares& shares =
      accounts_.Of(*job.launch.entry.xclbin, job.launch.entry.index);
  if (!backlog_.HasJobOf(tenant)) accounts_.overall().Arrive(tenant);
  if (backlog_.Add(std::move(job))) shares.Arrive(tenant);
}

void Scheduler::Withdraw(SessionId session, const absl::Status& why) {
  Refused refused;
  MutexLock lock(mutex_);
  dispatcher_->Withdraw(session, why, environment_.now(), refused);
  dispatcher_->residency().OnSessionClosed(session);
  turns_.OnSessionClosed(session);
  lost_state_.erase(session);
  if (next_state_owner_ == session) next_state_owner_ = 0;
  if (!stopped_) {
    environment_.post([this, session] { programmer_.Forget(session); });
  }
  RefuseTasks(
      [&](const DeviceTask& task) { return task.owner.session == session; },
      why);
  parked_.remove_if([&](LaunchJob& job) {
    if (job.owner.session != session) return false;
    refused.emplace_back(std::move(job), why);
    return true;
  });
  if (backlog_.HasJobOf(session)) {
    backlog_.Refuse(
        [&](const LaunchJob& job) {
          return job.owner.session == session ? why : absl::OkStatus();
        },
        refused);
  }
  lock.Unlock();
  Tick();
  Finish(refused);
}

void Scheduler::PreemptSilentSession(SessionId session, Span lease) {
  MutexLock lock(mutex_);
  if (phase_ != Phase::kServing || changing_hold_) return;
  dispatcher_->InterruptIfInTheWay(session, environment_.now() - lease,
                                   *programmer_.device());
  Residency& residency = dispatcher_->residency();
  if (residency.state_owner() != session || dispatcher_->units().busy() ||
      backlog_.HasJobFor(residency.program()) ||
      !backlog_.HasJobNotFor(residency.program())) {
    return;
  }
  residency.OnSessionClosed(session);
  if (!programmer_.state()->confined) lost_state_.insert(session);
  lock.Unlock();
  Tick();
}

void Scheduler::Stop() {
  MutexLock lock(mutex_);
  stopped_ = true;
}

std::vector<std::string> Scheduler::HungUnits() {
  MutexLock lock(mutex_);
  return dispatcher_->units().HungUnits();
}

Activity Scheduler::activity() {
  MutexLock lock(mutex_);
  Activity activity = accounts_.totals();
  activity.waiting = backlog_.size() + parked_.size();
  dispatcher_->units().Describe(environment_.now(), activity);
  return activity;
}

void Scheduler::DecideAndAct(bool may_run_here) {
  Dispatcher::Work work;
  MutexLock lock(mutex_);
  decide_again_ = true;
  if (std::exchange(acting_, true)) return;
  for (int round = 0; decide_again_ && !stopped_; ++round) {
    if (round == kMostRounds) {
      work.wake = environment_.now();
      break;
    }
    decide_again_ = false;
    Decide(work);
    if (phase_ == Phase::kServing && !changing_hold_)
      dispatcher_->ShortenRunsIfContested(*programmer_.device());
    for (Unit* unit : std::exchange(work.to_place, {})) {
      environment_.post([this, unit] { Place(*unit); });
    }
    lock.Unlock();
    for (Unit* unit : std::exchange(work.to_start, {})) {
      Start(*unit, may_run_here);
    }
    lock.Lock();
  }
  acting_ = false;
  lock.Unlock();
  environment_.tick_by(work.wake);
  Finish(work.refused);
}

void Scheduler::Decide(Dispatcher::Work& work) {
  if (phase_ == Phase::kProgramming || changing_hold_) return;
  const Instant now = environment_.now();
  CheckIfDue(now, work);
  if (phase_ == Phase::kBroken) {
    RefuseTasks([](const DeviceTask&) { return true; }, problem_);
    AdvanceHold(work.refused);
    return;
  }
  if (dispatcher_->Advance(now, *programmer_.device(), work)) {
    RefuseThoseThatCannotRun(work.refused);
    decide_again_ = true;
  }
  if (memory_.lost()) {
    // Before the device is closed, each job with a unit must have been started
    // on it, or have left the unit.
    if (!work.to_start.empty()) decide_again_ = true;
    if (decide_again_ || dispatcher_->units().placing()) return;
    phase_ = Phase::kProgramming;
    ++accounts_.totals().losses;
    return environment_.post([this] { Reopen(); });
  }
  if (AdvanceHold(work.refused) || StartTasks() || YieldIfDue(now, work))
    return;
  dispatcher_->Assign(now, work);
}

bool Scheduler::IsIdle() {
  return backlog_.lines().empty() && !dispatcher_->units().busy();
}

void Scheduler::CheckIfDue(Instant now, Dispatcher::Work& work) {
  if (now >= next_check_) {
    next_check_ = now + options_.check_interval;
    if (!std::exchange(checking_, true)) {
      environment_.post([this, broken = phase_ == Phase::kBroken] {
        broken ? Reopen() : programmer_.Check();
        MutexLock lock(mutex_);
        checking_ = false;
      });
    }
  }
  work.wake = std::min(work.wake, next_check_);
}

bool Scheduler::YieldIfDue(Instant now, Dispatcher::Work& work) {
  const Residency& residency = dispatcher_->residency();
  if (!backlog_.HasJobNotFor(residency.program())) return false;
  const bool busy = dispatcher_->units().busy();
  if (const Instant due = residency.YieldsAt(backlog_, busy); now < due) {
    work.wake = std::min(work.wake, due);
    if (residency.state_owner() != 0) RefuseOverdueWaiters(now, work);
    return false;
  }
  if (busy) return true;

  // The oldest launch of the tenant that has had least.
  const LaunchJob* next = nullptr;
  const auto rank = [&shares = accounts_.overall()](const LaunchJob& job) {
    return std::pair(shares.Use(job.owner.tenant), job.arrived);
  };
  for (const auto& [key, line] : backlog_.lines()) {
    if (key.program != residency.program() &&
        (next == nullptr || rank(line.front()) < rank(*next))) {
      next = &line.front();
    }
  }
  BeginSwitch(next->owner, next->launch.entry.xclbin);
  return true;
}

void Scheduler::BeginSwitch(
    const LaunchOwner& owner,
    const std::shared_ptr<const ApprovedXclbin>& xclbin) {
  const Program program = ProgramOf(*xclbin, owner.session);
  phase_ = Phase::kProgramming;
  next_state_owner_ = program.state_owner;
  environment_.post([this, program, tenant = owner.tenant, xclbin] {
    Switch(program, tenant, xclbin);
  });
}

void Scheduler::RefuseOverdueWaiters(Instant now, Dispatcher::Work& work) {
  const Program& loaded = dispatcher_->residency().program();
  Instant first = Instant::max();
  for (const auto& [key, line] : backlog_.lines()) {
    if (key.program == loaded) continue;
    first = std::min(first, line.front().arrived + options_.time_limit);
  }
  work.wake = std::min(work.wake, first);
  if (now < first) return;
  const absl::Status why = absl::FailedPreconditionError(absl::StrCat(
      "the launch waited ", Format(options_.time_limit), " for ",
      memory_.name(),
      ", which a session holds for as long as it lasts, since it uses a "
      "stateful xclbin"));
  backlog_.Refuse(
      [&](const LaunchJob& job) {
        return job.program() != loaded &&
                       now >= job.arrived + options_.time_limit
                   ? why
                   : absl::OkStatus();
      },
      work.refused);
}

absl::Status Scheduler::CheckCanRun(const LaunchJob& job) {
  if (phase_ == Phase::kBroken) return problem_;
  // Hangs do not count while the device is about to be reopened or reloaded.
  if (memory_.lost() || phase_ == Phase::kProgramming) return absl::OkStatus();
  const bool loaded = job.program() == dispatcher_->residency().program();
  return dispatcher_->units().CheckHangs(job, loaded, memory_.name());
}

void Scheduler::RefuseThoseThatCannotRun(Refused& refused) {
  backlog_.Refuse([this](const LaunchJob& job) ABSL_EXCLUSIVE_LOCKS_REQUIRED(
                      mutex_) { return CheckCanRun(job); },
                  refused);
}

void Scheduler::Place(Unit& unit) {
  const Instant began = environment_.now();
  const PlacementResult result =
      PlaceAndPin(memory_, NeedsOf(unit.job->launch, unit.index),
                  unit.isolation(), unit.pins);
  Refused refused;
  MutexLock lock(mutex_);
  const Instant now = environment_.now();
  if (result.restored) dispatcher_->residency().AddCost(now - began);
  if (result.changed_tenant) {
    turns_.AddCost(unit.job->owner.tenant, now - began);
    accounts_.totals().isolation_time += now - began;
  }
  dispatcher_->OnPlaced(unit, result, now, refused);
  // The job may be back in the backlog, and a hang may have barred it since.
  if (!unit.job) RefuseThoseThatCannotRun(refused);
  lock.Unlock();
  Tick();
  Finish(refused);
}

void Scheduler::OnLaunchEnded(Unit& unit, const absl::Status& status) {
  if (absl::IsUnavailable(status)) memory_.MarkLost(status);
  MutexLock lock(mutex_);
  const Unit::Interruption interruption = unit.interruption;
  const Instant started = unit.started;
  const Instant now = environment_.now();
  LaunchJob job = dispatcher_->OnLaunchEnded(unit, now);
  const xclbin::Kernel& kernel = job.launch.entry.kernel();
  const std::string& name = kernel.units[unit.index].name;
  if (!job.done) {
    Log(LogLevel::kWarning,
        absl::StrCat(memory_.name(), ": the hung launch on ", name, " ended"));
    lock.Unlock();
    return Tick();
  }
  lock.Unlock();
  Tick();
  job.busy = now - started;
  if (status.ok()) {
    return Finish(job, LaunchResult{name, started - job.arrived, job.busy});
  }
  if (absl::IsUnavailable(status)) {
    return Finish(
        job, absl::DataLossError(absl::StrCat(
                 memory_.name(), " failed while it ran ", kernel.name, " (",
                 status.message(), "), and the buffers on it are lost")));
  }
  const absl::Status failure = ExplainFailure(status, interruption, kernel.name,
                                              name, options_.time_limit);
  // A launch that was refused, or that ended with its session, is no fault.
  const bool fault =
      interruption != Unit::Interruption::kNone ||
      !(absl::IsInvalidArgument(status) || absl::IsCancelled(status));
  Log(fault ? LogLevel::kWarning : LogLevel::kInfo,
      absl::StrCat(memory_.name(), ": ", failure.message()));
  Finish(job, failure);
}

void Scheduler::Switch(const Program& program, TenantId tenant,
                       const std::shared_ptr<const ApprovedXclbin>& xclbin) {
  const Instant began = environment_.now();
  const absl::Status status = programmer_.Switch(xclbin, tenant);
  const Span cost = environment_.now() - began;
  if (status.ok()) {
    Log(LogLevel::kInfo, absl::StrCat(memory_.name(), " loaded xclbin ",
                                      xclbin->name, " in ", Format(cost)));
  }
  Refused refused;
  MutexLock lock(mutex_);
  Activity& totals = accounts_.totals();
  ++totals.reprogrammings;
  totals.failed_reprogrammings += status.ok() ? 0 : 1;
  totals.reprogramming_time += cost;
  ResetDispatcher(status.ok() ? program.state_owner : 0, cost);
  if (next_state_owner_ == 0) {
    dispatcher_->residency().OnSessionClosed(program.state_owner);
  }
  // If the device was lost under it, the switch can be tried again.
  const bool at_fault = phase_ == Phase::kBroken || !memory_.lost();
  if (!status.ok() && at_fault) {
    RefuseTasks(
        [&](const DeviceTask& task) {
          return task.xclbin && task.xclbin->image == xclbin->image;
        },
        status);
  }
  backlog_.Refuse(
      [&](const LaunchJob& job) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
        return !status.ok() && at_fault && job.program() == program
                   ? status
                   : CheckCanRun(job);
      },
      refused);
  lock.Unlock();
  Tick();
  Finish(refused);
}

void Scheduler::Reopen() {
  programmer_.Reopen();
  Refused refused;
  MutexLock lock(mutex_);
  ResetDispatcher(0, Span::zero());
  RefuseThoseThatCannotRun(refused);
  lock.Unlock();
  Tick();
  Finish(refused);
}

void Scheduler::ResetDispatcher(SessionId state_owner, Span cost) {
  const std::shared_ptr<const CardState> state = programmer_.state();
  const Instant now = environment_.now();
  phase_ = state->works ? Phase::kServing : Phase::kBroken;
  problem_ = state->problem;
  next_check_ = now + options_.check_interval;
  const Program program{state->loaded ? state->loaded->image.get() : nullptr,
                        state_owner};
  dispatcher_.emplace(*state, Residency(program, now, cost),
                      options_.time_limit, memory_, backlog_, accounts_,
                      turns_);
}

}  // namespace polaris::server
