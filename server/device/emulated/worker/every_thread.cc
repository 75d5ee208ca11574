#include "server/device/emulated/worker/every_thread.h"

#include <semaphore.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <filesystem>
#include <string>

#include "absl/time/clock.h"

namespace polaris::server::emulated {
namespace {

// What the handler is to do, and how it went.
struct Errand {
  const std::function<bool()>* call = nullptr;
  bool succeeded = false;
  int error = 0;
  sem_t done{};
};
Errand errand;

void RunErrand(int /*signal*/) {
  const int interrupted_errno = errno;
  errand.succeeded = (*errand.call)();
  errand.error = errno;
  sem_post(&errand.done);
  errno = interrupted_errno;
}

}  // namespace

void MakeThreadsReachable() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGRTMAX);
  sigprocmask(SIG_UNBLOCK, &signals, nullptr);
}

EveryThread::EveryThread(absl::Duration time_to_answer)
    : time_to_answer_(time_to_answer) {
  namespace fs = std::filesystem;
  const fs::path own = fs::read_symlink("/proc/thread-self").filename();
  for (const auto& entry : fs::directory_iterator("/proc/self/task")) {
    const fs::path thread = entry.path().filename();
    if (thread != own) others_.push_back(std::stoi(thread));
  }
  sem_init(&errand.done, /*pshared=*/0, /*value=*/0);
  struct sigaction action {};
  action.sa_handler = RunErrand;
  action.sa_flags = SA_RESTART;
  sigaction(SIGRTMAX, &action, &earlier_action_);
}

EveryThread::~EveryThread() { sigaction(SIGRTMAX, &earlier_action_, nullptr); }

bool EveryThread::Run(const std::function<bool()>& call) const {
  errand.call = &call;
  for (const pid_t thread : others_) {
    const timespec limit = absl::ToTimespec(absl::Now() + time_to_answer_);
    if (syscall(SYS_tgkill, getpid(), thread, SIGRTMAX) != 0 ||
        TEMP_FAILURE_RETRY(sem_timedwait(&errand.done, &limit)) != 0) {
      return false;
    }
    errno = errand.error;
    if (!errand.succeeded) return false;
  }
  return call();
}

}  // namespace polaris::server::emulated
