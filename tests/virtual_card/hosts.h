// Tests that are Vitis hosts. virtual_card_test.cc runs them under `polarisctl
// run --xrt`, in a folder that has their xclbins. Those named Faulty pass, and
// yet must fail the run.
#ifndef TESTS_VIRTUAL_CARD_HOSTS_H_
#define TESTS_VIRTUAL_CARD_HOSTS_H_

#include <sys/types.h>

#include <csignal>
#include <cstddef>
#include <cstdlib>
#include <string>
#include <vector>

// XRT 2.19 and later have both headers, and Debian's 2.13 only the second.
#if __has_include( \
    <xrt/xrt_hw_context.h>) && __has_include(<xrt/experimental/xrt_kernel.h>)
#define POLARIS_XRT_HAS_RUN_LISTS 1
#else
#define POLARIS_XRT_HAS_RUN_LISTS 0
#endif

namespace polaris {

// Not a whole number of pages.
inline constexpr int kCount = 3000;
inline constexpr size_t kBytes = kCount * sizeof(int);

// For `meet`. Emulated units share a buffer as they run only if it is on pages
// of its own.
inline std::vector<int> NewFlags() { return std::vector<int>(1 << 15); }

// `first`, and then each `step` more.
inline std::vector<int> Ramp(int first, int step = 1, int count = kCount) {
  std::vector<int> values(count);
  for (int i = 0; i < count; ++i) values[i] = first + i * step;
  return values;
}

inline std::vector<int> ValuesAt(const void* data, int count = kCount) {
  return {static_cast<const int*>(data), static_cast<const int*>(data) + count};
}

// The daemon that the outer test started for this.
inline void SignalDaemon(int signal) {
  kill(std::stoi(std::getenv("DAEMON_PID")), signal);
}
inline void KillDaemon() { SignalDaemon(SIGKILL); }

}  // namespace polaris

#endif  // TESTS_VIRTUAL_CARD_HOSTS_H_
