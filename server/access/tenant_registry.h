#ifndef SERVER_ACCESS_TENANT_REGISTRY_H_
#define SERVER_ACCESS_TENANT_REGISTRY_H_

#include <sys/types.h>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "server/access/config.h"

namespace polaris::server {

// A user of this machine.
struct UnixUser {
  uid_t id;
  // Empty if it has none.
  std::string name;
};

// The daemon's tenants, and the credentials that identify each. Thread-safe.
class TenantRegistry {
 public:
  // How the daemon was started.
  struct Policy {
    // The file of tenants. With none, all who have a client certificate are the
    // tenant "default". With no client CA either, that tenant is the daemon's
    // own user, each other Unix user is a tenant too, and callers of no known
    // user are the tenant "anonymous".
    std::string config;
    bool tls = false;
    bool client_ca = false;
    bool allow_insecure = false;
    // Whether tenants may upload xclbins when there is no config.
    bool allow_upload = false;

    bool authenticates() const { return !config.empty() || client_ca; }
  };

  // What is known of a caller.
  struct Evidence {
    bool on_this_machine = false;
    // The metadata entry; empty if there is none.
    absl::string_view authorization = {};
    // Whether TLS has verified a certificate, and the names in it.
    bool certified = false;
    std::vector<std::string> certificate_names = {};
    // Whose socket the call came from, if that is on this machine.
    std::optional<UnixUser> user = std::nullopt;
  };

  // With a config, the registry has no tenants before Load().
  explicit TenantRegistry(Policy policy);

  // Reads the config, if there is one. Tenants that are still listed take their
  // new settings, and credentials that are no longer listed are revoked. A
  // failure changes nothing.
  absl::Status Load();

  // Fails with UNAUTHENTICATED. A credential that is wrong is never passed over
  // for a weaker one.
  absl::StatusOr<std::shared_ptr<const Identity>> Identify(
      const Evidence& evidence) const;

  // In order of name. Names come from the operator, never from a client.
  std::vector<std::shared_ptr<const Tenant>> Tenants() const;
  const Budgets& daemon() const { return daemon_; }

 private:
  using Found = absl::StatusOr<std::shared_ptr<const Identity>>;

  void Replace(std::vector<TenantEntry> entries);
  Found ByToken(absl::string_view authorization) const;
  Found ByCertificate(const std::vector<std::string>& names) const;
  Found Anonymous(bool on_this_machine) const;
  Found ByUnixUser(const std::optional<UnixUser>& user) const;
  std::shared_ptr<const Identity> NewIdentity(std::string tenant,
                                              bool administrator) const;
  std::string NameFor(const UnixUser& user) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Policy policy_;
  const Budgets daemon_{"in this daemon"};
  // The tenant "default". Null if there is a config.
  std::shared_ptr<const Identity> owner_;

  mutable Mutex mutex_;
  std::map<std::string, std::shared_ptr<Tenant>> tenants_
      ABSL_GUARDED_BY(mutex_);
  std::map<Credential, std::shared_ptr<Identity>> identities_
      ABSL_GUARDED_BY(mutex_);
  // Each is made at its user's first call. An unknown user is "anonymous".
  mutable std::map<std::optional<uid_t>, std::shared_ptr<const Identity>> users_
      ABSL_GUARDED_BY(mutex_);
};

}  // namespace polaris::server

#endif  // SERVER_ACCESS_TENANT_REGISTRY_H_
