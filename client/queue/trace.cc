#include "client/queue/trace.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/mutex.h"
#include "base/text.h"

namespace polaris::internal {
namespace {

// Commands in flight overlap, and slices of one row must not. Past this many,
// they become async slices, which the viewer lays out.
constexpr size_t kRowsPerQueue = 16;
constexpr size_t kBufferedBytes = 64 * kKiB;

std::string TracePath() {
  return std::string(absl::StripAsciiWhitespace(
      absl::NullSafeStringView(std::getenv("POLARIS_TRACE"))));
}

// `text` is UTF-8.
std::string JsonString(absl::string_view text) {
  return absl::StrCat(
      "\"",
      absl::StrReplaceAll(Printable(text), {{"\\", "\\\\"}, {"\"", "\\\""}}),
      "\"");
}

// In eighths of a microsecond, which a double holds exactly. So a slice's start
// and length add up to just where the next one starts.
int64_t Ticks(Span span) { return span.count() / 125; }

std::string Microseconds(int64_t ticks) {
  return absl::StrCat(ticks / 8, ".",
                      absl::Dec(ticks % 8 * 125, absl::kZeroPad3));
}

}  // namespace

// A JSON array that is whole after each write, so a crash leaves it readable.
// Thread-safe. It is never destroyed, so all sessions of a process share it.
class TraceFile {
 public:
  static TraceFile& Get(const std::string& path) {
    static auto* const mutex = new Mutex;
    static auto* const files = new std::map<std::string, TraceFile>;
    MutexLock lock(*mutex);
    return files->try_emplace(path, path).first->second;
  }

  explicit TraceFile(const std::string& path)
      : path_(path),
        // Without O_NONBLOCK, a named pipe would hang the program.
        descriptor_(open(path.c_str(),
                         O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666)) {
    MutexLock lock(mutex_);
    // A child process inherits the setting.
    if (descriptor_ >= 0 && flock(descriptor_, LOCK_EX | LOCK_NB) != 0 &&
        errno == EWOULDBLOCK) {
      GiveUp("another process is tracing to it");
    } else if (descriptor_ < 0 || ftruncate(descriptor_, 0) != 0 ||
               !WriteAtEnd("[]\n")) {
      GiveUp(errno == EINVAL ? "it is not a regular file"
                             : std::strerror(errno));
    }
  }

  // Returns a new process ID for the viewer, or 0 if nothing can be written.
  int AddProcess() {
    MutexLock lock(mutex_);
    return descriptor_ < 0 ? 0 : ++processes_;
  }

  // Each event begins with a comma.
  void Append(std::string& events) {
    MutexLock lock(mutex_);
    if (descriptor_ < 0) return;
    if (size_ == 0) events[0] = '[';
    const size_t added = events.size();
    events += "]\n";
    if (WriteAtEnd(events)) {
      size_ += added;
      return;
    }
    const int error = errno;
    if (ftruncate(descriptor_, size_) == 0)
      WriteAtEnd(size_ == 0 ? "[]\n" : "]\n");
    GiveUp(std::strerror(error));
  }

  const Instant start = SteadyNow();

 private:
  bool WriteAtEnd(absl::string_view bytes) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    for (size_t done = 0; done < bytes.size();) {
      const ssize_t written = pwrite(descriptor_, bytes.data() + done,
                                     bytes.size() - done, size_ + done);
      if (written < 0 && errno != EINTR) return false;
      done += std::max<ssize_t>(written, 0);
    }
    return true;
  }

  void GiveUp(const char* why) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    std::fprintf(stderr,
                 "polaris: POLARIS_TRACE: cannot write %s: %s; going on "
                 "without a trace\n",
                 Printable(path_).c_str(), why);
    if (descriptor_ >= 0) close(descriptor_);
    descriptor_ = -1;
  }

  const std::string path_;
  Mutex mutex_;
  int descriptor_ ABSL_GUARDED_BY(mutex_);
  // Without the closing bracket.
  uint64_t size_ ABSL_GUARDED_BY(mutex_) = 0;
  int processes_ ABSL_GUARDED_BY(mutex_) = 0;
};

bool SessionTrace::IsWanted() { return !TracePath().empty(); }

std::unique_ptr<SessionTrace> SessionTrace::Open(absl::string_view server) {
  if (!IsWanted()) return nullptr;
  TraceFile& file = TraceFile::Get(TracePath());
  const int process = file.AddProcess();
  if (process == 0) return nullptr;
  std::string event = absl::StrCat(
      ",\n", R"({"ph":"M","name":"process_name","pid":)", process,
      R"(,"args":{"name":)",
      JsonString("session with " + absl::CHexEscape(server)), "}}");
  file.Append(event);
  return std::unique_ptr<SessionTrace>(new SessionTrace(file, process));
}

