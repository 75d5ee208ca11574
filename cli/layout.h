// What the listings of polarisctl have in common.
#ifndef CLI_LAYOUT_H_
#define CLI_LAYOUT_H_

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace polaris::cli {

using Json = nlohmann::ordered_json;
using Cells = std::vector<std::string>;

// Prints rows of equal length in columns, with all text made printable.
void PrintColumns(absl::string_view indent, std::vector<Cells> rows);

// Bytes that are not UTF-8 are replaced, so this never throws.
void PrintJson(const Json& json);

// For the kind of a parameter, as the client library or an xclbin gives it.
template <typename Kind>
const char* KindName(Kind kind) {
  switch (kind) {
    case Kind::kBuffer:
      return "buffer";
    case Kind::kInt:
      return "int";
    case Kind::kUint:
      return "uint";
    case Kind::kFloat:
      return "float";
    case Kind::kRaw:
      break;
  }
  return "raw";
}

}  // namespace polaris::cli

#endif  // CLI_LAYOUT_H_
