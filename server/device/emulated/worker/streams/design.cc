#include "server/device/emulated/worker/streams/design.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>

#include <algorithm>
#include <ctime>
#include <utility>

#include "absl/time/time.h"
#include "server/device/emulated/worker/replies.h"
#include "server/device/emulated/worker/streams/actor.h"
#include "server/device/emulated/worker/streams/stall.h"

namespace polaris::server::emulated {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;
using std::chrono::seconds;

// A link holds so many words beyond its depth, as its registers do in hardware.
constexpr uint64_t kLinkRegisters = 4;

// A writer looks for a sleeper with no fence, and so can miss one that has only
// just arrived. The sleeper therefore looks again after this long.
constexpr Span kFirstNap = microseconds(100);
constexpr Span kLongestNap = milliseconds(100);
// A poller runs at full speed for this long, in case it is counting its polls.
// Then it works for a hundredth of the time.
constexpr Span kEagerPolling = milliseconds(100);
constexpr Span kPollingBurst = microseconds(100);
constexpr Span kPollingRest = milliseconds(10);
// One that needs more time than this from pause to pause has other work.
constexpr Span kLongestVainRound = microseconds(250);
// After the last launch, words that are on their way get this long to arrive.
constexpr Span kTimeToRest = milliseconds(100);

// These three are counted from the start of a stall. The first two are for one
// that another launch could end.
constexpr Span kTimeToNudge = seconds(1);
constexpr Span kTimeToReport = seconds(2);
// A kernel that polls may be waiting for a count of its own.
constexpr Span kLongestVainPolling = seconds(3);

Span WorkOfThisThread() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

Stream& NewLink(uint32_t depth) {
  Stream& link = NewStream();
  link.kind = Stream::Kind::kLink;
  if (depth > 0) link.capacity = depth + kLinkRegisters;
  return link;
}

}  // namespace

bool ActorState::IsStalled() const {
  if (nudged || order != Order::kNone) return false;
  if (held) return asleep;
  const bool still_polls = polling && SteadyNow() < last_pause + kEagerPolling;
  return (asleep || still_polls) && std::ranges::none_of(waits, &Wait::IsOver);
}

void Design::Create(const wire::Setup& setup) { instance_ = new Design(setup); }

Design::Design(const wire::Setup& setup)
    : stream_timeout_(milliseconds(setup.stream_timeout_ms)),
      threads_(open("/proc/self/task", O_PATH | O_CLOEXEC)),
      first_threads_(CountThreads()) {
  std::vector<Stream*> links;
  links.reserve(setup.link_depths.size());
  for (const uint32_t depth : setup.link_depths)
    links.push_back(&NewLink(depth));
  for (const wire::Setup::Unit& given : setup.units) {
    Unit& unit = units_.emplace_back();
    unit.index = units_.size() - 1;
    unit.name = given.name;
    unit.free_running = given.free_running;
    unit.main = new Actor(&unit, Actor::Role::kMain);
    for (const wire::Setup::Port& port : given.ports) {
      const std::string end = absl::StrCat(unit.name, ".", port.name);
      Stream& stream =
          port.link == wire::kNone ? NewLink(0) : *links[port.link];
      if (port.link == wire::kNone) {
        stream.name = end + " (which no stream_connect line joins)";
      } else {
        stream.ends[port.writes ? kWriteSide : kReadSide] = &unit;
        stream.name = port.writes ? absl::StrCat(end, ":", stream.name)
                                  : stream.name + end;
      }
      unit.ports.push_back({port.id, &stream});
      has_links_ = true;
    }
  }
}

Stream& Design::FindPipe(const std::string& name, size_t depth,
                         size_t word_size) {
  MutexLock lock(mutex_);
  auto& [pipe, size] = pipes_[name];
  if (pipe == nullptr) {
    pipe = &NewLink(depth);
    pipe->kind = Stream::Kind::kPipe;
    pipe->name = name;
    size = word_size;
    has_links_ = true;
  }
  if (size != word_size) {
    FailDesign(
        this_unit,
        absl::StrCat("uses ", pipe->Describe(""), " for words of ", word_size,
                     " bytes, and another kernel for ", size));
  }
  return *pipe;
}

