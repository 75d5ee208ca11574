#include "server/access/tenant_registry.h"

#include <openssl/crypto.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/files.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"

namespace polaris::server {
namespace {

constexpr uint64_t kLargestConfig = kMiB;
constexpr char kOwnerTenant[] = "default";
constexpr char kAnonymousTenant[] = "anonymous";

template <typename... Parts>
absl::Status Unknown(const Parts&... parts) {
  return absl::UnauthenticatedError(absl::StrCat(parts...));
}

absl::StatusOr<std::vector<TenantEntry>> ReadConfig(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string text, ReadWholeFile(path, kLargestConfig));
  return ParseConfig(text);
}

// These are no errors: refusing a file that takes away a tenant's last token
// would leave that token in force.
void WarnIfUnreachable(const TenantEntry& entry, bool client_ca) {
  for (const Credential& credential : entry.credentials) {
    if (client_ca || credential.kind != Credential::Kind::kCertificate) return;
  }
  Log(LogLevel::kWarning,
      absl::StrCat("nobody can be tenant ", entry.name, ": ",
                   entry.credentials.empty()
                       ? "it has no token_sha256 or certificate_name"
                       : "a certificate_name needs --tls_client_ca"));
}

}  // namespace

TenantRegistry::TenantRegistry(Policy policy) : policy_(std::move(policy)) {
  if (policy_.config.empty()) {
    owner_ = NewIdentity(kOwnerTenant, /*administrator=*/true);
  }
}

// It has the daemon's own limits, so that a lone user meets no lower ones.
std::shared_ptr<const Identity> TenantRegistry::NewIdentity(
    std::string tenant, bool administrator) const {
  return std::make_shared<Identity>(
      std::make_shared<Tenant>(std::move(tenant),
                               Tenant::Settings{.administrator = administrator,
                                                .upload = policy_.allow_upload},
                               &daemon_));
}

absl::Status TenantRegistry::Load() {
  if (owner_) return absl::OkStatus();
  absl::StatusOr<std::vector<TenantEntry>> entries = ReadConfig(policy_.config);
  if (!entries.ok()) {
    return Prefixed(entries.status(), "--config: ", policy_.config, ": ");
  }
  for (const TenantEntry& entry : *entries) {
    WarnIfUnreachable(entry, policy_.client_ca);
  }
  const size_t count = entries->size();
  Replace(*std::move(entries));
  Log(LogLevel::kInfo,
      absl::StrCat("read ", count, count == 1 ? " tenant" : " tenants",
                   " from ", policy_.config));
  return absl::OkStatus();
}

void TenantRegistry::Replace(std::vector<TenantEntry> entries) {
  MutexLock lock(mutex_);
  auto old_tenants = std::exchange(tenants_, {});
  auto old_identities = std::exchange(identities_, {});
  for (TenantEntry& entry : entries) {
    std::shared_ptr<Tenant>& tenant = tenants_[entry.name];
    tenant = std::move(old_tenants[entry.name]);
    if (tenant) {
      tenant->Update(std::move(entry.settings));
    } else {
      tenant = std::make_shared<Tenant>(entry.name, std::move(entry.settings),
                                        &daemon_);
    }
    for (const Credential& credential : entry.credentials) {
      const auto old = old_identities.find(credential);
      if (old != old_identities.end() && old->second->tenant() == tenant) {
        identities_.insert(old_identities.extract(old));
      } else {
        identities_[credential] = std::make_shared<Identity>(tenant);
      }
    }
  }
  for (const auto& [credential, identity] : old_identities) identity->Revoke();
}

TenantRegistry::Found TenantRegistry::Identify(const Evidence& evidence) const {
  const bool has_token = !evidence.authorization.empty();
  if (has_token && !policy_.tls && !evidence.on_this_machine) {
    return Unknown(
        "a token is not accepted in plaintext from another machine; the daemon "
        "needs --tls_cert and --tls_key, and this token should be replaced");
  }
  if (!policy_.authenticates()) return ByUnixUser(evidence.user);
  if (owner_) {
    if (evidence.certified) return owner_;
    return Unknown(
        "this daemon needs a client certificate; set POLARIS_TLS_CERT and "
        "POLARIS_TLS_KEY");
  }
  if (has_token) return ByToken(evidence.authorization);
  if (evidence.certified) return ByCertificate(evidence.certificate_names);
  return Anonymous(evidence.on_this_machine);
}

