#include "client/compat/report.h"

#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <string_view>

#include "client/boundary/process.h"

namespace polaris::compat {
namespace {

constexpr uint64_t kAlwaysPrinted = 10;
constexpr std::chrono::seconds kQuietTime(10);

// An array, because static destructors run after those of thread-local objects.
thread_local char last_error[1024];

// Whether this function has not failed with this status before. Two kinds may
// share a slot, which only costs a line.
bool IsNewKind(const char* function, PolarisStatus status) {
  static std::array<std::atomic<bool>, 4096> seen;
  const size_t kind = std::hash<std::string_view>()(function) + status;
  return !seen[kind % seen.size()].exchange(true);
}

// Lock-free, since a forked child may get here.
void Print(bool new_kind) {
  using Clock = std::chrono::steady_clock;
  static std::atomic<uint64_t> failures = 0;
  static std::atomic<Clock::time_point> printed_at;
  const uint64_t count = ++failures;
  const Clock::time_point now = Clock::now();
  if (count > kAlwaysPrinted && !new_kind &&
      now - printed_at.load() < kQuietTime)
    return;
  printed_at = now;
  if (count < kAlwaysPrinted) {
    std::fprintf(stderr, "%s\n", last_error);
  } else {
    std::fprintf(stderr, "%s (failure %lu; repeats are shown every %ld s)\n",
                 last_error, count, kQuietTime.count());
  }
}

PolarisStatus Report(const char* function, const char* cause,
                     PolarisStatus status) {
  std::snprintf(last_error, sizeof(last_error), "%s: %s", function, cause);
  if (!internal::LeftBehindByExit()) Print(IsNewKind(function, status));
  return status;
}

PolarisStatus StatusOf(ErrorCode code) {
  if (code == ErrorCode::kInvalidArgument) return POLARIS_ERR_INVALID;
  if (code == ErrorCode::kNotSupported) return POLARIS_ERR_NOT_SUPPORT;
  return POLARIS_ERR_RUNTIME;
}

}  // namespace

PolarisStatus Guard(const char* function, absl::FunctionRef<void()> work) {
  const internal::ApiCallScope scope;
  try {
    work();
    return POLARIS_OK;
  } catch (const Error& error) {
    return Report(function, error.what(), StatusOf(error.code()));
  } catch (const std::exception& error) {
    return Report(function, error.what(), POLARIS_ERR_RUNTIME);
  }
}

}  // namespace polaris::compat

const char* polaris_last_error() { return polaris::compat::last_error; }
