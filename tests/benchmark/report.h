// What the programs of tools/compare share.
#ifndef TESTS_BENCHMARK_REPORT_H_
#define TESTS_BENCHMARK_REPORT_H_

#include <fstream>
#include <nlohmann/json.hpp>
#include <string>

#include "cli/bench/medians.h"
#include "cli/bench/plan.h"
#include "cli/bench/row.h"

namespace polaris::bench {

// Prints each row, and adds it to the file as a line of JSON.
inline Report ReportTo(const std::string& path, const std::string& part) {
  return [=](const Row& row) {
    Print(row);
    nlohmann::json json = {
        {"part", part}, {"work", row.work}, {"seconds", row.ours}};
    if (!row.baseline_name.empty()) {
      constexpr const char* kMeasures[] = {"speed", "time", "extra"};
      json["baseline"] = {{"name", row.baseline_name},
                          {"seconds", row.baseline},
                          {"measure", kMeasures[static_cast<int>(row.measure)]},
                          {"result", ResultOf(row)}};
    }
    if (row.peer) json["peer"] = {{"result", *row.peer / row.ours}};
    std::ofstream(path, std::ios::app) << json << '\n';
  };
}

inline Work Repeated(int calls, const Work& work) {
  return [=] {
    for (int i = 0; i < calls; ++i) work();
  };
}

}  // namespace polaris::bench

#endif  // TESTS_BENCHMARK_REPORT_H_
