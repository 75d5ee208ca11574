// Matchers, waiting and random values, for all tests.
#ifndef TESTS_SUPPORT_TESTING_H_
#define TESTS_SUPPORT_TESTING_H_

#include <gmock/gmock.h>

#include <chrono>
#include <cstdint>
#include <cstring>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "base/random.h"

namespace polaris {

// Long loops are divided by this, since a sanitizer makes each round slow.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
inline constexpr int kSlowdown = 5;
#else
inline constexpr int kSlowdown = 1;
#endif

inline const absl::Status& StatusIn(const absl::Status& status) {
  return status;
}
template <typename T>
const absl::Status& StatusIn(const absl::StatusOr<T>& result) {
  return result.status();
}

// A Status or StatusOr with this code, whose message has this text.
MATCHER_P2(Fails, code, text, "") {
  const absl::Status& status = StatusIn(arg);
  *result_listener << status;
  return status.code() == code &&
         status.message().find(text) != absl::string_view::npos;
}
inline auto IsInvalid(const std::string& text) {
  return Fails(absl::StatusCode::kInvalidArgument, text);
}
inline auto IsExhausted(const std::string& text) {
  return Fails(absl::StatusCode::kResourceExhausted, text);
}
inline auto IsAborted(const std::string& text) {
  return Fails(absl::StatusCode::kAborted, text);
}
inline auto IsOk() { return Fails(absl::StatusCode::kOk, ""); }

// Waits for another thread or process. The limit only ends a failing test.
template <typename Condition>
bool Eventually(Condition condition) {
  using Clock = std::chrono::steady_clock;
  for (const auto limit = Clock::now() + std::chrono::seconds(30);
       Clock::now() < limit;) {
    if (condition()) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return false;
}

}  // namespace polaris

#endif  // TESTS_SUPPORT_TESTING_H_
