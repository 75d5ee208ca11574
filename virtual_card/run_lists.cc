// The preloaded library's wrappers of xrt::runlist. XRT has written that class
// for another driver, and tells xocl too little to run a list.
#include <dlfcn.h>

#include <algorithm>
#include <cstdint>
#include <ctime>

#include "virtual_card/driver_api.h"

#define ADD_RUN "_ZN3xrt7runlist3addERKNS_3runE"
#define ADD_MOVED_RUN "_ZN3xrt7runlist3addEONS_3runE"
#define EXECUTE_RUNS "_ZN3xrt7runlist7executeEv"
#define POLL_RUNS "_ZNK3xrt7runlist4pollEv"
#define WAIT_FOR_RUNS \
  "_ZNK3xrt7runlist4waitERKNSt6chrono8durationIlSt5ratioILl1ELl1000EEEE"

namespace polaris::virtual_card {

// The values of std::cv_status.
enum class WaitResult { kEnded, kTimedOut };

void AddRun(void* list, const void* run) asm(ADD_RUN);
void AddMovedRun(void* list, const void* run) asm(ADD_MOVED_RUN);
void ExecuteRuns(void* list) asm(EXECUTE_RUNS);
// A limit of 0 means none.
WaitResult WaitForRuns(const void* list,
                       const int64_t& milliseconds) asm(WAIT_FOR_RUNS);
// Only XRT defines this. Returns 0 while the list runs, and throws if it
// failed.
int PollRuns(const void* list);

namespace {

constexpr int64_t kShortestPauseMicroseconds = 20;
constexpr int64_t kLongestPauseMicroseconds = 1000;

int64_t NowInMicroseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

void AddThroughDriver(AddRunFunction* add, void* list, const void* run) {
  if (const DriverApi* driver = LoadedDriver()) {
    driver->add_run(add, list, run);
  } else {
    add(list, run);
  }
}

}  // namespace

void AddRun(void* list, const void* run) {
  AddThroughDriver(POLARIS_IN_XRT(AddRun, ADD_RUN), list, run);
}

void AddMovedRun(void* list, const void* run) {
  AddThroughDriver(POLARIS_IN_XRT(AddMovedRun, ADD_MOVED_RUN), list, run);
}

void ExecuteRuns(void* list) {
  auto* const execute = POLARIS_IN_XRT(ExecuteRuns, EXECUTE_RUNS);
  if (const DriverApi* driver = LoadedDriver()) {
    driver->execute_runs(execute, list);
  } else {
    execute(list);
  }
}

// XRT's own wait returns when any command of the card ends, and then takes a
// list that still runs for one that has failed.
WaitResult WaitForRuns(const void* list, const int64_t& milliseconds) {
  auto* const poll_runs = POLARIS_IN_XRT(PollRuns, POLL_RUNS);
  // XRT 2.17 has no poll(), and itself refuses to run a list.
  if (LoadedDriver() == nullptr || poll_runs == nullptr) {
    return POLARIS_IN_XRT(WaitForRuns, WAIT_FOR_RUNS)(list, milliseconds);
  }
  const int64_t start = NowInMicroseconds();
  while (poll_runs(list) == 0) {
    const int64_t waited = NowInMicroseconds() - start;
    if (milliseconds != 0 && waited / 1000 >= milliseconds) {
      return WaitResult::kTimedOut;
    }
    // The pause grows with the wait, to which it adds about an eighth at most.
    const timespec pause = {
        0, 1000 * std::clamp(waited / 8, kShortestPauseMicroseconds,
                             kLongestPauseMicroseconds)};
    nanosleep(&pause, nullptr);
  }
  return WaitResult::kEnded;
}

}  // namespace polaris::virtual_card
