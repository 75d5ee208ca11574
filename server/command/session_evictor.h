#ifndef SERVER_COMMAND_SESSION_EVICTOR_H_
#define SERVER_COMMAND_SESSION_EVICTOR_H_

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "server/scheduler/card.h"

namespace polaris::server {

// Ends paused sessions when others need what they hold. A session is paused if
// its client has been silent for its lease, but is still connected.
// Thread-safe.
class SessionEvictor {
 public:
  virtual ~SessionEvictor() = default;

  // Ends paused sessions, if that makes up for all the shortages that `failure`
  // lists. Tells `then`, on any thread and perhaps inside this call, whether
  // the request is now worth repeating.
  virtual void MakeRoom(const absl::Status& failure,
                        absl::AnyInvocable<void(bool)> then) = 0;

  // Whether a paused session has buffers on the card.
  virtual bool HasPausedSessionOn(const Card& card) = 0;
};

}  // namespace polaris::server

#endif  // SERVER_COMMAND_SESSION_EVICTOR_H_
