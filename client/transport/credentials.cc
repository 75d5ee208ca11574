#include "client/transport/credentials.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "base/bytes.h"
#include "base/files.h"
#include "base/status.h"
#include "base/text.h"

namespace polaris::internal {
namespace {

// gRPC allows 8 KiB for all metadata of a call.
constexpr uint64_t kLongestToken = 4 * kKiB;
constexpr uint64_t kLargestPem = 4 * kMiB;

// A failure leaves the path out, since people paste the secret in its place.
absl::StatusOr<std::string> Read(const NamedFile& file, uint64_t limit) {
  if (file.path.empty()) return "";
  const absl::StatusOr<std::string> bytes = ReadWholeFile(file.path, limit);
  if (!bytes.ok()) {
    return Invalid("cannot read the file that ", file.setting,
                   " names: ", bytes.status().message());
  }
  const absl::string_view text =
      absl::StripAsciiWhitespace(WithoutByteOrderMark(*bytes));
  if (text.empty()) {
    return Invalid("the file that ", file.setting, " names is empty");
  }
  if (text.find('\0') != text.npos) {
    return Invalid("the file that ", file.setting,
                   " names is binary or UTF-16; it must be plain text");
  }
  return std::string(text);
}

}  // namespace

absl::StatusOr<Credentials> Credentials::Load(const Settings& settings) {
  if (settings.tls_cert.path.empty() != settings.tls_key.path.empty()) {
    return Invalid("set both POLARIS_TLS_CERT and POLARIS_TLS_KEY, or neither");
  }
  if (!settings.tls_cert.path.empty() && settings.tls_ca.path.empty()) {
    return Invalid(settings.tls_cert.setting,
                   " needs POLARIS_TLS_CA too, to check the daemon against");
  }
  Credentials loaded;
  ASSIGN_OR_RETURN(loaded.token, LoadToken(settings));
  ASSIGN_OR_RETURN(loaded.ca, Read(settings.tls_ca, kLargestPem));
  ASSIGN_OR_RETURN(loaded.cert, Read(settings.tls_cert, kLargestPem));
  ASSIGN_OR_RETURN(loaded.key, Read(settings.tls_key, kLargestPem));
  return loaded;
}

absl::StatusOr<std::string> Credentials::LoadToken(const Settings& settings) {
  ASSIGN_OR_RETURN(std::string token, Read(settings.token, kLongestToken));
  // gRPC aborts the process on metadata that is not printable ASCII.
  if (!std::all_of(token.begin(), token.end(), absl::ascii_isgraph)) {
    return Invalid("the file that ", settings.token.setting,
                   " names must hold one word of ASCII, the token");
  }
  return token;
}

}  // namespace polaris::internal
