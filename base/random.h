#ifndef BASE_RANDOM_H_
#define BASE_RANDOM_H_

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <random>
#include <string>

namespace polaris {

// Inputs for checks and tests. Seeded, so that a failure repeats.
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

#endif  // BASE_RANDOM_H_
