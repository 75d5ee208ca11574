#include "cli/layout.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "base/text.h"

namespace polaris::cli {
namespace {

size_t CountCodePoints(const std::string& utf8) {
  return std::count_if(utf8.begin(), utf8.end(),
                       [](char byte) { return (byte & 0xc0) != 0x80; });
}

}  // namespace

void PrintColumns(absl::string_view indent, std::vector<Cells> rows) {
  std::vector<size_t> widths(rows.front().size());
  for (Cells& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      row[i] = Printable(row[i]);
      widths[i] = std::max(widths[i], CountCodePoints(row[i]) + 2);
    }
  }
  for (const Cells& row : rows) {
    std::string line(indent);
    for (size_t i = 0; i < row.size(); ++i) {
      line.append(row[i]).append(widths[i] - CountCodePoints(row[i]), ' ');
    }
    absl::PrintF("%s\n", absl::StripTrailingAsciiWhitespace(line));
  }
}

void PrintJson(const Json& json) {
  absl::PrintF("%s\n", json.dump(2, ' ', /*ensure_ascii=*/true,
                                 Json::error_handler_t::replace));
}

}  // namespace polaris::cli
