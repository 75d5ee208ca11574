#include "subprocess/child.h"

#include <alloca.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "base/text.h"

namespace polaris {

absl::StatusOr<Child> Child::Fork(const std::function<int()>& main,
                                  int stop_signal) {
  // If SIGCHLD were ignored, as a parent can arrange, the status would be lost.
  struct sigaction old = {};
  sigaction(SIGCHLD, nullptr, &old);
  if (old.sa_handler == SIG_IGN) std::signal(SIGCHLD, SIG_DFL);
  const pid_t parent = getpid();
  const pid_t pid = fork();
  if (pid < 0) return absl::ErrnoToStatus(errno, "cannot start a process");
  if (pid > 0) return Child(pid, stop_signal);
  prctl(PR_SET_PDEATHSIG, stop_signal);
  _exit(getppid() == parent ? main() : 1);
}

int Child::Exec(const std::vector<std::string>& arguments) {
  // Not on the heap: another thread may have held its lock at the fork.
  auto** const pointers =
      static_cast<char**>(alloca((arguments.size() + 1) * sizeof(char*)));
  for (size_t i = 0; i < arguments.size(); ++i) {
    pointers[i] = const_cast<char*>(arguments[i].c_str());
  }
  pointers[arguments.size()] = nullptr;
  execvp(pointers[0], pointers);
  const int error = errno;
  std::fprintf(stderr, "polarisctl: cannot run %s: %s\n",
               Quoted(arguments[0]).c_str(), std::strerror(error));
  return error == ENOENT ? 127 : 126;
}

Child::~Child() {
  if (pid_ == 0) return;
  Stop(stop_signal_);
}

int Child::Stop(int signal) {
  // In this order, because a late SIGCONT hangs LeakSanitizer's check at exit.
  Signal(SIGCONT);
  Signal(signal);
  return Wait().value_or(-1);
}

void Child::Signal(int signal) const {
  if (pid_ != 0 && !status_) kill(pid_, signal);
}

std::optional<int> Child::Wait(bool block) {
  int raw = 0;
  if (!status_ &&
      TEMP_FAILURE_RETRY(waitpid(pid_, &raw, block ? 0 : WNOHANG)) == pid_) {
    status_ = WIFEXITED(raw) ? WEXITSTATUS(raw) : 128 + WTERMSIG(raw);
  }
  return status_;
}

}  // namespace polaris
