#ifndef VIRTUAL_CARD_COMMAND_SCHEDULER_H_
#define VIRTUAL_CARD_COMMAND_SCHEDULER_H_

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "absl/status/statusor.h"
#include "base/mutex.h"
#include "virtual_card/card_backend.h"

namespace polaris::virtual_card {

// The driver's scheduler: gives each command to a free unit of its mask, oldest
// first. Thread-safe.
class CommandScheduler {
 public:
  // Commands that run one at a time, in the order of their submission. Once one
  // has failed, the rest fail without running.
  class Sequence {
    friend class CommandScheduler;

    // Guarded by the scheduler's lock.
    uint64_t submitted_ = 0;
    uint64_t ended_ = 0;
    bool failed_ = false;
  };

  struct Command {
    // For each unit of the mask, what it would run, or why it would fault.
    std::map<uint32_t, absl::StatusOr<DecodedLaunch>> launches;
    std::function<void(bool succeeded)> finish;
    // Null if the command waits for no other.
    std::shared_ptr<Sequence> sequence = nullptr;
    // Those that the kernel can reach besides its arguments.
    std::vector<std::shared_ptr<HostBankMemory>> host_only = {};
  };

  explicit CommandScheduler(CardBackend& backend) : backend_(backend) {}

  void Submit(Command command);
  bool idle() const;

  // Drops the commands that have not started. The scheduler must outlive those
  // that have.
  void Stop();

 private:
  struct WaitingCommand {
    Command command;
    // How many commands of its sequence come before it.
    uint64_t position = 0;
  };

  void StartCommands();
  // Returns false if no command can start.
  bool StartNextCommand();
  void Run(uint32_t unit, Command command);
  void Finish(const Command& command, bool succeeded);

  CardBackend& backend_;

  mutable Mutex mutex_;
  std::list<WaitingCommand> waiting_ ABSL_GUARDED_BY(mutex_);
  std::set<uint32_t> busy_units_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace polaris::virtual_card

#endif  // VIRTUAL_CARD_COMMAND_SCHEDULER_H_
