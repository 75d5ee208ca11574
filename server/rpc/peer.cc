#include "server/rpc/peer.h"

#include <arpa/inet.h>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"

namespace polaris::server {
namespace {
constexpr char kUnix[] = "unix";
}  // namespace

Peer Peer::FromUri(absl::string_view uri) {
  if (absl::StartsWith(uri, kUnix)) return {kUnix};
  Peer peer;
  if (absl::ConsumePrefix(&uri, "fd:") && absl::SimpleAtoi(uri, &peer.port)) {
    return OfUnixSocket(peer.port);
  }
  const size_t colon = uri.rfind(':');
  absl::string_view host = uri.substr(0, colon);
  // The brackets of an IPv6 address are escaped, and a zone starts with % too.
  if (!(absl::ConsumePrefix(&host, "ipv4:") ||
        absl::ConsumePrefix(&host, "ipv6:%5B") ||
        absl::ConsumePrefix(&host, "ipv6:[")) ||
      !absl::SimpleAtoi(uri.substr(colon + 1), &peer.port)) {
    return {"unknown"};
  }
  peer.host = std::string(host.substr(0, host.find_first_of("%]")));
  return peer;
}

Peer Peer::FromName(const SocketName& name) {
  const std::string host = name.Host();
  // The port is in the same place in both families.
  return {host.substr(0, host.find('%')),
          ntohs(reinterpret_cast<const sockaddr_in*>(name.get())->sin_port)};
}

Peer Peer::OfUnixSocket(int descriptor) { return {kUnix, descriptor}; }

bool Peer::is_unix() const { return host == kUnix; }

bool Peer::on_this_machine() const {
  return is_unix() || host == "::1" || absl::StartsWith(host, "127.");
}

std::string Peer::ToString() const {
  return is_unix() ? "the Unix socket" : Address{"", host, port}.ToString();
}

}  // namespace polaris::server
