#ifndef CLI_BENCH_ROW_H_
#define CLI_BENCH_ROW_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace polaris::bench {

// One piece of work: what it took us, a baseline and a peer, in seconds.
struct Row {
  // How the result is stated.
  enum class Measure {
    // The baseline's time over ours.
    kSpeed,
    // Our time over the baseline's.
    kTime,
    // Our time less the baseline's, in milliseconds.
    kExtra,
  };

  std::string work;
  // Empty if the row has no baseline.
  std::string baseline_name;
  Measure measure = Measure::kTime;
  // If not 0, times are shown as rates.
  uint64_t bytes = 0;

  double ours = 0;
  double baseline = 0;
  std::optional<double> peer = std::nullopt;
};

using Report = std::function<void(const Row&)>;

// The row's result against its baseline.
double ResultOf(const Row& row);

void PrintHeading(bool with_peer);
void Print(const Row& row);

}  // namespace polaris::bench

#endif  // CLI_BENCH_ROW_H_
