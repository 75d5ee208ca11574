#include "cli/bench/row.h"

#include <cstdio>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace polaris::bench {
namespace {

std::string Amount(const Row& row, double seconds) {
  if (row.bytes != 0) {
    return absl::StrFormat("%.2f GB/s", row.bytes / seconds / 1e9);
  }
  return seconds < 1e-3 ? absl::StrFormat("%.1f us", seconds * 1e6)
                        : absl::StrFormat("%.1f ms", seconds * 1e3);
}

std::string Verdict(const Row& row) {
  const double result = ResultOf(row);
  if (row.measure == Row::Measure::kExtra) {
    return absl::StrFormat("%+.2f ms", result);
  }
  return absl::StrFormat(
      "%.2fx the %s", result,
      row.measure == Row::Measure::kSpeed ? "speed" : "time");
}

void PrintLine(const std::string& work, const std::string& ours,
               const std::string& baseline, const std::string& result,
               const std::string& peer) {
  absl::PrintF("%s\n", absl::StripTrailingAsciiWhitespace(
                           absl::StrFormat("%-34s %10s %24s  %-17s %s", work,
                                           ours, baseline, result, peer)));
  std::fflush(stdout);
}

}  // namespace

double ResultOf(const Row& row) {
  switch (row.measure) {
    case Row::Measure::kSpeed:
      return row.baseline / row.ours;
    case Row::Measure::kTime:
      return row.ours / row.baseline;
    case Row::Measure::kExtra:
      break;
  }
  return (row.ours - row.baseline) * 1e3;
}

void PrintHeading(bool with_peer) {
  PrintLine("WORK", "POLARIS", "BASELINE", "RESULT", with_peer ? "PEER" : "");
}

void Print(const Row& row) {
  const bool based = !row.baseline_name.empty();
  PrintLine(
      row.work, Amount(row, row.ours),
      based ? absl::StrCat(row.baseline_name, " ", Amount(row, row.baseline))
            : "",
      based ? Verdict(row) : "",
      row.peer ? absl::StrFormat("%s, %.1fx our time", Amount(row, *row.peer),
                                 *row.peer / row.ours)
               : "");
}

}  // namespace polaris::bench
