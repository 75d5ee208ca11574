#include "pack/link_settings.h"

#include <regex>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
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

absl::Status AddConnection(const std::string& value, const std::string& place,
                           LinkSettings& settings) {
  static const std::regex kForm(R"((\w+)\.(\w+):(\w+)\.(\w+)(?::(\d+))?)");
  std::smatch parts;
  if (!std::regex_match(value, parts, kForm)) {
    return Invalid(
        "write stream_connect=UNIT.ARGUMENT:UNIT.ARGUMENT, with :DEPTH if you "
        "like");
  }
  uint32_t depth = 0;
  if (parts[5].matched && (!absl::SimpleAtoi(parts.str(5), &depth) ||
                           depth > xclbin::kMaxLinkDepth)) {
    return Invalid("a stream's depth is at most ", xclbin::kMaxLinkDepth);
  }
  if (settings.connections.size() == xclbin::kMaxLinks) {
    return Invalid("an xclbin has at most ", xclbin::kMaxLinks, " streams");
  }
  const LinkSettings::Connection added{
      place, {parts.str(1), parts.str(2)}, {parts.str(3), parts.str(4)}, depth};
  // Makefiles often pass one file twice.
  for (const LinkSettings::Connection& earlier : settings.connections) {
    if (earlier.from == added.from && earlier.to == added.to)
      return absl::OkStatus();
  }
  settings.connections.push_back(added);
  return absl::OkStatus();
}

}  // namespace

// Vitis wants these under [connectivity], and once took them anywhere. They
// have no other meaning, so the section does not matter.
absl::StatusOr<bool> LinkSettings::Add(const Setting& setting) {
  const std::string key = setting.key.substr(setting.key.rfind('.') + 1);
  if (absl::StrContains(Normalized(setting.value), "userpresyslink")) {
    changes_platform = true;
    return true;
  }
  const auto add = key == "nk"   ? AddUnits
                   : key == "sp" ? AddWire
                   : key == "stream_connect" || key == "sc" || key == "connect"
                       ? AddConnection
                       : nullptr;
  if (add == nullptr) return false;
  const absl::Status status =
      setting.value.size() > kLongestValue
          ? Invalid("it is longer than ", kLongestValue, " characters")
          : add(Tightened(setting.value), setting.place, *this);
  if (!status.ok()) return Prefixed(status, setting.place, ": ");
  return true;
}

}  // namespace polaris::pack
