// What `polarisctl doctor` finds out.
#ifndef CLI_DOCTOR_FINDING_H_
#define CLI_DOCTOR_FINDING_H_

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
};
using Findings = std::vector<Finding>;

// The checks of this machine. The first two load XRT into this process, and the
// others fork.
Findings CheckServingCards();
Findings CheckVitisHosts();
Findings CheckCompiler();
Findings CheckPocl();

// One finding for each daemon of POLARIS_SERVER. This starts threads.
Findings CheckDaemons();

}  // namespace polaris::cli::doctor

#endif  // CLI_DOCTOR_FINDING_H_
