#include "server/device/emulated/worker/streams/stall.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "server/device/emulated/worker/source_lines.h"
#include "server/device/emulated/worker/streams/actor.h"

namespace polaris::server::emulated {
namespace {

// In words. --kernel_memory bounds their bytes.
constexpr uint64_t kWidestStream = uint64_t{1} << 26;
constexpr size_t kMostDescribed = 12;

// The units that could end the wait, other than the waiter's own.
std::vector<Unit*> PeersOf(const Wait& wait, std::deque<Unit>& all) {
  std::vector<Unit*> peers;
  if (wait.stream->kind == Stream::Kind::kPipe) {
    for (Unit& unit : all) peers.push_back(&unit);
  } else if (Unit* const peer = wait.stream->ends[1 - wait.side]) {
    peers.push_back(peer);
  }
  return peers;
}

std::string DescribeWait(const Wait& wait) {
  const bool reads = wait.side == kReadSide;
  return absl::StrCat(wait.polled ? "polls "
                      : reads     ? "waits to read "
                                  : "waits to write ",
                      wait.stream->Describe(reads ? "empty " : "full "),
                      AtSourceLine(wait.place));
}

}  // namespace

std::optional<Stall> Stall::Find(Unit& unit, std::deque<Unit>& all,
                                 Purpose purpose) {
  const bool settles = purpose == Purpose::kSettle;
  Stall stall;
  std::vector<Unit*> units = {&unit};
  for (size_t next = 0; next < units.size(); ++next) {
    Unit& each = *units[next];
    std::vector<Actor*> actors = each.tasks;
    if (!each.is_active()) {
      stall.unlaunched_.push_back(&each);
    } else if (!each.main->state().settling) {
      actors.insert(actors.begin(), each.main);
    } else if (!settles) {
      return std::nullopt;
    }
    for (Actor* const actor : actors) {
      const ActorState& state = actor->state();
      if (!state.IsStalled()) return std::nullopt;
      stall.actors_.push_back(actor);
      stall.since_ = std::max(stall.since_, state.stalled_since);
      for (const Wait& wait : state.waits) {
        if (settles && &each == &unit && wait.side == kReadSide) continue;
        for (Unit* const peer : PeersOf(wait, all)) {
          if (std::ranges::count(units, peer) == 0) units.push_back(peer);
        }
      }
    }
  }
  return stall;
}

bool Stall::has_pollers() const {
  return std::ranges::any_of(
      actors_, [](Actor* actor) { return actor->state().polling.load(); });
}

bool Stall::Nudge(bool hopeless) const {
  bool nudged = false;
  for (Actor* const actor : actors_) {
    ActorState& state = actor->state();
    if (!state.has_alternative || state.held) continue;
    nudged = state.nudged = true;
    state.wake.Signal();
  }
  if (nudged || !hopeless) return nudged;
  // A kernel may start its tasks in its first launch only.
  for (Actor* const actor : actors_) {
    ActorState& state = actor->state();
    if (!state.held || !state.is_renewed) continue;
    state.held = false;
    state.wake.Signal();
    nudged = true;
  }
  return nudged || WidenStream();
}

// Stages that run in turn may fill a stream that hardware would be draining.
bool Stall::WidenStream() const {
  const bool in_turn = std::ranges::any_of(
      actors_, [](Actor* actor) { return actor->state().in_region; });
  Stream* narrowest = nullptr;
  Actor* writer = nullptr;
  for (Actor* const actor : actors_) {
    for (const Wait& wait : actor->state().waits) {
      Stream& stream = *wait.stream;
      const bool has_reader = stream.kind == Stream::Kind::kWithinUnit ||
                              stream.ends[kReadSide] != nullptr;
      if (in_turn && wait.side == kWriteSide && has_reader &&
          stream.capacity <
              (narrowest ? narrowest->capacity.load() : kWidestStream)) {
        narrowest = &stream;
        writer = actor;
      }
    }
  }
  if (narrowest == nullptr) return false;
  narrowest->capacity = 2 * narrowest->capacity;
  writer->state().wake.Signal();
  return true;
}

std::string Stall::Describe() const {
  std::vector<std::string> parts;
  size_t more = 0;
  bool has_feedback = false;
  for (Actor* const actor : actors_) {
    const ActorState& state = actor->state();
    const std::string who =
        (actor->is_task() ? "a task of " : "") + actor->unit()->name;
    if (state.held) {
      parts.push_back(who + " waits for a launch to give it its arguments");
      continue;
    }
    for (const Wait& wait : state.waits) {
      has_feedback |= state.in_region && !actor->unit()->has_tasks &&
                      wait.stream->kind == Stream::Kind::kWithinUnit;
      if (parts.size() < kMostDescribed) {
        parts.push_back(absl::StrCat(who, " ", DescribeWait(wait)));
      } else {
        ++more;
      }
    }
  }
  if (more > 0) parts.push_back(absl::StrCat(more, " more wait"));
  for (const Unit* const unit : unlaunched_) {
    parts.push_back(unit->name + " is not running");
  }
  if (unlaunched_.empty()) parts.emplace_back("nothing can end that");
  if (has_feedback) {
    parts.emplace_back(
        "a later stage of a dataflow region feeds an earlier one only if the "
        "region is a whole function that declares nothing but streams and "
        "constants, and the earlier stage is a call");
  }
  return absl::StrJoin(parts, "; ");
}

}  // namespace polaris::server::emulated
