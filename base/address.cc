#include "base/address.h"

#include <sys/un.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"

namespace polaris {
namespace {

constexpr size_t kMaxPath = sizeof(sockaddr_un::sun_path) - 1;

bool IsHostCharacter(char c) {
  return absl::ascii_isalnum(c) || absl::StrContains(".-_:", c);
}

}  // namespace

absl::StatusOr<Address> Address::Parse(absl::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  const absl::Status malformed =
      Invalid(Quoted(text), " is not an address; write HOST:PORT or unix:PATH");
  Address address;
  if (absl::StartsWithIgnoreCase(text, "unix:")) {
    address.path = std::string(absl::StripPrefix(text.substr(5), "//"));
    if (address.path.empty()) return malformed;
    if (address.path.size() > kMaxPath) {
      return Invalid("the socket path ", Quoted(address.path),
                     " is longer than ", kMaxPath, " bytes");
    }
    return address;
  }
  absl::string_view host = text;
  // An IPv6 address has colons of its own, so it needs brackets before a port.
  const size_t colon = text.rfind(':');
  if (colon != absl::string_view::npos &&
      (colon == text.find(':') || text[colon - 1] == ']')) {
    host = text.substr(0, colon);
    if (!absl::SimpleAtoi(text.substr(colon + 1), &address.port) ||
        address.port < 0 || address.port > 65535) {
      return malformed;
    }
  }
  if (absl::ConsumePrefix(&host, "[") && !absl::ConsumeSuffix(&host, "]")) {
    return malformed;
  }
  if (host.empty() || !std::all_of(host.begin(), host.end(), IsHostCharacter)) {
    return malformed;
  }
  address.host = absl::AsciiStrToLower(host);
  return address;
}

std::string Address::ToString() const {
  if (is_unix()) return "unix:" + path;
  return absl::StrContains(host, ':') ? absl::StrCat("[", host, "]:", port)
                                      : absl::StrCat(host, ":", port);
}

}  // namespace polaris
