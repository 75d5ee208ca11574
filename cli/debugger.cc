#include "cli/debugger.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/bytes.h"
#include "base/status.h"
#include "base/text.h"

namespace polaris::cli {
namespace {

constexpr int kAttachPollMicroseconds = 10'000;

bool IsTraced(pid_t process) {
  std::ifstream status(absl::StrCat("/proc/", process, "/status"));
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("TracerPid:")) return line != "TracerPid:\t0";
  }
  // It has gone, so there is nothing to wait for.
  return true;
}

// A process in the background may do this only while it ignores SIGTTOU.
void GiveTerminalTo(pid_t group) {
  const auto before = std::signal(SIGTTOU, SIG_IGN);
  tcsetpgrp(STDIN_FILENO, group);
  std::signal(SIGTTOU, before);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Debugger>> Debugger::Create(
    const std::filesystem::path& folder, const std::string& kernel) {
  ASSIGN_OR_RETURN(Child trial, Child::Fork([] {
                     close(STDOUT_FILENO);
                     close(STDERR_FILENO);
                     return Child::Exec({"gdb", "--version"});
                   }));
  if (trial.Wait() == 127) return Invalid("--gdb needs gdb on the PATH");

  std::unique_ptr<Debugger> debugger(new Debugger(folder / "debugger", kernel));
  sockaddr_un address{AF_UNIX, {}};
  debugger->socket_path_.copy(address.sun_path, sizeof address.sun_path - 1);
  debugger->listener_ = Descriptor(
      socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (bind(debugger->descriptor(), reinterpret_cast<sockaddr*>(&address),
           sizeof address) != 0 ||
      listen(debugger->descriptor(), SOMAXCONN) != 0) {
    return CouldNot("listen for workers");
  }
  return debugger;
}

void Debugger::Attend() {
  if (gdb_ && gdb_->Wait(/*block=*/false)) TakeTerminalBack();
  // The worker goes on when this is closed.
  const Descriptor worker(
      accept4(descriptor(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!worker || gdb_) return;
  std::string names(64 * kKiB, '\0');
  names.resize(
      std::max<ssize_t>(recv(worker.get(), names.data(), names.size(), 0), 0));
  ucred credentials{};
  socklen_t size = sizeof credentials;
  getsockopt(worker.get(), SOL_SOCKET, SO_PEERCRED, &credentials, &size);
  for (const absl::string_view line :
       absl::StrSplit(names, '\n', absl::SkipEmpty())) {
    const std::pair<std::string, std::string> kernel_and_unit =
        absl::StrSplit(line, ' ');
    if (kernel_ == kernel_and_unit.first || kernel_ == kernel_and_unit.second) {
      return Attach(credentials.pid, kernel_and_unit.first);
    }
  }
}

void Debugger::Attach(pid_t worker, const std::string& function) {
  // Ctrl-C is then for gdb alone, and does not end the program.
  gave_terminal_ = tcgetpgrp(STDIN_FILENO) == getpgrp();
  const auto start = [&] {
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    if (gave_terminal_) {
      setpgid(0, 0);
      GiveTerminalTo(getpid());
    }
    return Child::Exec({"gdb", "--quiet", "-iex", "set print thread-events off",
                        "-iex", "set print symbol-loading off", "-iex",
                        "set breakpoint pending on",
                        absl::StrCat("--pid=", worker), "-ex",
                        "break -qualified " + function, "-ex", "continue"});
  };
  absl::StatusOr<Child> gdb = Child::Fork(start);
  if (!gdb.ok()) return;
  gdb_.emplace(*std::move(gdb));
  while (!IsTraced(worker) && !gdb_->Wait(/*block=*/false)) {
    usleep(kAttachPollMicroseconds);
  }
}

void Debugger::TakeTerminalBack() {
  if (std::exchange(gave_terminal_, false)) GiveTerminalTo(getpgrp());
}

absl::Status Debugger::Finish() {
  if (!gdb_) {
    return Invalid("--gdb: the program ran no kernel or compute unit named ",
                   Quoted(kernel_));
  }
  gdb_->Wait();
  TakeTerminalBack();
  return absl::OkStatus();
}

}  // namespace polaris::cli