uint64_t QueueTrace::TakeRow(Instant begin, Instant end) {
  const size_t row =
      std::ranges::find_if(rows_, [&](Instant busy) { return busy <= begin; }) -
      rows_.begin();
  if (row == kRowsPerQueue) return 0;
  // Some viewers take a thread with its process's ID for the main one.
  const uint64_t thread = (session_->process_ * 2000 + queue_) * 100 + row;
  if (row == rows_.size()) {
    rows_.emplace_back();
    absl::StrAppend(&events_, ",\n", R"({"ph":"M","name":"thread_name","pid":)",
                    session_->process_, R"(,"tid":)", thread,
                    R"(,"args":{"name":"queue )", queue_, "\"}}");
  }
  rows_[row] = end;
  return thread;
}

void QueueTrace::Record(const Command& command, CommandId id, uint64_t bytes,
                        const absl::Status& status, const v1::Timing& timing) {
  if (!enabled()) return;
  const Instant answered = Now();
  // A command that the queue made itself has no call.
  const Instant called = command.trace.called == Instant()
                             ? command.trace.sent
                             : command.trace.called;
  const uint64_t thread = TakeRow(called, answered);
  const std::string where = absl::StrCat(
      R"(,"pid":)", session_->process_,
      thread != 0 ? absl::StrCat(R"(,"tid":)", thread)
                  : absl::StrCat(R"(,"tid":0,"id":")", session_->process_, ".",
                                 queue_, ".", ++commands_, "\""));
  const auto ticks = [&](Instant at) {
    return Ticks(at - session_->file_.start);
  };
  const auto add = [&](char phase, absl::string_view name, Instant at,
                       absl::string_view rest) {
    absl::StrAppend(&events_, ",\n", R"({"ph":")", absl::string_view(&phase, 1),
                    R"(","cat":"polaris","name":)", name, where, R"(,"ts":)",
                    Microseconds(ticks(at)), rest, "}");
  };
  const auto begin = [&](absl::string_view name, Instant from, Instant to,
                         absl::string_view rest) {
    if (thread == 0) return add('b', name, from, rest);
    add('X', name, from,
        absl::StrCat(R"(,"dur":)", Microseconds(ticks(to) - ticks(from)),
                     rest));
  };
  Instant reached = called;
  const auto stage = [&](absl::string_view name, Instant until) {
    until = std::clamp(until, reached, answered);
    begin(name, reached, until, "");
    if (thread == 0) add('e', name, until, "");
    reached = until;
  };

  const std::string name = JsonString(command.trace.name);
  std::string details = absl::StrCat(R"(,"args":{"queue":)", id.queue,
                                     R"(,"sequence":)", id.sequence);
  if (bytes > 0) absl::StrAppend(&details, R"(,"bytes":)", bytes);
  if (!command.outcome.launch.compute_unit.empty()) {
    absl::StrAppend(&details, R"(,"compute_unit":)",
                    JsonString(command.outcome.launch.compute_unit));
  }
  if (!status.ok()) {
    absl::StrAppend(&details, R"(,"error":)",
                    JsonString(absl::CHexEscape(status.message())));
  }
  begin(name, called, answered, details + "}");
  stage(R"("client")", command.trace.sent);
  if (timing.ended_ns() != 0) {
    // The command arrived after it was sent, and ended before its answer came.
    // The offset moves only as far as that demands, so it follows a drift.
    const Span least =
        command.trace.sent.time_since_epoch() - Span(timing.arrived_ns());
    const Span most = answered.time_since_epoch() - Span(timing.ended_ns());
    Span offset = session_->offset_;
    if (offset < least || offset > most) {
      const Span margin = (most - least) / 2;
      offset = offset == Span::min() ? least + margin
                                     : std::max(least, std::min(offset, most));
      session_->offset_ = offset;
    }
    const auto ours = [&](uint64_t theirs) {
      return Instant(Span(theirs) + offset);
    };
    const Instant ended = ours(timing.ended_ns());
    stage(R"("network")", ours(timing.arrived_ns()));
    stage(R"("queue")", command.outcome.launch.compute_unit.empty()
                            ? ours(timing.started_ns())
                            : ended - command.outcome.launch.device_time);
    stage(R"("device")", ended);
  }
  stage(R"("network")", answered);
  if (thread == 0) add('e', name, answered, "");
  if (events_.size() >= kBufferedBytes) WriteOut();
}

void QueueTrace::WriteOut() {
  session_->file_.Append(events_);
  events_.clear();
}

}  // namespace polaris::internal
