#ifndef SERVER_SCHEDULER_RESIDENCY_H_
#define SERVER_SCHEDULER_RESIDENCY_H_

#include <algorithm>

#include "server/scheduler/backlog.h"

namespace polaris::server {

// One stay of a program on a card, and when it must make way for another. Not
// thread-safe.
class Residency {
 public:
  // A busy program stays this many times as long as it took to bring in.
  static constexpr int kStayToCost = 5;

  Residency(Program program, Instant loaded, Span cost)
      : program_(program),
        state_owner_(program.state_owner),
        loaded_(loaded),
        cost_(cost) {}

  const Program& program() const { return program_; }
  // The open session that holds a stateful xclbin, or 0.
  SessionId state_owner() const { return state_owner_; }

  // Buffers return as launches need them, so that part of the cost comes later.
  void AddCost(Span time) { cost_ += time; }
  void OnLaunchStarted() { served_ = true; }
  void OnLaunchEnded(SessionId session, Instant now) {
    last_user_ = session;
    last_used_ = now;
  }
  void OnSessionClosed(SessionId session) {
    if (state_owner_ == session) state_owner_ = 0;
    if (last_user_ == session) last_user_ = 0;
  }

  // When the program must make way, unless a launch arrives or ends before.
  // `running` is whether any of its launches has a compute unit.
  Instant YieldsAt(const Backlog& backlog, bool running) const {
    const bool waiting = backlog.HasJobFor(program_);
    if (state_owner_ != 0) {
      // By asking for another xclbin, the session gives up its state.
      const bool done = !running && !waiting && backlog.HasJobOf(state_owner_);
      return done ? Instant::min() : Instant::max();
    }
    const Instant end = loaded_ + kStayToCost * cost_;
    if (running || waiting) return served_ ? end : Instant::max();
    // A client that waits for each launch is busy between its launches too.
    if (last_user_ == 0 || backlog.HasJobOf(last_user_)) return Instant::min();
    return std::min(end, last_used_ + cost_ / 2);
  }

 private:
  Program program_;
  SessionId state_owner_ = 0;
  Instant loaded_;
  Span cost_{0};
  bool served_ = false;
  SessionId last_user_ = 0;
  Instant last_used_;
};

}  // namespace polaris::server

#endif  // SERVER_SCHEDULER_RESIDENCY_H_
