#ifndef SERVER_SCHEDULER_HOLD_H_
#define SERVER_SCHEDULER_HOLD_H_

#include <string>

#include "absl/status/status.h"
#include "base/clock.h"
#include "server/scheduler/job.h"

namespace polaris::server {

// A reservation, as its card sees it.
struct Hold {
  enum class Stage {
    // Earlier launches end, and then the banks are emptied.
    kBeginning,
    kHeld,
    // The banks could not be emptied, so the card goes on serving everyone.
    kFailed,
    // The holder's launches end, and then the card is reprogrammed and wiped.
    kEnding,
  };

  // What the holder's sessions have in place of their tenant's id.
  TenantId tenant = {};
  // For people: the name of that tenant, and the session that has reserved.
  std::string holder;
  SessionId session = 0;
  Span duration{0};

  // The scheduler sets the rest.
  Stage stage = Stage::kBeginning;
  // An estimate, until the card is held.
  Instant until = {};
  absl::Status failure = {};
};

}  // namespace polaris::server

#endif  // SERVER_SCHEDULER_HOLD_H_
