#ifndef BASE_ADDRESS_H_
#define BASE_ADDRESS_H_

#include <sys/socket.h>

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace polaris {

inline constexpr int kDefaultPort = 7410;
inline constexpr char kDefaultAddress[] = "localhost:7410";

// What bind() and connect() take.
struct SocketName {
  const sockaddr* get() const {
    return reinterpret_cast<const sockaddr*>(&storage);
  }
  int family() const { return storage.ss_family; }
  // For an IP socket: its address in numbers. A mapped IPv4 address is given as
  // that.
  std::string Host() const;
  bool IsLoopback() const {
    return Host() == "::1" || Host().starts_with("127.");
  }

  sockaddr_storage storage;
  socklen_t size;
};

// Where a daemon listens: a Unix socket, or a host and port.
struct Address {
  // Reads "unix:PATH", "HOST:PORT", "[IPV6]:PORT", or a host alone, which has
  // the default port.
  static absl::StatusOr<Address> Parse(absl::string_view text);

  bool is_unix() const { return !path.empty(); }
  // In the form that Parse() reads.
  std::string ToString() const;
  // Returns one or more distinct socket names. May wait long for DNS.
  absl::StatusOr<std::vector<SocketName>> Resolve() const;

  std::string path;
  std::string host;
  int port = kDefaultPort;
};

}  // namespace polaris

#endif  // BASE_ADDRESS_H_
