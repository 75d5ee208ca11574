#include "server/device/xrt/card_process.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <span>
#include <thread>
#include <utility>

#include "absl/time/time.h"
#include "base/log.h"
#include "base/status.h"
#include "base/version.h"
#include "server/device/child_program.h"

namespace polaris::server::xrt_backend {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr size_t kLongestLine = 1000;
// Programming a card takes several seconds.
constexpr int kCallsPerProgramming = 4;
// A process that has closed its sockets is about to end.
constexpr Span kTimeToEnd = seconds(1);
// Until a killed process has ended, the driver keeps the card for it.
constexpr Span kTimeToRelease = seconds(10);

std::vector<std::string> OwnEnvironment() {
  std::vector<std::string> environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    environment.emplace_back(*entry);
  }
  return environment;
}

std::string ExplainEnd(std::optional<int> wait_status) {
  if (!wait_status) return "lost its process";
  if (!WIFSIGNALED(*wait_status)) {
    return absl::StrCat("lost its process, which exited with status ",
                        WEXITSTATUS(*wait_status));
  }
  const int signal = WTERMSIG(*wait_status);
  if (signal == SIGBUS) {
    return "was reset: by an operator, or by its driver after a firewall trip "
           "or overheating, which dmesg would show";
  }
  return absl::StrCat("lost its process to signal ", signal, " (",
                      strsignal(signal), ")");
}

}  // namespace

absl::StatusOr<std::unique_ptr<CardProcess>> CardProcess::Start(
    const std::string& bdf, const Options& options) {
  std::string program = options.program;
  if (program.empty()) {
    ASSIGN_OR_RETURN(program, FindChildProgram("device/xrt/polaris-card"));
  }
  std::unique_ptr<CardProcess> process(
      new CardProcess(bdf, options.call_limit));
  MutexLock lock(process->mutex_);
  std::vector<Descriptor> far_ends;
  std::vector<int> files;
  const auto connect = [&](Descriptor& near_end, int type) {
    int ends[2];
    if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends) != 0) {
      return CouldNot("make a socket for polaris-card");
    }
    near_end = Descriptor(ends[0]);
    files.push_back(far_ends.emplace_back(ends[1]).get());
    return absl::OkStatus();
  };
  // Both stdout and stderr.
  RETURN_IF_ERROR(connect(process->output_, SOCK_STREAM));
  files.push_back(files.front());
  RETURN_IF_ERROR(connect(process->launches_, SOCK_SEQPACKET));
  for (Descriptor& line : process->lines_) {
    RETURN_IF_ERROR(connect(line, SOCK_SEQPACKET));
    process->idle_lines_.push_back(line.get());
  }
  ASSIGN_OR_RETURN(process->pid_,
                   StartChildProgram({program, kVersion, bdf,
                                      absl::StrCat(prctl(PR_GET_DUMPABLE))},
                                     OwnEnvironment(), files));
  process->output_logger_ = std::thread(&CardProcess::LogOutput, process.get());
  return process;
}

// The log never blocks, whereas the daemon's stderr could.
void CardProcess::LogOutput() const {
  std::string line;
  char bytes[kLongestLine];
  ssize_t size = 0;
  while ((size = TEMP_FAILURE_RETRY(
              read(output_.get(), bytes, sizeof(bytes)))) > 0) {
    for (const char byte : std::span(bytes, size)) {
      if (byte != '\n') line += byte;
      if (line.empty() || (byte != '\n' && line.size() < kLongestLine))
        continue;
      Log(LogLevel::kWarning,
          absl::StrCat("polaris-card ", bdf_, ": ", std::exchange(line, "")));
    }
  }
}

CardProcess::~CardProcess() {
  EndBecause("was closed").IgnoreError();
  Reap(kTimeToRelease);
  shutdown(output_.get(), SHUT_RDWR);
  if (output_logger_.joinable()) output_logger_.join();
  MutexLock lock(mutex_);
  // A process that is stuck in the driver ends only when the card is reset.
  if (pid_ != 0) std::thread(waitpid, pid_, nullptr, 0).detach();
}

absl::StatusOr<wire::Reply> CardProcess::Call(const wire::Request& request,
                                              int file) {
  MutexLock lock(mutex_);
  while (idle_lines_.empty()) line_returned_.Wait(mutex_);
  const int line = idle_lines_.back();
  idle_lines_.pop_back();
  lock.Unlock();
  absl::StatusOr<wire::Reply> reply = Exchange(line, request, file);
  lock.Lock();
  idle_lines_.push_back(line);
  line_returned_.Signal();
  return reply;
}

Span CardProcess::LimitFor(const wire::Request& request) const {
  if (request.kind == wire::Request::Kind::kProgram) {
    return kCallsPerProgramming * call_limit_;
  }
  return call_limit_ * (1 + request.rows.size() / kGiB);
}

absl::StatusOr<wire::Reply> CardProcess::Exchange(int line,
                                                  const wire::Request& request,
                                                  int file) {
  if (!SendWithDescriptors(line, wire::BytesOf(request),
                           std::span(&file, file < 0 ? 0 : 1))) {
    if (errno == EPIPE || errno == ECONNRESET) return OnHangUp();
    return CouldNot("reach polaris-card");
  }
  const Span limit = LimitFor(request);
  pollfd answered{line, POLLIN, 0};
  const auto timeout = std::chrono::duration_cast<milliseconds>(limit).count();
  if (TEMP_FAILURE_RETRY(poll(&answered, 1, static_cast<int>(timeout))) != 1) {
    return EndBecause(
        absl::StrCat("was given up, since XRT did not answer within ",
                     absl::FormatDuration(absl::FromChrono(limit))));
  }
  wire::Reply reply;
  if (recv(line, &reply, sizeof(reply), MSG_DONTWAIT) != sizeof(reply)) {
    return OnHangUp();
  }
  absl::Status status = reply.outcome.status();
  if (status.ok()) return reply;
  if (!absl::IsUnavailable(status)) return status;
  // A reset waits for the process to let go of the card.
  return End(status);
}

absl::Status CardProcess::status() const {
  MutexLock lock(mutex_);
  return status_;
}

absl::Status CardProcess::EndBecause(absl::string_view what_card_did) {
  return End(
      absl::UnavailableError(absl::StrCat("card ", bdf_, " ", what_card_did)));
}

absl::Status CardProcess::End(const absl::Status& loss) {
  MutexLock lock(mutex_);
  status_.Update(loss);
  if (pid_ != 0) kill(pid_, SIGKILL);
  // Those who wait must not depend on the process really ending.
  shutdown(launches_.get(), SHUT_RDWR);
  for (const Descriptor& line : lines_) shutdown(line.get(), SHUT_RDWR);
  return status_;
}

absl::Status CardProcess::OnHangUp() {
  RETURN_IF_ERROR(status());
  return EndBecause(ExplainEnd(Reap(kTimeToEnd)));
}

std::optional<int> CardProcess::Reap(Span limit) {
  for (const Instant deadline = SteadyNow() + limit;;
       std::this_thread::sleep_for(milliseconds(1))) {
    MutexLock lock(mutex_);
    if (pid_ != 0) {
      int wait_status = 0;
      const pid_t reaped = waitpid(pid_, &wait_status, WNOHANG);
      if (reaped == pid_) wait_status_ = wait_status;
      if (reaped != 0) pid_ = 0;
    }
    if (pid_ == 0 || SteadyNow() >= deadline) return wait_status_;
  }
}

}  // namespace polaris::server::xrt_backend