bool Design::Sleep(Actor& actor, std::vector<Wait> waits,
                   bool has_alternative) {
  MutexLock lock(mutex_);
  ActorState& state = actor.state();
  state.waits = std::move(waits);
  state.has_alternative = has_alternative;
  state.in_region = actor.in_region();
  state.stalled_since = SteadyNow();
  state.polling = false;
  Doze(actor, Instant::max());
  return std::exchange(state.nudged, false);
}

bool Design::Pause(Actor& actor, std::vector<Wait> waits,
                   bool has_alternative) {
  const Span work = WorkOfThisThread();
  MutexLock lock(mutex_);
  const Instant now = SteadyNow();
  ActorState& state = actor.state();
  state.waits = std::move(waits);
  state.has_alternative = has_alternative;
  state.in_region = actor.in_region();
  const bool has_worked =
      work - std::exchange(state.work_at_last_pause, work) > kLongestVainRound;
  if (!state.polling.exchange(true) || has_worked) state.stalled_since = now;
  state.last_pause = now;
  if (actor.is_launched()) {
    // It may be computing between its polls, so it is never slowed.
    if (now >= last_judged_ + kPollingRest / 10) {
      last_judged_ = now;
      Judge(*actor.unit());
    }
  } else if (state.held || !has_launches()) {
    Doze(actor, Instant::max());
  } else if (now >= state.stalled_since + kEagerPolling &&
             now >= actor.last_rest + kPollingBurst) {
    Doze(actor, now + kPollingRest);
    actor.last_rest = SteadyNow();
  }
  const bool nudged = std::exchange(state.nudged, false);
  lock.Unlock();
  sched_yield();
  return nudged;
}

void Design::Doze(Actor& actor, Instant until) {
  ActorState& state = actor.state();
  state.asleep = true;
  for (Span nap = kFirstNap;; nap = std::min(2 * nap, kLongestNap)) {
    const Instant now = SteadyNow();
    // A poller that rested between launches starts to count again.
    const bool resumes =
        state.polling && until == Instant::max() && has_launches();
    const bool can_go_on = !state.IsStalled() || now >= until || resumes;
    if (state.order == ActorState::Order::kStop ||
        (can_go_on && !state.held && !MustRest(now))) {
      break;
    }
    bool newly_listed = false;
    for (const Wait& wait : state.waits) {
      newly_listed |=
          wait.stream->sleepers[wait.side].exchange(&actor) != &actor;
    }
    if (actor.is_launched()) {
      state.wake.WaitUntil(mutex_, now + nap);
      Judge(*actor.unit());
    } else if (newly_listed || until != Instant::max()) {
      state.wake.WaitUntil(mutex_, newly_listed ? now + kFirstNap : until);
    } else {
      state.wake.Wait(mutex_);
    }
  }
  state.asleep = false;
  for (const Wait& wait : state.waits)
    wait.stream->sleepers[wait.side] = nullptr;
}

bool Design::MustRest(Instant now) const {
  return !has_launches() && now >= last_launch_ + kTimeToRest;
}

void Design::Wake(Stream& stream, Side side) {
  MutexLock lock(mutex_);
  if (Actor* const actor = stream.sleepers[side].exchange(nullptr)) {
    actor->state().wake.Signal();
  }
}

