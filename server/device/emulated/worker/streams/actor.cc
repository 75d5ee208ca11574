#include "server/device/emulated/worker/streams/actor.h"

#include <sched.h>

#include <algorithm>
#include <exception>
#include <utility>

#include "server/device/emulated/worker/replies.h"
#include "server/device/emulated/worker/source_lines.h"

namespace polaris::server::emulated {
namespace {

// An actor pauses after so many polls in vain, or rounds that did nothing.
constexpr uint64_t kMissesToPause = 256;
constexpr uint64_t kIdleRoundsToPause = 32;
// The streams of the first polls are not noted, since most polling ends soon.
constexpr uint64_t kUnnotedMisses = 16;
constexpr size_t kMostPolled = 64;
// Waking a thread takes longer than this, so a waiter first looks this long.
constexpr Span kTimeBeforeSleep = std::chrono::microseconds(50);

}  // namespace

Actor::Actor(Unit* unit, Role role)
    : unit_(unit),
      role_(role),
      repeats_(role == Role::kTask || (unit != nullptr && unit->free_running)),
      strands_([this] { Stall(); }) {}

Actor& Actor::ForOtherThread() {
  thread_local Actor actor(nullptr, Role::kOther);
  actor.AdoptThisThread();
  return actor;
}

void Actor::Read(Stream& stream, void* word, size_t size, const void* place) {
  if (!used_streams_) NoteUse(stream, /*is_read=*/true, place);
  while (!stream.fifo.CanPop()) strands_.Await({stream.self, kReadSide, place});
  NoteMove(stream);
  stream.fifo.Pop(word, size);
  if (stream.sleepers[kWriteSide].load(std::memory_order_relaxed) != nullptr) {
    Design::Get().Wake(stream, kWriteSide);
  }
}

void Actor::Write(Stream& stream, const void* word, size_t size,
                  const void* place) {
  if (!used_streams_) NoteUse(stream, /*is_read=*/false, place);
  while (!IsUnbounded(stream) && !stream.fifo.CanPush(stream.capacity.load(
                                     std::memory_order_relaxed))) {
    strands_.Await({stream.self, kWriteSide, place});
  }
  NoteMove(stream);
  if (stream.poll.actor.load(std::memory_order_relaxed) == this &&
      in_region() && stream.poll.time >= outermost_entry_ &&
      stream.poll.stage != strands_.stage() &&
      !std::exchange(stream.poll.too_early, true) && is_launched()) {
    polled_too_early_.push_back(stream.self);
  }
  stream.fifo.Push(word, size);
  if (stream.sleepers[kReadSide].load(std::memory_order_relaxed) != nullptr) {
    Design::Get().Wake(stream, kReadSide);
  }
}

bool Actor::Poll(Stream& stream, Side side, const void* place) {
  if (!used_streams_) NoteUse(stream, /*is_read=*/false, place);
  if (side == kReadSide
          ? stream.fifo.CanPop()
          : IsUnbounded(stream) || stream.fifo.CanPush(stream.capacity)) {
    return true;
  }
  if (side == kReadSide) NoteEarlyPoll(stream, place);
  NoteMiss(stream, side, place);
  return false;
}

size_t Actor::SizeOf(Stream& stream, const void* place) {
  const size_t size = stream.fifo.size();
  if (size == 0) return Poll(stream, kReadSide, place) ? stream.fifo.size() : 0;
  // The caller may be waiting for another size.
  if (++misses_ % kMissesToPause == 0 && strands_.CanStartLaterStage()) {
    strands_.StartLaterStage();
  }
  NoteEarlyPoll(stream, place);
  strands_.Yield();
  return size;
}

// Stages that run in turn need room for all that one of them writes. What is
// written to run beside another thread is bounded.
bool Actor::IsUnbounded(const Stream& stream) const {
  if (stream.kind != Stream::Kind::kWithinUnit) return false;
  if (role_ == Role::kTask) return stream.creator == this && !started_task_;
  return !repeats_ || !unit_->has_tasks;
}

void Actor::Close(Stream& stream) {
  if (stream.poll.actor == this) CheckNotFedTooLate(stream);
  const std::shared_ptr<Stream> last = std::move(stream.self);
  // Only these hold a stream that has been closed.
  if (last.use_count() > 1) {
    std::erase_if(polled_,
                  [&](const Wait& wait) { return wait.stream == last; });
  }
  while (!polled_too_early_.empty() &&
         (polled_too_early_.back().expired() ||
          polled_too_early_.back().lock() == last)) {
    polled_too_early_.pop_back();
  }
}

void Actor::NoteUse(Stream& stream, bool is_read, const void* place) {
  used_streams_ = true;
  if (!is_task()) return;
  if (first_read_.stream == nullptr)
    first_read_ = {stream.self, kReadSide, place};
  rounds_begin_alike_ &= is_read && first_read_.stream.get() == &stream;
}

void Actor::NoteMove(const Stream& stream) {
  misses_ = 0;
  moved_ = true;
  // A free-running kernel's stages may pass words to each other in idle rounds.
  if (repeats_ && stream.kind == Stream::Kind::kWithinUnit &&
      !unit_->has_tasks) {
    return;
  }
  moved_for_others_ = true;
  state_.polling.store(false, std::memory_order_relaxed);
}

void Actor::NoteMiss(Stream& stream, Side side, const void* place) {
  const auto is_same = [&](const Wait& wait) {
    return wait.stream.get() == &stream && wait.side == side;
  };
  if ((++misses_ > kUnnotedMisses || idle_rounds_ > 0) &&
      polled_.size() < kMostPolled && std::ranges::none_of(polled_, is_same)) {
    polled_.push_back({stream.self, side, place, /*polled=*/true});
  }
  if (misses_ % kMissesToPause == 0) PauseBetweenPolls();
  strands_.Yield();
}

void Actor::NoteEarlyPoll(Stream& stream, const void* place) {
  if (!in_region() || stream.kind != Stream::Kind::kWithinUnit ||
      stream.poll.too_early) {
    return;
  }
  stream.poll.actor = this;
  stream.poll.stage = strands_.stage();
  stream.poll.time = clock_;
  stream.poll.place = place;
}

// In hardware the poll might have found what a later stage wrote. If that has
// all been read since, running in turn only delayed it.
void Actor::CheckNotFedTooLate(Stream& stream) {
  if (!std::exchange(stream.poll.too_early, false) || stream.fifo.size() == 0) {
    return;
  }
  FailDesign(
      this_unit,
      absl::StrCat("has feedback that emulation cannot time: a stage of a "
                   "dataflow region polled ",
                   stream.Describe(""), AtSourceLine(stream.poll.place),
                   " before a later stage wrote ", stream.fifo.size(),
                   " words to it, which were never read; stages run in turn "
                   "here, so hardware would give another result"));
}

bool Actor::IsAlone(const std::vector<Wait>& waits) const {
  return unit_ != nullptr && !unit_->has_tasks &&
         std::ranges::all_of(waits, [](const Wait& wait) {
           return wait.stream->kind == Stream::Kind::kWithinUnit;
         });
}

void Actor::Stall() {
  std::vector<Wait> waits = strands_.Waits();
  const bool has_alternative = strands_.CanStartLaterStage();
  if (has_alternative && IsAlone(waits)) return strands_.StartLaterStage();
  Design& design = Design::Get();
  const Instant end = SteadyNow() + kTimeBeforeSleep;
  while (design.has_launches() && SteadyNow() < end) {
    sched_yield();
    if (std::ranges::any_of(waits, &Wait::IsOver)) return;
  }
  if (design.Sleep(*this, std::move(waits), has_alternative)) {
    strands_.StartLaterStage();
  }
  ObeyOrder();
}

void Actor::PauseBetweenPolls() {
  std::vector<Wait> waits = strands_.Waits();
  waits.insert(waits.end(), polled_.begin(), polled_.end());
  polled_.clear();
  const bool has_alternative = strands_.CanStartLaterStage();
  if ((has_alternative && IsAlone(waits)) ||
      Design::Get().Pause(*this, std::move(waits), has_alternative)) {
    strands_.StartLaterStage();
  }
  ObeyOrder();
}

void Actor::ObeyOrder() {
  if (!is_task() || std::uncaught_exceptions() > 0) return;
  MutexLock lock(Design::Get().mutex());
  if (state_.order != ActorState::Order::kNone) throw TaskInterrupted();
}

void Actor::BeginLaunch() {
  misses_ = 0;
  state_.polling = false;
  Design::Get().BeginLaunch(*unit_);
}

void Actor::EndLaunch() {
  state_.polling = false;
  Design::Get().EndLaunch(*unit_);
  for (const std::weak_ptr<Stream>& each :
       std::exchange(polled_too_early_, {})) {
    if (const auto stream = each.lock()) CheckNotFedTooLate(*stream);
  }
}

void Actor::BeginRound() {
  used_streams_ = moved_ = moved_for_others_ = started_task_ = false;
  misses_ = 0;
  // A round that waits inside its function has taken its arguments already, and
  // the next launch may bring others. So it begins only when it has input.
  if (state_.has_values && !unit_->free_running && rounds_begin_alike_ &&
      first_read_.stream != nullptr && !first_read_.IsOver()) {
    Design::Get().Sleep(*this, {first_read_}, /*has_alternative=*/true);
    ObeyOrder();
  }
}

void Actor::EndRound() {
  // The function only starts tasks, and has done so.
  if (started_task_ && !used_streams_) SleepForGood();
  if (moved_for_others_) {
    idle_rounds_ = 0;
    polled_.clear();
  } else if (++idle_rounds_ % kIdleRoundsToPause == 0) {
    PauseBetweenPolls();
  }
}

void Actor::SleepForGood() {
  while (true) {
    Design::Get().Sleep(*this, {}, /*has_alternative=*/false);
    ObeyOrder();
  }
}

polaris_region* Actor::EnterRegion() {
  auto* const region = new polaris_region{.outer_stage = strands_.stage()};
  NextStage();
  if (open_regions_++ == 0) outermost_entry_ = clock_;
  return region;
}

void Actor::RunStage(polaris_region& region, void (*function)(void*),
                     void* closure) {
  // A task must be able to leave its function by an exception.
  if (role_ != Role::kMain) return function(closure);
  strands_.Run(region, ++clock_, function, closure);
}

void Actor::LeaveRegion(polaris_region* region) {
  strands_.stage() = region->outer_stage;
  --open_regions_;
  delete region;
}

}  // namespace polaris::server::emulated
