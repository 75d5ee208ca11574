#include "pack/link_file.h"

#include <regex>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "xclbin/packed.h"

namespace polaris::pack {
namespace {

// Also keeps std::regex, which recurses, within the stack.
constexpr size_t kLongestValue = 8192;

// Spaces beside punctuation mean nothing. Others make the line wrong.
std::string Tightened(absl::string_view value) {
  static const std::regex kSpaced(R"(\s*([.,:\[\]])\s*)");
  return std::regex_replace(std::string(absl::StripAsciiWhitespace(value)),
                            kSpaced, "$1");
}

absl::Status AddUnits(const std::string& value, const std::string& place,
                      LinkSettings& settings) {
  static const std::regex kForm(R"((\w+):(\d+)(?::([\w.,]*))?)");
  std::smatch parts;
  if (!std::regex_match(value, parts, kForm)) {
    return Invalid("write nk=KERNEL:COUNT or nk=KERNEL:COUNT:NAME.NAME");
  }
  size_t count = 0;
  if (!absl::SimpleAtoi(parts.str(2), &count) || count == 0 ||
      count > xclbin::kMaxPackedUnits) {
    return Invalid("a kernel has 1 to ", xclbin::kMaxPackedUnits,
                   " compute units");
  }
  LinkSettings::Units units{
      place, parts.str(1),
      absl::StrSplit(parts.str(3), absl::ByAnyChar(".,"), absl::SkipEmpty())};
  if (units.names.empty()) {
    units.names.resize(count);
    for (size_t i = 0; i < count; ++i) {
      units.names[i] = absl::StrCat(units.kernel, "_", i + 1);
    }
  }
  if (units.names.size() != count) {
    return Invalid("it asks for ", count, " compute units, but names ",
                   units.names.size());
  }
  for (const LinkSettings::Units& earlier : settings.units) {
    if (earlier.kernel != units.kernel) continue;
    if (earlier.names == units.names) return absl::OkStatus();
    return Invalid("it contradicts ", earlier.place);
  }
  settings.units.push_back(std::move(units));
  return absl::OkStatus();
}

absl::Status AddWire(const std::string& value, const std::string& place,
                     LinkSettings& settings) {
  // What may follow an HBM range chooses a switch port, or a RAMA block.
  static const std::regex kForm(
      R"((\w+)\.(\w+):(?:bank(\d{1,9})|(\w+)(?:\[(\d{1,9})(?::(\d{1,9}))?\])?)(?:\.\d+)?(?:\.RAMA)?)",
      std::regex::icase);
  std::smatch parts;
  if (!std::regex_match(value, parts, kForm)) {
    return Invalid(
        "write sp=UNIT.ARGUMENT:MEMORY, as in sp=vadd_1.in1:DDR[1] "
        "or sp=vadd_1.m_axi_gmem0:HBM[0:3]");
  }
  LinkSettings::Wire wire{place, parts.str(1), parts.str(2), "DDR", 0, {}};
  if (parts[4].matched) wire.memory = absl::AsciiStrToUpper(parts.str(4));
  if (const auto& first = parts[parts[3].matched ? 3 : 5]; first.matched) {
    wire.first = std::stoul(first);
    wire.last = std::stoul(parts[6].matched ? parts[6] : first);
    if (wire.first > *wire.last) return Invalid("its range runs backwards");
  }
  settings.wires.push_back(std::move(wire));
  return absl::OkStatus();
}

// Vitis wants nk= and sp= under [connectivity], and once took them anywhere.
// They have no other meaning, so sections need no watching.
absl::Status AddLine(absl::string_view line, const std::string& place,
                     LinkSettings& settings) {
  if (line.front() == '[' && line.back() == ']') return absl::OkStatus();
  const size_t equals = line.find('=');
  const std::string whole_key = Normalized(line.substr(0, equals));
  // A key with a stray character would be ignored, and the wiring be wrong.
  if (equals == absl::string_view::npos || whole_key.empty() ||
      !absl::c_all_of(whole_key, [](char c) {
        return absl::ascii_isalnum(c) || c == '_' || c == '.' || c == '-';
      })) {
    return Invalid("it is neither KEY=VALUE nor [SECTION], in plain ASCII");
  }
  const absl::string_view key =
      absl::StripPrefix(absl::StripPrefix(whole_key, "--"), "connectivity.");
  const absl::string_view value = line.substr(equals + 1);
  if (key == "stream_connect" || key == "sc" || key == "connect") {
    return Invalid(
        "the emulated device has no streams between kernels; pack "
        "one kernel that calls the stages in turn");
  }
  if (key == "nk" || key == "sp") {
    if (value.size() > kLongestValue) {
      return Invalid("it is longer than ", kLongestValue, " characters");
    }
    return (key == "nk" ? AddUnits : AddWire)(Tightened(value), place,
                                              settings);
  }
  if (key == "platform") {
    settings.platform = Normalized(value);
    settings.platform_place = place;
  } else {
    settings.ignored.push_back(place);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ParseLinkFile(absl::string_view name, absl::string_view text,
                           LinkSettings& settings) {
  if (absl::StrContains(text, '\0')) {
    return Invalid(name,
                   " is not plain text; if it is UTF-16, save it as UTF-8");
  }
  // Files that were joined have a byte order mark in the middle.
  const std::string lines = absl::StrReplaceAll(
      text, {{"\xef\xbb\xbf", ""}, {"\r\n", "\n"}, {"\r", "\n"}});
  int number = 0;
  for (absl::string_view line : absl::StrSplit(lines, '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(line.substr(0, line.find('#')));
    if (line.empty() || line.front() == ';') continue;
    const std::string place =
        absl::StrCat(name, ":", number, ": ", Quoted(line));
    if (const absl::Status status = AddLine(line, place, settings);
        !status.ok()) {
      return Prefixed(status, place, ": ");
    }
  }
  return absl::OkStatus();
}

}  // namespace polaris::pack
