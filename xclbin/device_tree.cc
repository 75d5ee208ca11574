#include "xclbin/device_tree.h"

#include <algorithm>
#include <cstdint>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/bytes.h"

namespace polaris::xclbin {
namespace {

constexpr uint32_t kTreeMagic = 0xd00dfeed;
enum Token : uint8_t { kBeginNode = 1, kEndNode, kProperty, kNothing };
// With its NUL, so that a longer name does not match.
constexpr absl::string_view kWanted("interface_uuid\0", 15);

absl::string_view From(absl::string_view bytes, uint64_t offset) {
  return absl::ClippedSubstr(bytes, offset);
}

// Consumes `size` bytes and their padding, or as many as there are.
absl::string_view Take(absl::string_view& bytes, uint64_t size) {
  const absl::string_view taken = bytes.substr(0, size);
  bytes = From(bytes, RoundUp(size, 4));
  return taken;
}

// Big-endian. Past the end it is 0, which is no token.
uint32_t TakeWord(absl::string_view& bytes) {
  uint32_t word = 0;
  for (const unsigned char byte : Take(bytes, 4)) word = word << 8 | byte;
  return word;
}

absl::string_view UpToNul(absl::string_view bytes) {
  return bytes.substr(0, bytes.find('\0'));
}

std::string PlainUuid(absl::string_view uuid) {
  std::string digits = absl::AsciiStrToLower(uuid);
  std::erase(digits, '-');
  const bool valid =
      digits.size() == 32 &&
      std::all_of(digits.begin(), digits.end(), absl::ascii_isxdigit);
  return valid ? digits : "";
}

}  // namespace

std::string InterfaceUuidIn(absl::string_view tree) {
  absl::string_view header = tree;
  if (TakeWord(header) != kTreeMagic) return "";
  TakeWord(header);  // The total size.
  absl::string_view tokens = From(tree, TakeWord(header));
  const absl::string_view names = From(tree, TakeWord(header));

  // The root is at depth 1, /interfaces at 2, and each interface at 3.
  int64_t depth = 0;
  bool in_interfaces = false;
  while (true) {
    switch (TakeWord(tokens)) {
      case kBeginNode: {
        const absl::string_view name = UpToNul(tokens);
        Take(tokens, name.size() + 1);
        if (++depth == 2) in_interfaces = name == "interfaces";
        break;
      }
      case kEndNode:
        --depth;
        break;
      case kProperty: {
        const uint32_t size = TakeWord(tokens);
        const absl::string_view name = From(names, TakeWord(tokens));
        const absl::string_view value = Take(tokens, size);
        if (in_interfaces && depth == 3 && absl::StartsWith(name, kWanted)) {
          return PlainUuid(UpToNul(value));
        }
        break;
      }
      case kNothing:
        break;
      default:
        return "";
    }
  }
}

}  // namespace polaris::xclbin
