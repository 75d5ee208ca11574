#include "xclbin/scalar_kind.h"

#include <algorithm>
#include <bit>
#include <initializer_list>
#include <optional>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace polaris::xclbin {
namespace {

using Kind = Parameter::Kind;

bool Among(absl::string_view word,
           std::initializer_list<absl::string_view> words) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

Kind KindOfWord(absl::string_view word) {
  absl::ConsumePrefix(&word, "std::");
  if (Among(word, {"float", "double"})) return Kind::kFloat;
  if (Among(word, {"signed", "char", "short", "int", "long", "int8_t",
                   "int16_t", "int32_t", "int64_t", "ssize_t", "ptrdiff_t",
                   "intptr_t", "ap_int"})) {
    return Kind::kInt;
  }
  if (Among(word, {"unsigned", "bool", "_Bool", "uchar", "ushort", "uint",
                   "ulong", "uint8_t", "uint16_t", "uint32_t", "uint64_t",
                   "size_t", "uintptr_t", "ap_uint"})) {
    return Kind::kUint;
  }
  return Kind::kRaw;
}

}  // namespace

Kind ScalarKind(absl::string_view type, uint32_t size) {
  if (size > 8 || !std::has_single_bit(size)) return Kind::kRaw;
  // Only a template's name matters: ap_uint<12>, but not hls::vector<int, 2>.
  if (const size_t open = type.find('<'); open != absl::string_view::npos) {
    if (type.find_first_of(":*[", open) != absl::string_view::npos) {
      return Kind::kRaw;
    }
    type = type.substr(0, open);
  }
  std::optional<Kind> kind;
  for (const absl::string_view word :
       absl::StrSplit(type, absl::ByAnyChar(" &"), absl::SkipEmpty())) {
    if (Among(word, {"const", "volatile"})) continue;
    const Kind next = KindOfWord(word);
    if (next == Kind::kRaw) return next;
    // "unsigned" wins over "int", wherever it stands.
    if (!kind || kind == Kind::kInt) kind = next;
  }
  if (kind == Kind::kFloat && size < 4) return Kind::kRaw;
  return kind.value_or(Kind::kRaw);
}

}  // namespace polaris::xclbin
