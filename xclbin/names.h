// Text from a file, made safe for protobuf strings, logs and terminals.
#ifndef XCLBIN_NAMES_H_
#define XCLBIN_NAMES_H_

#include <algorithm>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "base/status.h"
#include "base/text.h"
#include "xclbin/limits.h"

namespace polaris::xclbin {

// For text that is only shown: all but printable ASCII becomes \xNN.
inline std::string Ascii(absl::string_view text) {
  std::string result;
  for (const unsigned char c : text.substr(0, kMaxTypeSize)) {
    if (absl::ascii_isprint(c)) {
      result += static_cast<char>(c);
    } else {
      absl::StrAppend(&result, "\\x", absl::Hex(c, absl::kZeroPad2));
    }
  }
  return result;
}

// For a name that XRT or a client must match, and so cannot be escaped.
inline absl::StatusOr<std::string> CheckedName(absl::string_view name,
                                               absl::string_view owner) {
  if (name.empty() || name.size() > kMaxNameSize ||
      !std::all_of(name.begin(), name.end(), absl::ascii_isgraph)) {
    return Invalid(owner, " is named ", Quoted(Ascii(name)),
                   ", but a name has 1 to ", kMaxNameSize,
                   " ASCII characters and no spaces");
  }
  return std::string(name);
}

}  // namespace polaris::xclbin

#endif  // XCLBIN_NAMES_H_