void Design::Judge(Unit& unit) {
  const std::optional<Stall> stall =
      Stall::Find(unit, units_, Stall::Purpose::kJudge);
  if (!stall || HasOtherThreads()) return;
  const Instant since = std::max(stall->since(), last_launch_);
  const Span time = SteadyNow() - since;
  const bool hopeless = stall->unlaunched().empty();
  if ((hopeless || time >= kTimeToNudge) && stall->Nudge(hopeless)) return;
  if (hopeless && (!stall->has_pollers() || time >= kLongestVainPolling)) {
    FailDesign(wire::kNone, absl::StrCat("is stuck: ", stall->Describe()));
  }
  if (hopeless) return;
  if (stream_timeout_ > Span::zero() && time >= stream_timeout_) {
    FailDesign(
        wire::kNone,
        absl::StrCat("has been stuck for ",
                     absl::FormatDuration(absl::FromChrono(stream_timeout_)),
                     " (--stream_timeout): ", stall->Describe()));
  }
  if (time >= kTimeToReport && std::exchange(reported_stall_, since) != since) {
    SendReply(unit.index, {.kind = wire::Reply::Kind::kNotice},
              stall->Describe());
  }
}

size_t Design::CountThreads() const {
  struct stat folder {};
  // A folder has two links, and one for each folder in it.
  return fstat(threads_.get(), &folder) == 0 ? folder.st_nlink - 2 : 0;
}

// A thread that a kernel has started by itself may fill any stream.
bool Design::HasOtherThreads() const {
  size_t known = first_threads_ + units_.size();
  for (const Unit& unit : units_) known += unit.tasks.size();
  return CountThreads() > known;
}

void Design::BeginLaunch(Unit& unit) {
  MutexLock lock(mutex_);
  unit.launched = true;
  last_launch_ = SteadyNow();
  for (Actor* task : unit.tasks) task->state().held |= task->state().has_values;
  if (launches_++ == 0) {
    for (const Unit& each : units_) {
      each.main->state().wake.Signal();
      for (Actor* task : each.tasks) task->state().wake.Signal();
    }
  }
  AwaitHeldTasks(unit);
}

void Design::EndLaunch(Unit& unit) {
  MutexLock lock(mutex_);
  bool uses_arguments = false;
  for (Actor* task : unit.tasks) {
    ActorState& state = task->state();
    uses_arguments |= state.has_values;
    // This launch had no new arguments for it.
    if (state.is_renewed && std::exchange(state.held, false))
      state.wake.Signal();
  }
  if (uses_arguments) {
    Settle(unit);
    for (Actor* task : unit.tasks)
      task->state().held |= task->state().has_pointers;
    AwaitHeldTasks(unit);
  }
  unit.launched = false;
  last_launch_ = SteadyNow();
  --launches_;
}

void Design::Settle(Unit& unit) {
  ActorState& state = unit.main->state();
  state.settling = true;
  for (Span nap = microseconds(10);
       !Stall::Find(unit, units_, Stall::Purpose::kSettle);
       nap = std::min(2 * nap, kPollingRest)) {
    state.wake.WaitUntil(mutex_, SteadyNow() + nap);
  }
  state.settling = false;
}

void Design::AwaitHeldTasks(const Unit& unit) {
  const auto is_awake = [](Actor* task) {
    return task->state().held && !task->state().asleep;
  };
  while (std::ranges::any_of(unit.tasks, is_awake)) {
    unit.main->state().wake.WaitUntil(mutex_, SteadyNow() + kFirstNap);
  }
}

void Design::AddTask(Actor& task) {
  MutexLock lock(mutex_);
  task.unit()->has_tasks = true;
  task.unit()->tasks.push_back(&task);
}

void Design::HoldTask(Actor& task) {
  MutexLock lock(mutex_);
  if (task.state().held) return;
  Settle(*task.unit());
  task.state().held = true;
  AwaitHeldTasks(*task.unit());
}

void Design::ReleaseTask(Actor& task, ActorState::Order order) {
  MutexLock lock(mutex_);
  task.state().held = false;
  if (order != ActorState::Order::kNone) task.state().order = order;
  task.state().wake.Signal();
}

void Design::RemoveTask(Actor& task) {
  MutexLock lock(mutex_);
  std::erase(task.unit()->tasks, &task);
}

}  // namespace polaris::server::emulated
