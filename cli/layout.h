// What the listings of polarisctl have in common.
#ifndef CLI_LAYOUT_H_
#define CLI_LAYOUT_H_

#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "polaris/client.h"
#include "xclbin/metadata.h"

namespace polaris::cli {

using Cells = std::vector<std::string>;

// Prints rows of equal length in columns, with all text made printable.
void PrintColumns(absl::string_view indent, std::vector<Cells> rows);

const char* KindName(ParameterInfo::Kind kind);
const char* KindName(xclbin::Parameter::Kind kind);

}  // namespace polaris::cli

#endif  // CLI_LAYOUT_H_