std::vector<std::shared_ptr<const Tenant>> TenantRegistry::Tenants() const {
  std::vector<std::shared_ptr<const Tenant>> all;
  if (owner_) all.push_back(owner_->tenant());
  MutexLock lock(mutex_);
  for (const auto& [name, tenant] : tenants_) all.push_back(tenant);
  for (const auto& [id, identity] : users_) all.push_back(identity->tenant());
  std::ranges::sort(all, {}, &Tenant::name);
  return all;
}

TenantRegistry::Found TenantRegistry::ByUnixUser(
    const std::optional<UnixUser>& user) const {
  if (user && user->id == geteuid()) return owner_;
  const std::optional<uid_t> id = user ? std::optional(user->id) : std::nullopt;
  MutexLock lock(mutex_);
  if (const auto known = users_.find(id); known != users_.end()) {
    return known->second;
  }
  if (users_.size() >= limits::kLocalUsers) {
    // Sessions and open calls keep their identity.
    std::erase_if(
        users_, [](const auto& each) { return each.second.use_count() == 1; });
  }
  if (users_.size() >= limits::kLocalUsers) {
    return Exhausted("past the limit of ", limits::kLocalUsers,
                     " Unix users at once");
  }
  auto identity = NewIdentity(user ? NameFor(*user) : kAnonymousTenant,
                              /*administrator=*/id == uid_t{0});
  return users_[id] = std::move(identity);
}

// No login name has a colon, so none is taken for a number.
std::string TenantRegistry::NameFor(const UnixUser& user) const {
  const bool taken = user.name == kOwnerTenant ||
                     user.name == kAnonymousTenant ||
                     std::ranges::any_of(users_, [&](const auto& each) {
                       return each.second->tenant()->name() == user.name;
                     });
  const bool plain =
      !user.name.empty() && std::ranges::all_of(user.name, absl::ascii_isgraph);
  return plain && !taken ? user.name : absl::StrCat("uid:", user.id);
}

TenantRegistry::Found TenantRegistry::ByToken(
    absl::string_view authorization) const {
  constexpr absl::string_view kScheme = "bearer ";
  if (!absl::StartsWithIgnoreCase(authorization, kScheme)) {
    return Unknown("the metadata entry `authorization` must be `Bearer TOKEN`");
  }
  const std::vector<std::string> hashes = TokenHashes(
      absl::StripAsciiWhitespace(authorization.substr(kScheme.size())));
  std::shared_ptr<const Identity> found;
  MutexLock lock(mutex_);
  // Every hash is compared in full, so the time taken tells nothing of them.
  for (const auto& [credential, identity] : identities_) {
    if (credential.kind != Credential::Kind::kToken) continue;
    for (const std::string& hash : hashes) {
      if (CRYPTO_memcmp(hash.data(), credential.value.data(), hash.size()) ==
          0) {
        found = identity;
      }
    }
  }
  if (found) return found;
  return Unknown("no tenant of this daemon has this token");
}

TenantRegistry::Found TenantRegistry::ByCertificate(
    const std::vector<std::string>& names) const {
  std::shared_ptr<const Identity> found;
  MutexLock lock(mutex_);
  for (const std::string& name : names) {
    const auto match = identities_.find({Credential::Kind::kCertificate, name});
    if (match == identities_.end()) continue;
    if (found && found->tenant() != match->second->tenant()) {
      return Unknown("the client certificate has names of two tenants, ",
                     found->tenant()->name(), " and ",
                     match->second->tenant()->name());
    }
    if (!found) found = match->second;
  }
  if (found) return found;
  return Unknown("no tenant of this daemon has a name of the client ",
                 "certificate: ", Quoted(absl::StrJoin(names, ", ")));
}

TenantRegistry::Found TenantRegistry::Anonymous(bool on_this_machine) const {
  MutexLock lock(mutex_);
  const auto match = identities_.find({Credential::Kind::kAnonymous, ""});
  if (match != identities_.end() &&
      (on_this_machine || policy_.allow_insecure)) {
    return match->second;
  }
  return Unknown(
      "this daemon needs a token; set POLARIS_TOKEN_FILE, or send the metadata "
      "entry `authorization: Bearer TOKEN`",
      policy_.client_ca ? "; or show a client certificate" : "");
}

}  // namespace polaris::server
