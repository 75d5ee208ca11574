#include "base/address.h"

#include <netdb.h>
#include <sys/un.h>

#include <algorithm>
#include <cstring>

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

void AddOnce(std::vector<SocketName>& names, const void* name, socklen_t size) {
  for (const SocketName& known : names) {
    if (known.size == size && std::memcmp(known.get(), name, size) == 0) return;
  }
  names.push_back({{}, size});
  std::memcpy(&names.back().storage, name, size);
}

}  // namespace

std::string SocketName::Host() const {
  char text[NI_MAXHOST] = "";
  getnameinfo(get(), size, text, sizeof text, nullptr, 0, NI_NUMERICHOST);
  return std::string(
      absl::StrContains(text, '.') ? absl::StripPrefix(text, "::ffff:") : text);
}

absl::StatusOr<Address> Address::Parse(absl::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  absl::Status malformed =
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

absl::StatusOr<std::vector<SocketName>> Address::Resolve() const {
  std::vector<SocketName> names;
  if (is_unix()) {
    sockaddr_un name{AF_UNIX, {}};
    path.copy(name.sun_path, kMaxPath);
    AddOnce(names, &name, sizeof(name));
    return names;
  }
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(),
                                    &hints, &found)) {
    return absl::UnavailableError(gai_strerror(error));
  }
  for (const addrinfo* each = found; each; each = each->ai_next) {
    AddOnce(names, each->ai_addr, each->ai_addrlen);
  }
  freeaddrinfo(found);
  return names;
}

}  // namespace polaris
