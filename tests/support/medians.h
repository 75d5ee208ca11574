// For benchmarks.
#ifndef TESTS_SUPPORT_MEDIANS_H_
#define TESTS_SUPPORT_MEDIANS_H_

#include <algorithm>
#include <chrono>
#include <functional>
#include <vector>

namespace polaris {

// The median milliseconds of each piece of work. They take turns, once to warm
// up and then `turns` times.
inline std::vector<double> Medians(
    int turns, const std::vector<std::function<void()>>& works) {
  std::vector<std::vector<double>> times(works.size());
  for (int turn = 0; turn <= turns; ++turn) {
    for (size_t i = 0; i < works.size(); ++i) {
      const auto start = std::chrono::steady_clock::now();
      works[i]();
      const std::chrono::duration<double, std::milli> took =
          std::chrono::steady_clock::now() - start;
      if (turn > 0) times[i].push_back(took.count());
    }
  }
  std::vector<double> medians;
  for (std::vector<double>& each : times) {
    std::ranges::sort(each);
    medians.push_back(each[each.size() / 2]);
  }
  return medians;
}

}  // namespace polaris

#endif  // TESTS_SUPPORT_MEDIANS_H_
