#include "server/device/emulated/kernel_process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"
#include "base/bytes.h"
#include "base/clock.h"
#include "base/descriptors.h"
#include "base/status.h"
#include "base/text.h"
#include "base/version.h"
#include "base/yielder.h"
#include "server/device/child_program.h"
#include "server/device/emulated/sealed_file.h"
#include "server/device/emulated/worker_failures.h"
#include "xclbin/names.h"

namespace polaris::server::emulated {
namespace {

// A pipe holds no more, so this much takes all that the kernel wrote.
constexpr size_t kPipeCapacity = 64 * kKiB;
// So much of the end of a kernel's last line goes into a failure's message.
constexpr size_t kMaxQuotedOutput = 200;
// The run that finds an overrun gets twice the time of the first, and this.
constexpr std::chrono::seconds kTimeToFindOverrun(10);
// A kernel can touch some tens of MiB in this time.
constexpr std::chrono::milliseconds kMemoryInterval(5);
// Looking at a worker's memory would add a twentieth to a brief launch. So the
// end of one is checked only once such launches add up to this.
constexpr std::chrono::microseconds kMostUncheckedTime(500);

// Only what finds programs, libraries and the user's cache. The rest may be
// secret.
std::vector<std::string> WorkerEnvironment(bool trusted) {
  std::vector<const char*> names = {"PATH", "LD_LIBRARY_PATH"};
  if (trusted) names.insert(names.end(), {"HOME", "XDG_CACHE_HOME"});
  std::vector<std::string> environment;
  for (const char* name : names) {
    if (const char* value = std::getenv(name)) {
      environment.push_back(absl::StrCat(name, "=", value));
    }
  }
  return environment;
}

absl::Status SendDescriptors(int socket, const std::vector<int>& files) {
  // If the worker has died, waiting for its reply tells how.
  if (SendWithDescriptors(socket, {"\0", 1}, files) || errno == EPIPE ||
      errno == ECONNRESET) {
    return absl::OkStatus();
  }
  return CouldNot("reach its worker");
}

// Lets a worker run for a moment. Returns false if the deadline has passed.
bool PauseForReply(int socket, Instant deadline) {
  Yielder& yielder = Yielder::OfThisThread();
  const Instant now = SteadyNow();
  if (now >= deadline) return false;
  if (yielder.Rests(now)) {
    pollfd reply{socket, POLLIN, 0};
    const timespec limit = absl::ToTimespec(absl::FromChrono(deadline - now));
    ppoll(&reply, 1, &limit, nullptr);
  } else {
    yielder.Yield(now);
  }
  return true;
}

// Returns text such as "; it last printed ...", or nothing.
std::string QuoteLastLine(const std::string& line) {
  if (line.empty()) return "";
  const size_t cut = line.size() - std::min(line.size(), kMaxQuotedOutput);
  return absl::StrCat("; it last printed \"", cut > 0 ? "..." : "",
                      xclbin::Ascii(line.substr(cut)), "\"");
}

}  // namespace

absl::StatusOr<std::unique_ptr<KernelProcess>> KernelProcess::Spawn(
    const wire::Setup& setup, std::span<const int> code,
    const Supervision& supervision) {
  std::unique_ptr<KernelProcess> worker(new KernelProcess);
  RETURN_IF_ERROR(worker->Execute(setup, code));
  RETURN_IF_ERROR(worker->ReceiveStatm(supervision));
  const Answer loaded = worker->Await(worker->ports_[0], supervision);
  if (!loaded.is(wire::Reply::Kind::kDone)) {
    return worker->Fail(0, loaded, absl::OkStatus(), supervision.output);
  }
  worker->confinement_gaps_ = xclbin::Ascii(loaded.text);
  return worker;
}

KernelProcess::~KernelProcess() {
  MutexLock lock(mutex_);
  End();
}

absl::Status KernelProcess::Execute(const wire::Setup& setup,
                                    std::span<const int> code) {
  const absl::StatusOr<std::string> program =
      FindChildProgram("device/emulated/polaris-worker");
  if (!program.ok()) {
    return Prefixed(program.status(), "cannot run, because the daemon's ");
  }
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0)
    return CouldNot("make a pipe for its worker");
  pipe_ = Descriptor(ends[0]);
  fcntl(pipe_.get(), F_SETFL, O_NONBLOCK);
  const Descriptor its_pipe(ends[1]);
  ASSIGN_OR_RETURN(const Descriptor setup_file, SealedFile(setup.Encode()));

  static_assert(wire::kSetupFile == 3 && wire::SocketOf(0) == 4 &&
                wire::CodeOf(0) == 5);
  std::vector<int> files = {its_pipe.get(), its_pipe.get(), setup_file.get()};
  std::vector<Descriptor> its_sockets;
  std::string names;
  for (size_t unit = 0; unit < setup.units.size(); ++unit) {
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
      return CouldNot("make a socket for its worker");
    }
    Port& port = ports_.emplace_back();
    port.name = setup.units[unit].name;
    port.has_streams = setup.units.size() > 1 || !setup.units[0].ports.empty();
    port.socket = Descriptor(ends[0]);
    files.push_back(its_sockets.emplace_back(ends[1]).get());
    files.push_back(code[unit]);
    absl::StrAppend(&names, unit == 0 ? "" : ",", port.name);
  }
  MutexLock lock(mutex_);
  ASSIGN_OR_RETURN(
      pid_,
      StartChildProgram({*program, kVersion, absl::StrCat(getpid()), names},
                        WorkerEnvironment(setup.trusted), files));
  return absl::OkStatus();
}

