// Seeded operands for calling a kernel directly, and checks of its results.
#ifndef TESTS_KERNELS_OPERANDS_H_
#define TESTS_KERNELS_OPERANDS_H_

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <random>
#include <type_traits>
#include <vector>

#include "kernels/kernels.h"

namespace polaris::kernels {

inline constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
inline constexpr int kActivations[] = {kIdentity, kSoftsign, kTanh, kSigmoid,
                                       kRelu};

// Elements on the heap, between guard bytes that must outlive it unchanged.
template <typename T>
class Operand {
 public:
  // `before` and `after` are the numbers of guard bytes.
  Operand(size_t size, size_t before, size_t after)
      : bytes_(before + size * sizeof(T) + after, kGuard),
        size_(size),
        before_(before) {}
  Operand(Operand&&) noexcept = default;

  ~Operand() {
    if (bytes_.empty()) return;
    const auto is_guard = [](uint8_t byte) { return byte == kGuard; };
    const auto first = bytes_.begin() + before_;
    EXPECT_TRUE(std::all_of(bytes_.begin(), first, is_guard))
        << "written before the start";
    EXPECT_TRUE(std::all_of(first + size_ * sizeof(T), bytes_.end(), is_guard))
        << "written past the end";
  }

  T* data() { return reinterpret_cast<T*>(bytes_.data() + before_); }
  T& operator[](size_t i) { return data()[i]; }
  std::vector<T> Values() { return {data(), data() + size_}; }
  void Fill(T value) { std::fill_n(data(), size_, value); }

 private:
  static constexpr uint8_t kGuard = 0xa5;

  std::vector<uint8_t> bytes_;
  size_t size_;
  size_t before_;
};

// A fixture with the same random numbers on every run. Its operands start at
// any 4-byte offset, and hold floats in [-1, 1) or integers of any value.
class KernelTest : public testing::Test {
 protected:
  int Between(int low, int high) {
    return std::uniform_int_distribution<int>(low, high)(random_);
  }

  float Real() { return std::uniform_real_distribution<float>(-1, 1)(random_); }

  template <typename T, size_t kSize>
  T OneOf(const T (&choices)[kSize]) {
    return choices[Between(0, kSize - 1)];
  }

  // Ends where its allocation does, so that AddressSanitizer sees an over-read.
  template <typename T = float>
  Operand<T> Input(size_t size) {
    return Make<T>(size, 4 * Between(0, 15), 0);
  }

  template <typename T = float>
  Operand<T> Output(size_t size) {
    return Make<T>(size, 4 * Between(16, 31), 64);
  }

 private:
  template <typename T>
  Operand<T> Make(size_t size, size_t before, size_t after) {
    Operand<T> operand(size, before, after);
    std::generate_n(operand.data(), size, [this] {
      return std::is_integral_v<T> ? static_cast<T>(random_())
                                   : static_cast<T>(Real());
    });
    return operand;
  }

  std::mt19937 random_{1};
};

// Whether actual[i] is near expected(i) for each i below `size`. NaN matches
// NaN. The tolerance is absolute up to 1 and relative above.
template <typename Expected>
testing::AssertionResult AllNear(const float* actual, size_t size,
                                 Expected expected, double tolerance = 1e-6) {
  for (size_t i = 0; i < size; ++i) {
    const double want = expected(i);
    const bool near =
        std::isfinite(want) &&
        std::abs(actual[i] - want) <= tolerance * std::max(1.0, std::abs(want));
    if (!near && actual[i] != want &&
        !(std::isnan(actual[i]) && std::isnan(want))) {
      return testing::AssertionFailure()
             << "element " << i << " is " << actual[i] << ", not " << want;
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace polaris::kernels

#endif  // TESTS_KERNELS_OPERANDS_H_
