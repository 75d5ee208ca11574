#include "client/c_api/handles.h"

#include <bit>

#include "base/status.h"
#include "base/text.h"

namespace polaris::c_api {
namespace {

// Protobuf's own check is not public.
bool IsUtf8(std::string_view text) {
  // The least code point of each length.
  constexpr uint32_t kLeast[] = {0, 0, 0x80, 0x800, 0x10000};
  for (size_t at = 0; at < text.size();) {
    const auto lead = static_cast<uint8_t>(text[at++]);
    const int length = std::countl_one(lead);
    if (length == 0) continue;
    if (length == 1 || length > 4) return false;
    uint32_t point = lead & (0x7f >> length);
    for (int i = 1; i < length; ++i, ++at) {
      if (at == text.size() || (text[at] & 0xc0) != 0x80) return false;
      point = point << 6 | (text[at] & 0x3f);
    }
    const bool surrogate = point >= 0xd800 && point < 0xe000;
    if (point < kLeast[length] || point > 0x10ffff || surrogate) return false;
  }
  return true;
}

std::string TextOrEmpty(const char* text) {
  return std::string(absl::NullSafeStringView(text));
}

}  // namespace

ClientOptions ReadClientOptions(const polaris_client_options_t* given) {
  const auto options = ReadStruct(given, "polaris_client_options_t");
  return {.server = TextOrEmpty(options.server),
          .lease = std::chrono::milliseconds(options.lease_milliseconds),
          .token_file = TextOrEmpty(options.token_file),
          .tls_ca = TextOrEmpty(options.tls_ca),
          .tls_cert = TextOrEmpty(options.tls_cert),
          .tls_key = TextOrEmpty(options.tls_key),
          .reservation = TextOrEmpty(options.reservation),
          .ignore_environment = options.ignore_environment};
}

const char* CheckedName(const char* name, const char* what) {
  if (name == nullptr) {
    ThrowIfFailed(Invalid("the ", what, "'s name is null"));
  } else if (!IsUtf8(name)) {
    ThrowIfFailed(
        Invalid("the ", what, " name ", Quoted(name), " is not UTF-8"));
  }
  return name;
}

}  // namespace polaris::c_api
