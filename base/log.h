// The daemon's log: one line on stderr for each event.
#ifndef BASE_LOG_H_
#define BASE_LOG_H_

#include "absl/strings/string_view.h"

namespace polaris {

enum class LogLevel { kInfo, kWarning, kError };

// Drops lines below `level`. The default is kInfo.
void SetLogLevel(LogLevel level);

// Thread-safe. Control characters in `message` are escaped.
void Log(LogLevel level, absl::string_view message);

}  // namespace polaris

#endif  // BASE_LOG_H_
