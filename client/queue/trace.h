// POLARIS_TRACE: a timeline of commands, in Chrome's JSON trace format.
#ifndef CLIENT_QUEUE_TRACE_H_
#define CLIENT_QUEUE_TRACE_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "base/clock.h"
#include "client/queue/command.h"

namespace polaris::internal {

class TraceFile;

// The part of a trace that shows one session. Thread-safe.
class SessionTrace {
 public:
  // Whether POLARIS_TRACE is set.
  static bool IsWanted();

  // Null if POLARIS_TRACE is not set, or if its file cannot be written, which
  // is said once on stderr.
  static std::unique_ptr<SessionTrace> Open(absl::string_view server);

 private:
  friend class QueueTrace;
  SessionTrace(TraceFile& file, int process) : file_(file), process_(process) {}

  TraceFile& file_;
  const int process_;
  // What to add to the daemon's clock to get ours, as far as is known.
  std::atomic<Span> offset_ = Span::min();
};

// The rows of one queue. With no session trace it does nothing. For one thread
// at a time, apart from Now().
class QueueTrace {
 public:
  QueueTrace(SessionTrace* session, uint64_t queue)
      : session_(session), queue_(queue) {}

  bool enabled() const { return session_ != nullptr; }
  // Saves reading the clock when there is no trace.
  Instant Now() const { return enabled() ? SteadyNow() : Instant(); }

  void NoteSent(Command& command) const {
    if (command.trace.sent == Instant()) command.trace.sent = Now();
  }

  // For a command, or one call of a streamed copy, whose answer has just
  // arrived.
  void Record(const Command& command, CommandId id, uint64_t bytes,
              const absl::Status& status, const v1::Timing& timing);

  // Writes out what was recorded.
  void Flush() {
    if (!events_.empty()) WriteOut();
  }

 private:
  // The thread ID of a row that is free from `begin`, or 0.
  uint64_t TakeRow(Instant begin, Instant end);
  void WriteOut();

  SessionTrace* const session_;
  const uint64_t queue_;
  // When each row's last command ended.
  std::vector<Instant> rows_;
  uint64_t commands_ = 0;
  std::string events_;
};

}  // namespace polaris::internal

#endif  // CLIENT_QUEUE_TRACE_H_
