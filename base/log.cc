#include "base/log.h"

#include <array>
#include <atomic>
#include <cstdio>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/text.h"

namespace polaris {
namespace {
std::atomic<LogLevel> lowest_level = LogLevel::kInfo;
}  // namespace

void SetLogLevel(LogLevel level) { lowest_level = level; }

void Log(LogLevel level, absl::string_view message) {
  if (level < lowest_level) return;
  constexpr std::array kNames = {"info", "warning", "error"};
  const std::string line =
      absl::StrCat(absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", absl::Now(),
                                    absl::UTCTimeZone()),
                   " polarisd ", kNames[static_cast<int>(level)], ": ",
                   Printable(message), "\n");
  std::fputs(line.c_str(), stderr);
}

}  // namespace polaris
