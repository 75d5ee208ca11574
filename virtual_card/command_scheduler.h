#ifndef VIRTUAL_CARD_COMMAND_SCHEDULER_H_
#define VIRTUAL_CARD_COMMAND_SCHEDULER_H_

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <set>

#include "absl/status/statusor.h"
#include "base/mutex.h"
#include "virtual_card/card_backend.h"

namespace polaris::virtual_card {

// The driver's scheduler: gives each command to a free unit of its mask, oldest
// first. Thread-safe.
class CommandScheduler {
 public:
  struct Command {
    // For each unit of the mask, what it would run, or why it would fault.
    std::map<uint32_t, absl::StatusOr<DecodedLaunch>> launches;
    std::function<void(bool succeeded)> finish;
  };

  explicit CommandScheduler(CardBackend& backend) : backend_(backend) {}

  void Submit(Command command);
  bool idle() const;

  // Drops the commands that have not started. The scheduler must outlive those
  // that have.
  void Stop();

 private:
  void StartNextCommand();
  void Run(uint32_t unit, Command command);

  CardBackend& backend_;

  mutable Mutex mutex_;
  std::list<Command> waiting_ ABSL_GUARDED_BY(mutex_);
  std::set<uint32_t> busy_units_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace polaris::virtual_card

#endif  // VIRTUAL_CARD_COMMAND_SCHEDULER_H_
