#include "client/transport/carrier.h"

#include <algorithm>

#include "absl/time/clock.h"
#include "base/status.h"

namespace polaris::internal {

absl::Duration PauseAfter(int failures) {
  if (failures == 0) return absl::ZeroDuration();
  return absl::Milliseconds(4 << std::min(failures, 6));
}

absl::Status Backoff::PauseOrGiveUp(const absl::Status& failure) {
  constexpr int kFewestTries = 8;
  if (failures_ == 0) failing_since_ = SteadyNow();
  const absl::Duration failing = absl::FromChrono(SteadyNow() - failing_since_);
  if (failures_ >= kFewestTries && failing > absl::Minutes(1)) {
    return carrier_.Lose(absl::StrCat(
        "a command has made no progress in ", failures_, " tries and ",
        absl::ToInt64Seconds(failing), " s: ", failure.message()));
  }
  absl::SleepFor(PauseAfter(failures_++));
  return carrier_.Check();
}

absl::Status Backoff::Pause() {
  failing_since_ = SteadyNow();
  return PauseOrGiveUp(absl::OkStatus());
}

absl::Status CallWithRetries(Carrier& carrier, const char* method,
                             const google::protobuf::MessageLite& request,
                             google::protobuf::MessageLite& response) {
  for (Backoff backoff(carrier);;) {
    ASSIGN_OR_RETURN(const auto channel, carrier.GetChannel(Route::kCommands));
    absl::Status status = channel->Call(method, {}, request, response);
    RETURN_IF_ERROR(carrier.Report(*channel, status));
    if (!IsConnectionFailure(status)) return status;
    RETURN_IF_ERROR(backoff.PauseOrGiveUp(status));
  }
}

}  // namespace polaris::internal
