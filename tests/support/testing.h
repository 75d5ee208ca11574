// Matchers, waiting and random values, for all tests.
#ifndef TESTS_SUPPORT_TESTING_H_
#define TESTS_SUPPORT_TESTING_H_

#include <gmock/gmock.h>

#include <bit>
#include <chrono>
#include <cstdint>
#include <cstring>
#include <random>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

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

// Seeded, so that a failure repeats.
class Random {
 public:
  explicit Random(uint64_t seed = 1) : engine_(seed) {}

  // Both ends are included.
  uint64_t Between(uint64_t low, uint64_t high) {
    return low + engine_() % (high - low + 1);
  }
  bool OneIn(uint64_t n) { return Between(1, n) == 1; }
  // From 0 to `high`, with small values as likely as large ones.
  uint64_t Skewed(uint64_t high) {
    return Between(
        0, high >> Between(0, std::min<uint64_t>(std::bit_width(high), 63)));
  }
  float Real() { return static_cast<float>(Between(0, 4000)) / 1000 - 2; }

  std::string Bytes(size_t size) {
    std::string bytes(size + 8, '\0');
    for (size_t i = 0; i < size; i += 8) {
      const uint64_t word = engine_();
      std::memcpy(&bytes[i], &word, 8);
    }
    bytes.resize(size);
    return bytes;
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace polaris

#endif  // TESTS_SUPPORT_TESTING_H_
