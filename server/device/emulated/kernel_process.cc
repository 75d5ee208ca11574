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
#include "base/bytes.h"
#include "base/clock.h"
#include "base/descriptors.h"
#include "base/status.h"
#include "base/text.h"
#include "base/version.h"
#include "server/device/child_program.h"
#include "xclbin/names.h"
#include "xclbin/packed.h"

namespace polaris::server::emulated {
namespace {

// An address below this is a null pointer with an index.
constexpr uint64_t kNullPages = 16 * kMiB;
// A pipe holds no more, so this much takes all that the kernel wrote.
constexpr size_t kPipeCapacity = 64 * kKiB;
// So much of the end of a kernel's last line goes into a failure's message.
constexpr size_t kMaxQuotedOutput = 200;
// A kernel can touch some tens of MiB in this time.
constexpr std::chrono::milliseconds kMemoryInterval(5);

// Only what finds programs and libraries. The rest may be secret.
std::vector<std::string> WorkerEnvironment() {
  std::vector<std::string> environment;
  for (const char* name : {"PATH", "LD_LIBRARY_PATH"}) {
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

std::string ExplainSignal(int signal) {
  if (signal == SIGABRT) return "aborted";
  if (signal == SIGFPE)
    return "crashed in a division, by zero or with overflow";
  if (signal == SIGKILL) {
    return "was killed, as happens when the machine runs out of memory";
  }
  return absl::StrCat("crashed with signal ", signal, " (", strsignal(signal),
                      ")");
}

std::string ExplainExit(std::optional<int> status) {
  if (!status) return "ended its worker";
  if (WIFSIGNALED(*status)) return ExplainSignal(WTERMSIG(*status));
  return absl::StrCat("exited with status ", WEXITSTATUS(*status),
                      " and did not return");
}

}  // namespace

absl::StatusOr<std::unique_ptr<KernelProcess>> KernelProcess::Spawn(
    const Options& options, const Supervision& supervision) {
  std::unique_ptr<KernelProcess> worker(new KernelProcess);
  RETURN_IF_ERROR(worker->Execute(options));
  RETURN_IF_ERROR(worker->ReceiveStatm(supervision));
  RETURN_IF_ERROR(worker->Await(supervision));
  return worker;
}

absl::Status KernelProcess::Execute(const Options& options) {
  const absl::StatusOr<std::string> program =
      FindChildProgram("device/emulated/polaris-worker");
  if (!program.ok()) {
    return Prefixed(program.status(), "cannot run, because the daemon's ");
  }
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
    return CouldNot("make a socket for its worker");
  }
  socket_ = Descriptor(ends[0]);
  const Descriptor its_socket(ends[1]);
  if (pipe2(ends, O_CLOEXEC) != 0)
    return CouldNot("make a pipe for its worker");
  pipe_ = Descriptor(ends[0]);
  fcntl(pipe_.get(), F_SETFL, O_NONBLOCK);
  const Descriptor its_pipe(ends[1]);

  static_assert(wire::kSocket == 3 && wire::kCode == 4);
  const int files[] = {its_pipe.get(), its_pipe.get(), its_socket.get(),
                       options.code};
  std::vector<std::string> words = {
      *program,
      kVersion,
      absl::StrCat(getpid()),
      options.unit,
      options.opencl ? wire::kOpenCl : wire::kNative,
      absl::StrCat(options.opencl ? "" : xclbin::kEntryPrefix, options.kernel),
      options.pocl_folder};
  ASSIGN_OR_RETURN(
      pid_, StartChildProgram(std::move(words), WorkerEnvironment(), files));
  return absl::OkStatus();
}

absl::Status KernelProcess::ReceiveStatm(const Supervision& supervision) {
  RETURN_IF_ERROR(Watch(supervision));
  char byte = 0;
  ReceivedMessage message = ReceiveWithDescriptors<1>(socket_.get(), &byte, 1);
  // If the worker has died, waiting for its reply tells how.
  if (message.size != 1) return absl::OkStatus();
  if (message.files.empty()) {
    return CouldNot("watch its worker's memory", EMFILE);
  }
  statm_ = std::move(message.files.front());
  return absl::OkStatus();
}

absl::Status KernelProcess::Run(const xclbin::Kernel& kernel,
                                const Launch& launch,
                                const Supervision& supervision) {
  ASSIGN_OR_RETURN(const std::vector<int> files, staging_.Set(kernel, launch));
  RETURN_IF_ERROR(SendDescriptors(socket_.get(), files));
  absl::Status status = Await(supervision);
  // If an overrun ended on a guard page, the broken canary shows where it
  // began, so that failure is the better one to report.
  absl::Status collected = staging_.Collect();
  return collected.ok() ? status : collected;
}

absl::Status KernelProcess::Watch(const Supervision& supervision) {
  std::array<pollfd, 3> watched = {{{socket_.get(), POLLIN, 0},
                                    {supervision.stop, POLLIN, 0},
                                    {pipe_.get(), POLLIN, 0}}};
  auto& [replied, stopped, printed] = watched;
  auto due = SteadyNow() + kMemoryInterval;
  while (true) {
    const bool any =
        poll(watched.data(), watched.size(), kMemoryInterval.count()) > 0;
    if (any && replied.revents != 0)
      return supervision.check_memory(PrivateMemory());
    if (any && stopped.revents != 0) return absl::CancelledError();
    // With no bytes, the event means that the kernel has closed its output.
    if (any && printed.revents != 0 && !ReadOutput(supervision.output)) {
      printed.fd = -1;
    }
    if (const auto now = SteadyNow(); now >= due) {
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

absl::Status KernelProcess::Await(const Supervision& supervision) {
  const absl::Status watched = Watch(supervision);
  wire::Reply reply;
  const bool answered =
      watched.ok() &&
      recv(socket_.get(), &reply, sizeof reply, MSG_DONTWAIT) == sizeof reply;
  const bool done = answered && reply.kind == wire::Reply::Kind::kDone;
  const std::optional<int> exit = done ? std::nullopt : End();
  ReadOutput(supervision.output);
  const std::string last_line = supervision.output.Finish();
  RETURN_IF_ERROR(watched);
  if (done) {
    has_state_ = reply.has_state != 0;
    return absl::OkStatus();
  }

  std::string why = answered ? Explain(reply) : ExplainExit(exit);
  // That is where assert() and an uncaught exception give their reasons.
  if (!last_line.empty() && (!answered || reply.signal == SIGABRT)) {
    const size_t cut =
        last_line.size() - std::min(last_line.size(), kMaxQuotedOutput);
    absl::StrAppend(&why, "; it last printed \"", cut > 0 ? "..." : "",
                    xclbin::Ascii(last_line.substr(cut)), "\"");
  }
  return absl::InternalError(why);
}

bool KernelProcess::ReadOutput(KernelOutput& output) {
  char bytes[kPipeCapacity];
  const ssize_t count = read(pipe_.get(), bytes, sizeof bytes);
  if (count > 0) output.Add({bytes, static_cast<size_t>(count)});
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

std::string KernelProcess::Explain(const wire::Reply& reply) const {
  using enum wire::Reply::Kind;
  switch (reply.kind) {
    case kFailed:
      return absl::StrCat(
          "cannot run: ",
          xclbin::Ascii({reply.text.data(),
                         strnlen(reply.text.data(), reply.text.size())}));
    case kOutside:
      return absl::StrCat(
          reply.place < 0 ? "ran before the start" : "ran past the end",
          ": it touched ", staging_.DescribeByte(reply.region, reply.place));
    case kStackOverflow:
      return absl::StrCat("overflowed its stack of ",
                          FormatByteSize(wire::kStackSize));
    case kBadAccess:
      return "crashed on a wild pointer, or one that is not aligned for its "
             "type";
    default:
      break;
  }
  if (reply.signal != SIGSEGV && reply.signal != SIGBUS) {
    return ExplainSignal(reply.signal);
  }
  const uint64_t address = reply.place;
  if (address < kNullPages) {
    return absl::StrCat("crashed on a null pointer",
                        staging_.DescribeNullArguments());
  }
  return absl::StrCat("crashed at address 0x", absl::Hex(address),
                      ", which is in none of its buffers");
}

}  // namespace polaris::server::emulated
