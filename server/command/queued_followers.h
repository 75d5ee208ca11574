#ifndef SERVER_COMMAND_QUEUED_FOLLOWERS_H_
#define SERVER_COMMAND_QUEUED_FOLLOWERS_H_

#include <string>
#include <utility>
#include <vector>

#include "server/command/scope.h"
#include "server/command/sequencer.h"

namespace polaris::server {

v1::Result ResultOfLaunch(LaunchResult ran);

// Validates a launch's successors for the scheduler, and answers those that
// have run with it.
class QueuedFollowers final : public Followers {
 public:
  // `successors` keeps the session's scope and meter alive.
  QueuedFollowers(Sequencer::Successors successors, Card& card,
                  const Scope& scope, SessionMeter& meter)
      : successors_(std::move(successors)),
        card_(card),
        scope_(scope),
        meter_(meter) {}

  std::vector<Binding> Take(const LaunchPlan& plan, size_t most) override;
  void OnProgress(const std::string& unit, Instant arrived,
                  std::span<const Instant> starts) override;

 private:
  const Sequencer::Successors successors_;
  Card& card_;
  const Scope scope_;
  SessionMeter& meter_;
};

}  // namespace polaris::server

#endif  // SERVER_COMMAND_QUEUED_FOLLOWERS_H_
