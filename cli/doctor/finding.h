// What `polarisctl doctor` finds out.
#ifndef CLI_DOCTOR_FINDING_H_
#define CLI_DOCTOR_FINDING_H_

#include <algorithm>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace polaris::cli::doctor {

struct Finding {
  // For a message that gives its advice after a semicolon, as the project's do.
  static Finding Of(const absl::Status& failure) {
    const std::string message(failure.message());
    const size_t advice = message.rfind("; ");
    if (advice == std::string::npos) return {false, message};
    return {false, message.substr(0, advice), message.substr(advice + 2)};
  }

  bool ok;
  std::string text;
  // What to do about it, if it is not ok.
  std::string next = {};
  // A check that could not run. It counts as ok.
  bool skipped = false;
};
using Findings = std::vector<Finding>;

struct Topic {
  bool ok() const { return std::ranges::all_of(findings, &Finding::ok); }

  const char* id;
  const char* title;
  Findings findings;
};

// The checks of this machine. The first two load XRT into this process, and the
// others fork.
Findings CheckServingCards();
Findings CheckVitisHosts();
Findings CheckCompiler();
Findings CheckPocl();

// One finding for each daemon of POLARIS_SERVER. This starts threads.
Findings CheckDaemons();

// Programs a card with the xclbin at `path`, checks it and times it. `bdf` is
// as ParseBdf() gives it. This takes a minute or two, and says on stderr what
// it is doing.
std::vector<Topic> TryCard(const std::string& bdf, const std::string& path);

}  // namespace polaris::cli::doctor

#endif  // CLI_DOCTOR_FINDING_H_
