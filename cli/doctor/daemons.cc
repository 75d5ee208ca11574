// Whether the daemons of POLARIS_SERVER can be used.
#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "cli/doctor/finding.h"
#include "polaris/admin.h"
#include "subprocess/private_daemon.h"

namespace polaris::cli::doctor {
namespace {

bool IsSet(const char* variable) {
  return !absl::StripAsciiWhitespace(
              absl::NullSafeStringView(std::getenv(variable)))
              .empty();
}

Finding CheckDaemon(const DaemonInfo& daemon) {
  if (!daemon.refusal.empty()) {
    Finding finding = Finding::Of(absl::UnavailableError(daemon.advice));
    if (!UserNamesDaemons() && !daemon.answered) {
      finding.next =
          "set POLARIS_SERVER, start polarisd, or get a private daemon with "
          "`polarisctl run -- PROGRAM`";
    }
    return finding;
  }
  const auto working = std::ranges::count_if(
      daemon.devices,
      [](const DeviceInfo& each) { return each.problem.empty(); });
  const std::string text = absl::StrCat(
      daemon.server, " answers ",
      IsSet("POLARIS_TLS_CA") ? "over TLS" : "in plaintext",
      IsSet("POLARIS_TLS_CERT") ? " with a client certificate" : "",
      IsSet("POLARIS_TOKEN_FILE") ? ", and accepts the token" : "",
      "; it is release ", daemon.version, ", with ", working, " of ",
      daemon.devices.size(), " devices working");
  if (working > 0) return {true, text};
  return {false, text, "`polarisctl devices` says why"};
}

}  // namespace

Findings CheckDaemons() {
  Findings findings;
  try {
    for (const RemoteDaemon& daemon : FindDaemons().daemons)
      findings.push_back(CheckDaemon(daemon.info()));
  } catch (const Error& error) {
    findings.push_back(Finding::Of(absl::UnavailableError(error.what())));
  }
  return findings;
}

}  // namespace polaris::cli::doctor
