#include "pack/config_file.h"

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/bytes.h"
#include "base/files.h"
#include "base/status.h"
#include "base/text.h"

namespace polaris::pack {
namespace {

constexpr uint64_t kLargestConfigFile = kMiB;

// A key with a stray character would be ignored, and the wiring be wrong.
bool IsKey(const std::string& key) {
  return !key.empty() && absl::c_all_of(key, [](char c) {
    return absl::ascii_isalnum(c) || c == '_' || c == '.' || c == '-';
  });
}

}  // namespace

absl::StatusOr<std::vector<Setting>> ReadConfigFile(const std::string& path) {
  const absl::StatusOr<std::string> text =
      ReadWholeFile(path, kLargestConfigFile);
  if (!text.ok()) return Prefixed(text.status(), Quoted(path), ": ");
  if (absl::StrContains(*text, '\0')) {
    return Invalid(path,
                   " is not plain text; if it is UTF-16, save it as UTF-8");
  }
  // Files that were joined have a byte order mark in the middle.
  const std::string lines = absl::StrReplaceAll(
      *text, {{"\xef\xbb\xbf", ""}, {"\r\n", "\n"}, {"\r", "\n"}});
  std::vector<Setting> settings;
  std::string section;
  int number = 0;
  for (absl::string_view line : absl::StrSplit(lines, '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(line.substr(0, line.find('#')));
    if (line.empty() || line.front() == ';') continue;
    if (line.front() == '[' && line.back() == ']') {
      section = Normalized(line.substr(1, line.size() - 2)) + ".";
      continue;
    }
    const std::string place =
        absl::StrCat(path, ":", number, ": ", Quoted(line));
    const size_t equals = line.find('=');
    std::string key =
        Normalized(absl::StripPrefix(line.substr(0, equals), "--"));
    if (equals == absl::string_view::npos || !IsKey(key)) {
      return Invalid(place,
                     ": it is neither KEY=VALUE nor [SECTION], in plain ASCII");
    }
    if (!absl::StartsWith(key, section)) key.insert(0, section);
    settings.push_back(
        {key, std::string(absl::StripAsciiWhitespace(line.substr(equals + 1))),
         place});
  }
  return settings;
}

}  // namespace polaris::pack
