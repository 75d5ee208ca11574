// The file of tenants, which config.proto describes.
#ifndef SERVER_ACCESS_CONFIG_H_
#define SERVER_ACCESS_CONFIG_H_

#include <compare>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/tenant/tenant.h"

namespace polaris::server {

// What a caller presents to prove which tenant it is.
struct Credential {
  enum class Kind { kToken, kCertificate, kAnonymous };

  auto operator<=>(const Credential&) const = default;

  Kind kind;
  // The 32 bytes of a token's SHA-256, a certificate's name, or nothing.
  std::string value;
};

struct TenantEntry {
  std::string name;
  std::set<Credential> credentials;
  Tenant::Settings settings;
};

// Names and credentials are unique in the result. A failure names its line, and
// quotes nothing from the text, where someone may have pasted a token.
absl::StatusOr<std::vector<TenantEntry>> ParseConfig(absl::string_view text);

// The hashes that may stand for `token` in the file: of itself, and of itself
// with either line ending.
std::vector<std::string> TokenHashes(absl::string_view token);

}  // namespace polaris::server

#endif  // SERVER_ACCESS_CONFIG_H_
