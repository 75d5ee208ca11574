// How the benchmarks time their work.
#ifndef CLI_BENCH_MEDIANS_H_
#define CLI_BENCH_MEDIANS_H_

#include <algorithm>
#include <chrono>
#include <functional>
#include <utility>
#include <vector>

namespace polaris::bench {

using Work = std::function<void()>;

// The mean seconds of a call.
inline double Time(int calls, const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < calls; ++i) work();
  const std::chrono::duration<double> taken =
      std::chrono::steady_clock::now() - start;
  return taken.count() / calls;
}

inline double Quantile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  return values[static_cast<size_t>(share *
                                    static_cast<double>(values.size()))];
}

// The median seconds of one call of each work, or 0 for a work that is null.
// The works take turns of `calls` calls, so that all meet the same noise: once
// to warm up, and then `turns` times.
inline std::vector<double> Medians(int turns, int calls,
                                   const std::vector<Work>& works) {
  std::vector<std::vector<double>> times(works.size());
  for (int turn = 0; turn <= turns; ++turn) {
    for (size_t i = 0; i < works.size(); ++i) {
      const double time = works[i] ? Time(calls, works[i]) : 0;
      if (turn > 0) times[i].push_back(time);
    }
  }
  std::vector<double> medians;
  medians.reserve(works.size());
  for (std::vector<double>& each : times)
    medians.push_back(Quantile(std::move(each), 0.5));
  return medians;
}

}  // namespace polaris::bench

#endif  // CLI_BENCH_MEDIANS_H_