absl::Status KernelProcess::ReceiveStatm(const Supervision& supervision) {
  RETURN_IF_ERROR(Watch(ports_[0], supervision));
  char byte = 0;
  ReceivedMessage message =
      ReceiveWithDescriptors<1>(ports_[0].socket.get(), &byte, 1);
  // If the worker has died, waiting for its reply tells how.
  if (message.size != 1) return absl::OkStatus();
  if (message.files.empty()) {
    return CouldNot("watch its worker's memory", EMFILE);
  }
  statm_ = std::move(message.files.front());
  return absl::OkStatus();
}

void KernelProcess::Begin(size_t unit, const xclbin::Kernel& kernel,
                          const Launch& launch) {
  Port& port = ports_[unit];
  port.began = SteadyNow();
  port.answer.reset();
  port.overrun.reset();
  const absl::StatusOr<std::vector<int>> files =
      port.staging.Set(kernel, launch);
  const absl::Status sent =
      files.ok() ? SendDescriptors(port.socket.get(), *files) : files.status();
  if (!sent.ok()) port.answer = Answer{sent};
}

bool KernelProcess::SucceedsBy(Instant deadline, size_t unit,
                               const Supervision& supervision) {
  Port& port = ports_[unit];
  while (!port.answer) {
    if (!PauseForReply(port.socket.get(), deadline)) return false;
    if (std::optional<Answer> answer = Receive(port, supervision))
      TakeAnswer(port, *std::move(answer));
  }
  return port.answer->is(wire::Reply::Kind::kDone) && !port.overrun;
}

void KernelProcess::TakeAnswer(Port& port, Answer answer) {
  port.answer = std::move(answer);
  port.overrun = port.staging.Collect();
}

absl::Status KernelProcess::Finish(size_t unit, const xclbin::Kernel& kernel,
                                   const Launch& launch,
                                   const Supervision& supervision) {
  Port& port = ports_[unit];
  if (!port.answer) TakeAnswer(port, Await(port, supervision));
  const Answer& answer = *port.answer;
  const std::optional<StagingArea::Overrun>& overrun = port.overrun;
  const bool done = answer.is(wire::Reply::Kind::kDone);
  if (done) {
    MutexLock lock(mutex_);
    ReadOutput(supervision.output);
    supervision.output->Finish();
    has_state_ = answer.reply->has_state != 0;
    if (!overrun) return absl::OkStatus();
  }
  absl::Status wrote;
  if (overrun) {
    // If an overrun ended on a guard page, the broken canary shows where it
    // began, and the crash shows the place in the source.
    const std::string place =
        done ? FindOverrun(port, kernel, launch, overrun->region,
                           SteadyNow() - port.began, supervision)
        : answer.reply && answer.reply->unit == unit
            ? DescribePlace(*answer.reply, answer.text)
            : "";
    wrote = absl::InternalError(overrun->description + place);
  }
  return Fail(unit, answer, wrote, supervision.output);
}

std::string KernelProcess::FindOverrun(Port& port, const xclbin::Kernel& kernel,
                                       const Launch& launch, size_t region,
                                       Span time,
                                       const Supervision& supervision) {
  constexpr char kAdvice[] = "; pack it with --sanitize to see the line";
  // Its input is gone, or it would write its buffers again.
  if (port.has_streams || launch.arguments.size() > kernel.parameters.size()) {
    return kAdvice;
  }
  const auto files = port.staging.Set(kernel, launch, region);
  if (!files.ok() || !SendDescriptors(port.socket.get(), *files).ok()) {
    return kAdvice;
  }
  const Answer again =
      Await(port, {nullptr, supervision.stop, supervision.check_memory,
                   SteadyNow() + 2 * time + kTimeToFindOverrun});
  MutexLock lock(mutex_);
  ReadOutput(nullptr);
  if (!again.is(wire::Reply::Kind::kOutside) || again.reply->region != region) {
    return kAdvice;
  }
  return DescribePlace(*again.reply, again.text);
}

KernelProcess::Answer KernelProcess::Await(Port& port,
                                           const Supervision& supervision) {
  while (true) {
    if (absl::Status watched = Watch(port, supervision); !watched.ok())
      return {std::move(watched)};
    if (std::optional<Answer> answer = Receive(port, supervision))
      return *std::move(answer);
  }
}

