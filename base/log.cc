#include "base/log.h"

#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/bytes.h"
#include "base/log_writer.h"
#include "base/text.h"

namespace polaris {
namespace {

constexpr uint64_t kLogQueueBytes = 4 * kMiB;

std::atomic<LogLevel> lowest_level = LogLevel::kInfo;
// Never destroyed, since that would wait for whoever reads stderr.
std::atomic<LogWriter*> background_writer = nullptr;

std::string FormatLine(LogLevel level, absl::string_view message) {
  constexpr std::array kNames = {"info", "warning", "error"};
  return absl::StrCat(absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", absl::Now(),
                                       absl::UTCTimeZone()),
                      " polarisd ", kNames[static_cast<int>(level)], ": ",
                      Printable(message), "\n");
}

}  // namespace

void SetLogLevel(LogLevel level) { lowest_level = level; }

void Log(LogLevel level, absl::string_view message) {
  if (level < lowest_level) return;
  std::string line = FormatLine(level, message);
  if (LogWriter* const writer = background_writer) {
    writer->Write(std::move(line));
  } else {
    std::fputs(line.c_str(), stderr);
  }
}

void WriteLogInBackground() {
  background_writer =
      new LogWriter(STDERR_FILENO, kLogQueueBytes, [](uint64_t count) {
        return FormatLine(
            LogLevel::kError,
            absl::StrCat(count, " lines of this log were dropped, because ",
                         "stderr was not read fast enough"));
      });
}

void FlushLog() {
  if (LogWriter* const writer = background_writer) writer->Flush();
}

uint64_t DroppedLogLines() {
  const LogWriter* const writer = background_writer;
  return writer == nullptr ? 0 : writer->dropped();
}

}  // namespace polaris
