// Asks all daemons of a pool about their devices, at once and with no session.
#ifndef CLIENT_POOL_SURVEY_H_
#define CLIENT_POOL_SURVEY_H_

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "base/clock.h"
#include "client/pool/options.h"
#include "client/transport/channel.h"
#include "polaris/v1/accelerator.pb.h"

namespace polaris::internal {

// Each entry of a list has an equal share of these. Of a name with more
// addresses, each process uses a random sample.
inline constexpr size_t kMostAddresses = 128;

// What one daemon said, or why it said nothing.
struct SurveyReply {
  // OK if it would give a session.
  absl::Status CheckAccepting() const;
  // Whether time ran out, for the daemon or for the look-up.
  bool IsSilence() const { return absl::IsDeadlineExceeded(status); }
  // Whether the address came from a name, and so perhaps from a DNS cache.
  bool WasLookedUp() const {
    return endpoint.name.size > 0 && !IsLone(endpoint.address);
  }
  // What was asked, in a form that the next survey shares.
  std::string Key() const {
    return endpoint.name.size > 0 ? endpoint.Uri() : server;
  }

  // For people.
  std::string server;
  // Its `name` is empty if the look-up failed.
  Endpoint endpoint{};
  absl::Status status;
  // These three are set if `status` is OK. The channel is for further calls.
  v1::ListDevicesResponse listing{};
  std::shared_ptr<Channel> channel{};
  Span took{};
};

// At least one answer, in the order of the list, and one for each daemon
// however many addresses it has. Takes at most kDialTimeout, and waits only
// briefly for the rest once a daemon has offered a working device. It then
// hardly waits at all for those whose keys are in `silent`.
std::vector<SurveyReply> Survey(const PoolOptions& where,
                                std::set<std::string> silent = {});

// The error for a survey in which no daemon would give a session.
absl::Status NobodyAnswers(const std::vector<SurveyReply>& answers);

}  // namespace polaris::internal

#endif  // CLIENT_POOL_SURVEY_H_