std::optional<KernelProcess::Answer> KernelProcess::Receive(
    Port& port, const Supervision& supervision) {
  char message[sizeof(wire::Reply) + wire::Reply::kLongestText];
  const ssize_t size =
      recv(port.socket.get(), message, sizeof message, MSG_DONTWAIT);
  if (size < 0 && errno == EAGAIN) return std::nullopt;
  Answer answer;
  port.unchecked_time += SteadyNow() - port.began;
  if (port.unchecked_time >= kMostUncheckedTime) {
    port.unchecked_time = {};
    answer.watched = supervision.check_memory(PrivateMemory());
  }
  if (!answer.watched.ok() || size < static_cast<ssize_t>(sizeof(wire::Reply)))
    return answer;
  std::memcpy(&answer.reply.emplace(), message, sizeof(wire::Reply));
  answer.text.assign(message + sizeof(wire::Reply), message + size);
  if (!answer.is(wire::Reply::Kind::kNotice)) return answer;
  if (supervision.output != nullptr) supervision.output->AddWait(answer.text);
  return std::nullopt;
}

absl::Status KernelProcess::Watch(const Port& port,
                                  const Supervision& supervision) {
  std::array<pollfd, 3> watched = {{{port.socket.get(), POLLIN, 0},
                                    {supervision.stop, POLLIN, 0},
                                    {pipe_.get(), POLLIN, 0}}};
  auto& [replied, stopped, printed] = watched;
  auto due = SteadyNow() + kMemoryInterval;
  while (true) {
    const bool any =
        poll(watched.data(), watched.size(), kMemoryInterval.count()) > 0;
    // This comes first, or a flood of notices could keep the launch alive.
    if (any && stopped.revents != 0) return absl::CancelledError();
    if (any && replied.revents != 0) return absl::OkStatus();
    if (any && printed.revents != 0) {
      MutexLock lock(mutex_);
      const bool closed = (printed.revents & POLLHUP) != 0;
      if (!ReadOutput(supervision.output) && closed) printed.fd = -1;
    }
    if (const auto now = SteadyNow(); now >= due) {
      if (now >= supervision.deadline) return absl::CancelledError();
      due = now + kMemoryInterval;
      RETURN_IF_ERROR(supervision.check_memory(PrivateMemory()));
    }
  }
}

uint64_t KernelProcess::PrivateMemory() const {
  char text[128];
  const ssize_t size = pread(statm_.get(), text, sizeof text, 0);
  // In pages: all, resident, and those of the resident that are of files.
  const std::vector<absl::string_view> fields =
      absl::StrSplit(absl::string_view(text, std::max<ssize_t>(size, 0)), ' ');
  uint64_t resident = 0;
  uint64_t shared = 0;
  if (fields.size() < 3 || !absl::SimpleAtoi(fields[1], &resident) ||
      !absl::SimpleAtoi(fields[2], &shared)) {
    return 0;
  }
  return (resident - shared) * kPageSize;
}

absl::Status KernelProcess::Fail(size_t unit, const Answer& answer,
                                 const absl::Status& overrun,
                                 KernelOutput* output) {
  MutexLock lock(mutex_);
  const bool was_running = pid_ != 0;
  const std::optional<int> exit = End();
  ReadOutput(output);
  const std::string last_line = output->Finish();
  const size_t culprit = answer.reply ? answer.reply->unit : unit;
  const bool by_other = culprit != unit && culprit < ports_.size();

  absl::Status failure = overrun.ok() ? answer.watched : overrun;
  if (failure.ok()) {
    const StagingArea unused;
    std::string why =
        answer.reply ? ExplainReply(*answer.reply, answer.text,
                                    by_other ? unused : ports_[unit].staging)
                     : ExplainExit(exit);
    // That is where assert() and an uncaught exception give their reasons.
    if (!answer.reply || answer.reply->signal == SIGABRT) {
      why += QuoteLastLine(last_line);
    }
    failure = absl::InternalError(why);
  }
  const std::string blame = absl::StrCat(
      "was ended with ", ports_[by_other ? culprit : unit].name,
      ", to which streams join it, and which ",
      absl::IsCancelled(failure) ? "was stopped" : failure.message());
  if (was_running) cause_ = blame;
  if (!overrun.ok() || !answer.watched.ok()) return failure;
  if (by_other) return absl::InternalError(blame);
  return answer.reply || was_running ? failure : absl::InternalError(cause_);
}

bool KernelProcess::has_ended() const {
  MutexLock lock(mutex_);
  return pid_ == 0;
}

bool KernelProcess::ReadOutput(KernelOutput* output) {
  char bytes[kPipeCapacity];
  const ssize_t count = read(pipe_.get(), bytes, sizeof bytes);
  if (count > 0 && output != nullptr) {
    output->Add({bytes, static_cast<size_t>(count)});
  }
  return count > 0;
}

std::optional<int> KernelProcess::End() {
  if (pid_ == 0) return std::nullopt;
  const pid_t pid = std::exchange(pid_, 0);
  // One that is exiting already keeps its own status.
  kill(-pid, SIGKILL);
  int status = 0;
  if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) != pid) return std::nullopt;
  return status;
}

}  // namespace polaris::server::emulated
