#include "client/pool/options.h"

#include <arpa/inet.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <set>
#include <thread>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text.h"
#include "proto/errors.h"

namespace polaris::internal {
namespace {

// More would bury the advice that follows them.
constexpr size_t kFailuresShown = 8;

absl::string_view Setting(const ClientOptions& options, const char* name) {
  if (options.ignore_environment) return {};
  return absl::StripAsciiWhitespace(
      absl::NullSafeStringView(std::getenv(name)));
}

// Commas, line ends and spaces all separate, but a socket's path may have
// spaces.
std::vector<std::string> SplitList(absl::string_view list) {
  std::vector<std::string> items;
  for (const absl::string_view part :
       absl::StrSplit(list, absl::ByAnyChar(",\r\n"))) {
    const char* path = nullptr;
    for (const absl::string_view word :
         absl::StrSplit(part, absl::ByAnyChar(" \t"), absl::SkipEmpty())) {
      const bool begins_path = absl::StartsWithIgnoreCase(word, "unix:");
      if (path != nullptr && !begins_path) {
        items.back().assign(path, word.data() + word.size());
        continue;
      }
      if (begins_path) path = word.data();
      items.emplace_back(word);
    }
  }
  return items;
}

absl::StatusOr<std::vector<Address>> ParseList(absl::string_view list) {
  list = absl::StripAsciiWhitespace(WithoutByteOrderMark(list));
  if (list.empty()) list = kDefaultAddress;
  std::vector<Address> servers;
  std::set<std::string> seen;
  for (const std::string& item : SplitList(list)) {
    ASSIGN_OR_RETURN(Address address, Address::Parse(item));
    // The resolver would take it for an IPv4 address.
    if (std::all_of(item.begin(), item.end(), absl::ascii_isdigit)) {
      return Invalid(Quoted(item), " is a port with no host; write HOST:PORT");
    }
    if (!seen.insert(address.ToString()).second) continue;
    if (servers.size() == kMostServers) {
      return Invalid("the list is past the limit of ", kMostServers,
                     " servers; use a name that has many addresses");
    }
    servers.push_back(std::move(address));
  }
  if (servers.empty()) {
    return Invalid(Quoted(list), " names no server; write HOST:PORT, or leave ",
                   "it empty for ", kDefaultAddress);
  }
  return servers;
}

absl::StatusOr<std::vector<Address>> Servers(const ClientOptions& options) {
  if (!options.server.empty()) return ParseList(options.server);
  auto servers = ParseList(Setting(options, "POLARIS_SERVER"));
  if (!servers.ok()) return Prefixed(servers.status(), "POLARIS_SERVER: ");
  return servers;
}

absl::StatusOr<absl::Duration> Lease(const ClientOptions& options) {
  if (options.lease.count() < 0) return Invalid("the lease is negative");
  const absl::string_view setting = Setting(options, "POLARIS_LEASE");
  if (options.lease.count() > 0 || setting.empty()) {
    return absl::FromChrono(options.lease);
  }
  absl::StatusOr<absl::Duration> lease = ParseDuration(setting);
  if (!lease.ok()) return Prefixed(lease.status(), "POLARIS_LEASE: ");
  return lease;
}

absl::StatusOr<absl::Duration> DnsWait(const ClientOptions& options) {
  const absl::string_view setting = Setting(options, "POLARIS_DNS_WAIT");
  if (setting.empty()) return kDefaultDnsWait;
  absl::StatusOr<absl::Duration> wait = ParseDurationOrZero(setting);
  if (!wait.ok()) return Prefixed(wait.status(), "POLARIS_DNS_WAIT: ");
  return wait;
}

// One core can encrypt far less than a fast network carries, and each
// connection takes a core at both ends.
absl::StatusOr<unsigned> CopyConnections(const ClientOptions& options,
                                         bool tls) {
  constexpr unsigned kMostByDefault = 8;
  const absl::string_view setting =
      Setting(options, "POLARIS_COPY_CONNECTIONS");
  if (setting.empty()) {
    return tls ? std::clamp(std::thread::hardware_concurrency() / 2, 1U,
                            kMostByDefault)
               : 1;
  }
  unsigned count = 0;
  if (absl::SimpleAtoi(setting, &count) && count >= 1 &&
      count <= kMostCopyConnections)
    return count;
  return Invalid("POLARIS_COPY_CONNECTIONS is ", Quoted(setting),
                 ", but must be a number from 1 to ", kMostCopyConnections);
}

// The path is made absolute, since the file is read again at each reconnection.
NamedFile File(const ClientOptions& options, const std::string& option,
               const char* field, const char* variable) {
  const std::string path =
      option.empty() ? std::string(Setting(options, variable)) : option;
  if (path.empty()) return {};
  std::error_code error;
  const std::string whole = std::filesystem::absolute(path, error);
  return {option.empty() ? variable : absl::StrCat("ClientOptions::", field),
          error ? path : whole};
}

// Whether a daemon is there, and has said no.
bool IsRefusal(const absl::Status& status) {
  return absl::IsResourceExhausted(status) ||
         absl::IsFailedPrecondition(status) ||
         absl::IsUnauthenticated(status) || absl::IsPermissionDenied(status) ||
         DetailOf(status).has_value();
}

}  // namespace

absl::StatusOr<PoolOptions> ReadPoolOptions(const ClientOptions& options) {
  ASSIGN_OR_RETURN(std::vector<Address> servers, Servers(options));
  ASSIGN_OR_RETURN(const absl::Duration lease, Lease(options));
  ASSIGN_OR_RETURN(const absl::Duration dns_wait, DnsWait(options));
  const std::string reservation =
      options.reservation.empty()
          ? std::string(Setting(options, "POLARIS_RESERVATION"))
          : options.reservation;
  if (!std::ranges::all_of(reservation, absl::ascii_isxdigit)) {
    return Invalid(
        "POLARIS_RESERVATION, or the option that stands for it, is not the "
        "token of a reservation");
  }
  const NamedFile tls_ca =
      File(options, options.tls_ca, "tls_ca", "POLARIS_TLS_CA");
  ASSIGN_OR_RETURN(const unsigned copy_connections,
                   CopyConnections(options, !tls_ca.path.empty()));
  return PoolOptions{
      std::move(servers),
      {lease, std::string(Setting(options, "POLARIS_XCLBIN")),
       File(options, options.token_file, "token_file", "POLARIS_TOKEN_FILE"),
       tls_ca, File(options, options.tls_cert, "tls_cert", "POLARIS_TLS_CERT"),
       File(options, options.tls_key, "tls_key", "POLARIS_TLS_KEY"),
       reservation, copy_connections},
      dns_wait};
}

bool IsLone(const Address& server) {
  const std::string& host = server.host;
  in_addr unused{};
  return server.is_unix() || absl::StrContains(host, ':') ||
         inet_aton(host.c_str(), &unused) != 0 ||
         absl::EqualsIgnoreCase(host, "localhost") ||
         absl::EqualsIgnoreCase(host, "localhost.");
}

absl::Status NoSession(std::vector<DaemonFailure> failures) {
  for (const DaemonFailure& each : failures) {
    // The fault is in our own files, whichever daemon is asked.
    if (absl::IsInvalidArgument(each.status)) return each.status;
  }
  std::stable_partition(failures.begin(), failures.end(), [](const auto& each) {
    return IsRefusal(each.status);
  });
  const auto& [server, first] = failures[0];
  if (IsRefusal(first) && failures.size() == 1) {
    return Prefixed(first, "no session with ", server, ": ");
  }
  std::string all;
  for (size_t i = 0; i < std::min(failures.size(), kFailuresShown); ++i) {
    absl::StrAppend(&all, i == 0 ? "" : " or ", failures[i].server, " (",
                    failures[i].status.message(), ")");
  }
  if (failures.size() > kFailuresShown) {
    absl::StrAppend(&all, " or ", failures.size() - kFailuresShown, " more");
  }
  if (IsRefusal(first)) return {first.code(), "no session with " + all};
  return absl::UnavailableError(absl::StrCat(
      "no daemon answers at ", all,
      "; start polarisd, set POLARIS_SERVER, or use `polarisctl run`"));
}

}  // namespace polaris::internal
