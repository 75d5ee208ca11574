// The daemon's log: one line on stderr for each event.
#ifndef BASE_LOG_H_
#define BASE_LOG_H_

#include <cstdint>

#include "absl/strings/string_view.h"

namespace polaris {

enum class LogLevel { kInfo, kWarning, kError };

// Drops lines below `level`. The default is kInfo.
void SetLogLevel(LogLevel level);

// Thread-safe. Control characters in `message` are escaped.
void Log(LogLevel level, absl::string_view message);

// From now on a thread writes the lines, so that Log() never waits for whoever
// reads stderr. Lines that do not fit in that thread's queue are dropped.
void WriteLogInBackground();

// Waits until the lines so far are written, unless stderr is stuck or takes
// more than a second.
void FlushLog();

// Lines that found the queue full, or that stderr refused.
uint64_t DroppedLogLines();

}  // namespace polaris

#endif  // BASE_LOG_H_
