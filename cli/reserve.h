// polarisctl run --reserve
#ifndef CLI_RESERVE_H_
#define CLI_RESERVE_H_

#include <functional>

#include "absl/status/statusor.h"
#include "polaris/reservation.h"

namespace polaris::cli {

// Waits for a card, and then calls `run` in a child process whose environment
// leads to that card. Gives the card back when that child and all that it has
// started have ended. Returns an exit status. Call it before the library has
// started any thread.
absl::StatusOr<int> RunWithReservation(
    ReserveOptions options, const std::function<absl::StatusOr<int>()>& run);

}  // namespace polaris::cli

#endif  // CLI_RESERVE_H_
