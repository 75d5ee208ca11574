#include "server/scheduler/scheduler.h"

#include <algorithm>
#include <utility>

#include "absl/time/time.h"
#include "base/log.h"
#include "base/status.h"
#include "server/scheduler/wiring.h"

namespace polaris::server {
namespace {

constexpr uint64_t kBriefLaunchBytes = 64 * kKiB;
// After so many rounds for others, a thread goes back to its own work.
constexpr int kMostRounds = 16;

void Finish(Job& job, absl::StatusOr<Ran> result) {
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
                            Dispatcher::Unit::Interruption interruption,
                            const std::string& kernel, const std::string& unit,
                            Span time_limit) {
  using enum Dispatcher::Unit::Interruption;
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
      placer_(memory),
      turns_(memory) {
  Resume(0, Span::zero());
}

void Scheduler::Run(Job job) {
  absl::Status status = KeepSuitableUnits(job.launch);
  Lock lock(mutex_);
  if (status.ok()) status = Obstacle(job);
  if (status.ok() && lost_state_.erase(job.program().lessee) > 0) {
    status = absl::FailedPreconditionError(absl::StrCat(
        job.launch.entry.kernel().name,
        " did not run: while this session's client was silent, another needed ",
        memory_.name(),
        ", and the state of its stateful xclbin was lost; the next launch "
        "starts afresh"));
  }
  if (!status.ok()) {
    lock.unlock();
    return Finish(job, status);
  }
  job.arrived = environment_.now();
  const TenantId tenant = job.owner.tenant;
  Shares& shares =
      accounts_.Of(*job.launch.entry.xclbin, job.launch.entry.index);
  if (!backlog_.HasOf(tenant)) accounts_.overall().Arrive(tenant);
  if (backlog_.Add(std::move(job))) shares.Arrive(tenant);
  lock.unlock();
  Pump(/*may_run_here=*/true);
}

void Scheduler::Withdraw(SessionId session, const absl::Status& why) {
  Refused refused;
  {
    std::lock_guard lock(mutex_);
    dispatcher_->Withdraw(session, why, environment_.now(), refused);
    dispatcher_->residency().Closed(session);
    turns_.Closed(session);
    lost_state_.erase(session);
    if (next_lessee_ == session) next_lessee_ = 0;
    if (!stopped_) {
      environment_.post([this, session] { programmer_.Forget(session); });
    }
    if (backlog_.HasOf(session)) {
      backlog_.Refuse(
          [&](const Job& job) {
            return job.owner.session == session ? why : absl::OkStatus();
          },
          refused);
    }
  }
  Tick();
  Finish(refused);
}

void Scheduler::TakeTurnIfNeeded(SessionId session, Span lease) {
  {
    std::lock_guard lock(mutex_);
    if (phase_ != Phase::kServing) return;
    dispatcher_->InterruptIfInTheWay(session, environment_.now() - lease,
                                     [this](size_t kernel, size_t unit) {
                                       return programmer_.device().Interrupt(
                                           kernel, unit);
                                     });
    Residency& residency = dispatcher_->residency();
    if (residency.lessee() != session || dispatcher_->busy() ||
        backlog_.HasFor(residency.program()) ||
        !backlog_.HasOtherThan(residency.program())) {
      return;
    }
    residency.Closed(session);
    if (!programmer_.state()->confined) lost_state_.insert(session);
  }
  Tick();
}

void Scheduler::Stop() {
  std::lock_guard lock(mutex_);
  stopped_ = true;
}

std::vector<std::string> Scheduler::HungUnits() {
  std::lock_guard lock(mutex_);
  return dispatcher_->HungUnits();
}

Activity Scheduler::activity() {
  std::lock_guard lock(mutex_);
  Activity activity = accounts_.totals();
  activity.waiting = backlog_.size();
  dispatcher_->Describe(environment_.now(), activity);
  return activity;
}

void Scheduler::Pump(bool may_run_here) {
  Dispatcher::Work work;
  Lock lock(mutex_);
  again_ = true;
  if (std::exchange(pumping_, true)) return;
  for (int round = 0; again_ && !stopped_; ++round) {
    if (round == kMostRounds) {
      work.wake = environment_.now();
      break;
    }
    again_ = false;
    Decide(work);
    for (Unit* unit : std::exchange(work.to_place, {})) {
      environment_.post([this, unit] { Place(*unit); });
    }
    lock.unlock();
    for (Unit* unit : std::exchange(work.to_start, {})) {
      Start(*unit, may_run_here);
    }
    lock.lock();
  }
  pumping_ = false;
  lock.unlock();
  environment_.tick_by(work.wake);
  Finish(work.refused);
}

void Scheduler::Decide(Dispatcher::Work& work) {
  if (phase_ == Phase::kProgramming) return;
  const Instant now = environment_.now();
  CheckIfDue(now, work);
  if (phase_ != Phase::kServing) return;
  const auto interrupt = [this](size_t kernel, size_t unit) {
    return programmer_.device().Interrupt(kernel, unit);
  };
  const size_t first_hung = work.refused.size();
  if (dispatcher_->Advance(now, interrupt, work)) {
    for (size_t i = first_hung; i < work.refused.size(); ++i) {
      work.refused[i].first.busy = options_.time_limit;
      Log(LogLevel::kError,
          absl::StrCat(memory_.name(), ": ", work.refused[i].second.message()));
    }
    RefuseObstructed(work.refused);
    again_ = true;
  }
  if (memory_.lost()) {
    // Launches must be over, or with the device, before it is closed.
    if (!work.to_start.empty()) again_ = true;
    if (again_ || dispatcher_->placing()) return;
    phase_ = Phase::kProgramming;
    ++accounts_.totals().losses;
    return environment_.post([this] { Reopen(); });
  }
  if (!YieldIfDue(now, work)) dispatcher_->Assign(now, work);
}

void Scheduler::CheckIfDue(Instant now, Dispatcher::Work& work) {
  if (now >= next_check_) {
    next_check_ = now + options_.check_interval;
    if (!std::exchange(checking_, true)) {
      environment_.post([this, broken = phase_ == Phase::kBroken] {
        broken ? Reopen() : programmer_.Check();
        std::lock_guard lock(mutex_);
        checking_ = false;
      });
    }
  }
  work.wake = std::min(work.wake, next_check_);
}

bool Scheduler::YieldIfDue(Instant now, Dispatcher::Work& work) {
  const Residency& residency = dispatcher_->residency();
  if (!backlog_.HasOtherThan(residency.program())) return false;
  const bool busy = dispatcher_->busy();
  if (const Instant due = residency.YieldsAt(backlog_, busy); now < due) {
    work.wake = std::min(work.wake, due);
    if (residency.lessee() != 0) RefuseThoseLeasedOut(now, work);
    return false;
  }
  if (busy) return true;

  // The oldest launch of the tenant that has had least.
  const Job* next = nullptr;
  const auto rank = [this](const Job& job) {
    return std::pair(accounts_.overall().Use(job.owner.tenant), job.arrived);
  };
  for (const auto& [key, line] : backlog_.lines()) {
    if (key.program != residency.program() &&
        (next == nullptr || rank(line.front()) < rank(*next))) {
      next = &line.front();
    }
  }
  phase_ = Phase::kProgramming;
  next_lessee_ = next->program().lessee;
  environment_.post([this, program = next->program(),
                     tenant = next->owner.tenant,
                     xclbin = next->launch.entry.xclbin] {
    Switch(program, tenant, xclbin);
  });
  return true;
}

void Scheduler::RefuseThoseLeasedOut(Instant now, Dispatcher::Work& work) {
  const Program& leased = dispatcher_->residency().program();
  Instant first = Instant::max();
  for (const auto& [key, line] : backlog_.lines()) {
    if (key.program == leased) continue;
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
      [&](const Job& job) {
        return job.program() != leased &&
                       now >= job.arrived + options_.time_limit
                   ? why
                   : absl::OkStatus();
      },
      work.refused);
}

absl::Status Scheduler::Obstacle(const Job& job) const {
  if (phase_ == Phase::kBroken) return problem_;
  // Opening it again ends its hangs.
  if (memory_.lost() || phase_ == Phase::kProgramming) return absl::OkStatus();
  return dispatcher_->CheckHangs(job, memory_.name());
}

void Scheduler::RefuseObstructed(Refused& refused) {
  backlog_.Refuse([this](const Job& job) { return Obstacle(job); }, refused);
}

void Scheduler::Start(Unit& unit, bool may_run_here) {
  CheckedLaunch& checked = unit.job->launch;
  Launch launch{unit.kernel, unit.index, {}};
  launch.brief = may_run_here && checked.bytes_touched.value_or(UINT64_MAX) <=
                                     kBriefLaunchBytes;
  launch.work_group = checked.work_group;
  launch.session = unit.job->owner.session;
  launch.allowed_units = checked.units;
  launch.arguments.reserve(checked.arguments.size());
  for (CheckedLaunch::Argument& argument : checked.arguments) {
    launch.arguments.push_back(
        argument.buffer ? argument.buffer->ToArgument()
                        : Launch::Argument{{}, 0, std::move(argument.value)});
  }
  programmer_.device().Start(
      std::move(launch),
      [this, &unit](const absl::Status& status) { Ended(unit, status); });
}

void Scheduler::Place(Unit& unit) {
  const Instant began = environment_.now();
  Placer::Outcome outcome =
      placer_.Place(NeedsOf(unit.job->launch, unit.index), unit.isolation());
  Refused refused;
  {
    std::lock_guard lock(mutex_);
    const Instant now = environment_.now();
    if (outcome.restored) dispatcher_->residency().Restored(now - began);
    if (outcome.changed_tenant) {
      turns_.Moved(unit.job->owner.tenant, now - began);
      accounts_.totals().isolation_time += now - began;
    }
    dispatcher_->Placed(unit, std::move(outcome), now, refused);
    // It may have come back to a line that a hang has emptied meanwhile.
    if (!unit.job) RefuseObstructed(refused);
  }
  Tick();
  Finish(refused);
}

void Scheduler::Ended(Unit& unit, const absl::Status& status) {
  if (absl::IsUnavailable(status)) memory_.MarkLost(status);
  Lock lock(mutex_);
  const Unit::Interruption interruption = unit.interruption;
  const Instant started = unit.started;
  const Instant now = environment_.now();
  Job job = dispatcher_->Ended(unit, now);
  const xclbin::Kernel& kernel = job.launch.entry.kernel();
  const std::string& name = kernel.units[unit.index].name;
  if (!job.done) {
    Log(LogLevel::kWarning,
        absl::StrCat(memory_.name(), ": the hung launch on ", name, " ended"));
    // The device's own thread must not be the one to release memory.
    if (!stopped_) environment_.post([job = std::move(job)] {});
    lock.unlock();
    return Tick();
  }
  lock.unlock();
  Tick();
  job.busy = now - started;
  if (status.ok())
    return Finish(job, Ran{name, started - job.arrived, job.busy});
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
  {
    std::lock_guard lock(mutex_);
    Activity& totals = accounts_.totals();
    ++totals.reprogrammings;
    totals.failed_reprogrammings += status.ok() ? 0 : 1;
    totals.reprogramming_time += cost;
    Resume(status.ok() ? program.lessee : 0, cost);
    if (next_lessee_ == 0) dispatcher_->residency().Closed(program.lessee);
    // If the device was lost under it, the switch can be tried again.
    const bool at_fault = phase_ == Phase::kBroken || !memory_.lost();
    backlog_.Refuse(
        [&](const Job& job) {
          return !status.ok() && at_fault && job.program() == program
                     ? status
                     : Obstacle(job);
        },
        refused);
  }
  Tick();
  Finish(refused);
}

void Scheduler::Reopen() {
  programmer_.Reopen();
  Refused refused;
  {
    std::lock_guard lock(mutex_);
    Resume(0, Span::zero());
    RefuseObstructed(refused);
  }
  Tick();
  Finish(refused);
}

void Scheduler::Resume(SessionId lessee, Span cost) {
  const std::shared_ptr<const CardState> state = programmer_.state();
  const Instant now = environment_.now();
  phase_ = state->works ? Phase::kServing : Phase::kBroken;
  problem_ = state->problem;
  next_check_ = now + options_.check_interval;
  const Program program{state->loaded ? state->loaded->image.get() : nullptr,
                        lessee};
  dispatcher_.emplace(state->loaded, state->confined,
                      Residency(program, now, cost), options_.time_limit,
                      placer_, backlog_, accounts_, turns_);
}

}  // namespace polaris::server
