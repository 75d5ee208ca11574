// Text from and for people.
#ifndef BASE_TEXT_H_
#define BASE_TEXT_H_

#include <chrono>
#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"

namespace polaris {

// In lower case, with no space around it.
std::string Normalized(absl::string_view text);

// Some editors begin a UTF-8 file with one.
inline absl::string_view WithoutByteOrderMark(absl::string_view text) {
  return absl::StripPrefix(text, "\xef\xbb\xbf");
}

// `text` with control characters escaped, so that it cannot forge a log line or
// drive a terminal.
std::string Printable(absl::string_view text);

// `text` in quotes for a message: printable, and cut short if it is long.
std::string Quoted(absl::string_view text);

// Reads "4096", "16KiB", "8G" or "1.5 gb". All units are powers of 1024.
absl::StatusOr<uint64_t> ParseByteSize(absl::string_view text);

// Such as "512 B" or "1.5 GiB".
std::string FormatByteSize(uint64_t bytes);

// Reads a positive duration with its unit, such as "10s", "500 ms" or "1H".
absl::StatusOr<absl::Duration> ParseDuration(absl::string_view text);
// Also reads "0" or "0s", for a wait that can be turned off.
absl::StatusOr<absl::Duration> ParseDurationOrZero(absl::string_view text);
// To the nearest second, as in "1h59m30s".
std::string FormatRoughly(std::chrono::nanoseconds time);

}  // namespace polaris

#endif  // BASE_TEXT_H_
