#include "pack/pragmas.h"

#include <filesystem>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/text.h"

namespace polaris::pack {
namespace {

std::optional<Interface> ParseInterface(absl::string_view line) {
  const std::vector<std::string> words =
      absl::StrSplit(absl::StrReplaceAll(line, {{"=", " = "}}),
                     absl::ByAnyChar(" \t\r;\""), absl::SkipEmpty());
  if (words.size() < 3 || words[0] != "#pragma" ||
      Normalized(words[1]) != "hls" || Normalized(words[2]) != "interface") {
    return std::nullopt;
  }
  Interface interface;
  for (size_t i = 3; i < words.size(); ++i) {
    const std::string key = Normalized(words[i]);
    if (i + 2 < words.size() && words[i + 1] == "=") {
      i += 2;
      if (key == "mode") interface.mode = Normalized(words[i]);
      if (key == "port") interface.port = words[i];
      if (key == "bundle") interface.bundle = Normalized(words[i]);
    } else if (interface.mode.empty() && key != "register") {
      interface.mode = key;
    }
  }
  return interface;
}

// Follows the preprocessor's line markers.
struct Position {
  // Whether `text` is a marker, such as: # 12 "vadd.cpp" 2
  bool Advance(absl::string_view text) {
    ++line;
    if (!absl::ConsumePrefix(&text, "# ")) return false;
    const size_t open = text.find('"');
    if (open == absl::string_view::npos ||
        !absl::SimpleAtoi(text.substr(0, open), &line)) {
      return false;
    }
    --line;
    std::string path;
    absl::CUnescape(text.substr(open + 1, text.rfind('"') - open - 1), &path);
    file = std::filesystem::path(path).filename();
    return true;
  }

  std::string file;
  int line = 0;
};

// Finds where a function's body ends, by its brackets.
class Extent {
 public:
  explicit Extent(absl::string_view name) : name_(name) {}

  bool inside() const { return braces_ > 0; }
  bool ended() const { return ended_; }

  void Scan(absl::string_view line) {
    for (size_t i = 0; i < line.size() && !ended_; ++i) {
      const char c = line[i];
      if (c == '"' || c == '\'') {
        for (++i; i < line.size() && line[i] != c; ++i) i += line[i] == '\\';
      } else if (InWord(c)) {
        // A number, such as 1'000, may have apostrophes.
        const size_t start = i;
        while (i + 1 < line.size() &&
               (InWord(line[i + 1]) ||
                (line[i + 1] == '\'' && absl::ascii_isdigit(c)))) {
          ++i;
        }
        named_ |= line.substr(start, i + 1 - start) == name_;
      } else if (named_) {
        Count(c);
      }
    }
  }

 private:
  static bool InWord(char c) { return absl::ascii_isalnum(c) || c == '_'; }

  void Count(char c) {
    if (!inside()) parentheses_ += (c == '(') - (c == ')');
    if (parentheses_ > 0) return;
    braces_ += (c == '{') - (c == '}');
    ended_ = c == '}' && braces_ <= 0;
  }

  const absl::string_view name_;
  bool named_ = false;
  bool ended_ = false;
  int parentheses_ = 0;
  int braces_ = 0;
};

}  // namespace

std::vector<Interface> ReadInterfaces(absl::string_view preprocessed,
                                      const Function& function) {
  const std::string file = std::filesystem::path(function.file).filename();
  std::vector<Interface> interfaces;
  Position position;
  Extent extent(function.name);
  bool reached = false;
  for (absl::string_view line : absl::StrSplit(preprocessed, '\n')) {
    if (position.Advance(line)) continue;
    reached |= position.line == function.line && position.file == file;
    if (!reached) continue;
    line = absl::StripLeadingAsciiWhitespace(line);
    if (!absl::StartsWith(line, "#")) {
      extent.Scan(line);
      if (extent.ended()) break;
    } else if (const auto interface = ParseInterface(line);
               interface && extent.inside()) {
      interfaces.push_back(*interface);
    }
  }
  return interfaces;
}

}  // namespace polaris::pack
