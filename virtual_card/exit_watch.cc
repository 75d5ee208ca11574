#include "virtual_card/exit_watch.h"

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <list>

#include "base/mutex.h"
#include "virtual_card/report.h"

namespace polaris::virtual_card {
namespace {

constexpr std::chrono::seconds kWaitAtExit(2);

struct Launches {
  const pid_t process = getpid();
  int exit_status = 0;
  Mutex mutex;
  CondVar ended;
  std::list<std::string> kernels ABSL_GUARDED_BY(mutex);
};

// Null until the first launch, and never destroyed.
std::atomic<Launches*> noted_launches = nullptr;

Launches& StartWatching() {
  noted_launches = new Launches;
  on_exit(
      [](int status, void*) { noted_launches.load()->exit_status = status; },
      nullptr);
  return *noted_launches;
}

// This comes after the program's static destructors, which may wait for their
// launches, and before the last action of libpolaris.
__attribute__((destructor)) void LeaveLaunchesBehind() {
  Launches* launches = noted_launches;
  if (launches == nullptr || launches->process != getpid()) return;
  MutexLock lock(launches->mutex);
  const Instant deadline = SteadyNow() + kWaitAtExit;
  while (!launches->kernels.empty() &&
         launches->ended.WaitUntil(launches->mutex, deadline)) {
  }
  if (launches->kernels.empty()) return;
  std::fflush(nullptr);
  Report(Severity::kNotice,
         "the program ended while " + launches->kernels.front() + " still ran");
  _exit(launches->exit_status);
}

}  // namespace

std::shared_ptr<const void> TrackLaunch(const std::string& kernel) {
  static Launches& launches = StartWatching();
  MutexLock lock(launches.mutex);
  const auto place = launches.kernels.insert(launches.kernels.end(), kernel);
  return {nullptr, [place](const void*) {
            MutexLock lock(launches.mutex);
            launches.kernels.erase(place);
            launches.ended.SignalAll();
          }};
}

}  // namespace polaris::virtual_card
