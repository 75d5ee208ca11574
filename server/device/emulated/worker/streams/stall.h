#ifndef SERVER_DEVICE_EMULATED_WORKER_STREAMS_STALL_H_
#define SERVER_DEVICE_EMULATED_WORKER_STREAMS_STALL_H_

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "server/device/emulated/worker/streams/design.h"

namespace polaris::server::emulated {

// A compute unit and all that it waits for, none of which can go on. It is
// valid while the design's mutex stays held.
class Stall {
 public:
  enum class Purpose {
    kJudge,
    // The unit's kernel has returned, so its tasks wait for no more input.
    kSettle,
  };

  // Returns nothing if any of them can go on.
  static std::optional<Stall> Find(Unit& unit, std::deque<Unit>& all,
                                   Purpose purpose);

  Instant since() const { return since_; }
  // The units whose launch could end it.
  const std::vector<const Unit*>& unlaunched() const { return unlaunched_; }
  bool has_pollers() const;

  // Does something that hardware would have done, and that was put off. Returns
  // false if there is nothing.
  bool Nudge(bool hopeless) const;

  // Says who waits for what.
  std::string Describe() const;

 private:
  Stall() = default;

  bool WidenStream() const;

  std::vector<Actor*> actors_;
  std::vector<const Unit*> unlaunched_;
  Instant since_;
};

}  // namespace polaris::server::emulated

#endif  // SERVER_DEVICE_EMULATED_WORKER_STREAMS_STALL_H_
