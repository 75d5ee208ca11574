#include "base/text.h"

#include <algorithm>
#include <array>

#include "absl/numeric/int128.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"

namespace polaris {
namespace {

constexpr size_t kMaxQuoted = 200;
constexpr size_t kMaxFractionDigits = 9;

// log2 of a lower-case unit, or -1.
int UnitShift(absl::string_view unit) {
  if (unit.empty() || unit == "b") return 0;
  const size_t index = absl::string_view("kmgt").find(unit.front());
  unit.remove_prefix(1);
  absl::ConsumePrefix(&unit, "i");
  absl::ConsumePrefix(&unit, "b");
  if (index == absl::string_view::npos || !unit.empty()) return -1;
  return 10 * (static_cast<int>(index) + 1);
}

}  // namespace

std::string Normalized(absl::string_view text) {
  return absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
}

std::string Printable(absl::string_view text) {
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    // U+0080 to U+009F are controls too, which some terminals obey.
    const bool wide_control = text[i] == '\xc2' && i + 1 < text.size() &&
                              (text[i + 1] & 0xe0) == 0x80;
    if (wide_control) {
      result += absl::CHexEscape(text.substr(i++, 2));
    } else if (absl::ascii_iscntrl(text[i])) {
      result += absl::CHexEscape(text.substr(i, 1));
    } else {
      result += text[i];
    }
  }
  return result;
}

std::string Quoted(absl::string_view text) {
  size_t size = std::min(text.size(), kMaxQuoted);
  // Protobuf refuses a string that ends inside a UTF-8 character.
  while (size > 0 && size < text.size() && (text[size] & 0xc0) == 0x80) --size;
  return absl::StrCat("\"", Printable(text.substr(0, size)),
                      size < text.size() ? "...\"" : "\"");
}

absl::StatusOr<uint64_t> ParseByteSize(absl::string_view text) {
  const std::string normal = Normalized(text);
  const absl::string_view all = normal;
  const absl::string_view number =
      all.substr(0, all.find_first_not_of("0123456789."));
  const int shift =
      UnitShift(absl::StripAsciiWhitespace(all.substr(number.size())));
  const std::pair<absl::string_view, absl::string_view> parts =
      absl::StrSplit(number, absl::MaxSplits('.', 1));
  uint64_t whole = 0;
  uint64_t fraction = 0;
  if (shift < 0 || !absl::SimpleAtoi(parts.first, &whole) ||
      (!parts.second.empty() &&
       (shift == 0 || parts.second.size() > kMaxFractionDigits ||
        !absl::SimpleAtoi(parts.second, &fraction)))) {
    return Invalid(Quoted(text),
                   " is not a size; write it like 4096, 16KiB or 8G");
  }
  absl::uint128 part = absl::uint128{fraction} << shift;
  for (size_t i = 0; i < parts.second.size(); ++i) part /= 10;
  const absl::uint128 bytes = (absl::uint128{whole} << shift) + part;
  if (bytes > UINT64_MAX) return Invalid(Quoted(text), " is too large a size");
  return static_cast<uint64_t>(bytes);
}

std::string FormatByteSize(uint64_t bytes) {
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto value = static_cast<double>(bytes);
  size_t unit = 0;
  while (value >= 1024) {
    value /= 1024;
    ++unit;
  }
  return absl::StrFormat("%.4g %s", value, kUnits[unit]);
}

std::string FormatRoughly(std::chrono::nanoseconds time) {
  const auto seconds = std::chrono::round<std::chrono::seconds>(time);
  return seconds.count() <= 0 ? "0s"
                              : absl::FormatDuration(absl::FromChrono(seconds));
}

absl::StatusOr<absl::Duration> ParseDurationOrZero(absl::string_view text) {
  absl::Duration duration;
  const std::string brief =
      absl::StrReplaceAll(Normalized(text), {{" ", ""},
                                             {"hours", "h"},
                                             {"hour", "h"},
                                             {"minutes", "m"},
                                             {"minute", "m"},
                                             {"mins", "m"},
                                             {"min", "m"},
                                             {"seconds", "s"},
                                             {"second", "s"},
                                             {"secs", "s"},
                                             {"sec", "s"}});
  if (!absl::ParseDuration(brief, &duration) ||
      duration < absl::ZeroDuration() || duration == absl::InfiniteDuration()) {
    return Invalid(Quoted(text),
                   " is not a duration with a unit; write it like 0, 500ms, "
                   "10s or 1h");
  }
  return duration;
}

absl::StatusOr<absl::Duration> ParseDuration(absl::string_view text) {
  absl::StatusOr<absl::Duration> duration = ParseDurationOrZero(text);
  if (duration.ok() && *duration > absl::ZeroDuration()) return duration;
  return Invalid(Quoted(text),
                 " is not a positive duration with a unit; write it like "
                 "500ms, 10s or 1h");
}

}  // namespace polaris
