// Whether the daemons of POLARIS_SERVER can be used.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "cli/doctor/finding.h"
#include "client/remote/survey.h"
#include "subprocess/private_daemon.h"

namespace polaris::cli::doctor {
namespace {

Finding CheckDaemon(const internal::Answer& daemon,
                    const internal::Settings& settings) {
  if (!daemon.Welcome().ok()) {
    Finding finding = Finding::Of(internal::NobodyAnswers({daemon}));
    if (!UserNamesDaemons() && !daemon.status.ok()) {
      finding.next =
          "set POLARIS_SERVER, start polarisd, or get a private daemon with "
          "`polarisctl run -- PROGRAM`";
    }
    return finding;
  }
  const auto& devices = daemon.listing.devices();
  const auto working = std::ranges::count_if(
      devices, [](const v1::Device& each) { return each.problem().empty(); });
  const std::string text = absl::StrCat(
      daemon.server, " answers ",
      settings.tls_ca.path.empty() ? "in plaintext" : "over TLS",
      settings.tls_cert.path.empty() ? "" : " with a client certificate",
      settings.token.path.empty() ? "" : ", and accepts the token",
      "; it is release ", daemon.listing.daemon_version(), ", with ", working,
      " of ", devices.size(), " devices working");
  if (working > 0) return {true, text};
  return {false, text, "`polarisctl devices` says why"};
}

}  // namespace

Findings CheckDaemons() {
  const auto where = internal::ReadDestination({});
  if (!where.ok()) return {Finding::Of(where.status())};
  Findings findings;
  for (const internal::Answer& daemon : internal::Survey(*where)) {
    findings.push_back(CheckDaemon(daemon, where->settings));
  }
  return findings;
}

}  // namespace polaris::cli::doctor
