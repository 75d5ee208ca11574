#ifndef VIRTUAL_CARD_REMOTE_LAUNCHER_H_
#define VIRTUAL_CARD_REMOTE_LAUNCHER_H_

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/thread_pool.h"
#include "virtual_card/remote_memory.h"

namespace polaris::virtual_card {

// Runs the launches of one xclbin on a daemon. A thread of its own waits for
// each. Handing a launch to it and back can take longer than the launch, so if
// the kernel's last one was brief, the thread that starts the next waits for
// it, though no longer than POLARIS_BLOCKING_BRIEFLY does. Thread-safe.
class RemoteLauncher {
 public:
  // `name` is the daemon's name for the xclbin.
  RemoteLauncher(QueuePool& queues, xclbin::Metadata xclbin, std::string name);

  // Has the contract of server::Device::Start().
  void Start(DecodedLaunch launch, server::Device::Done done);

 private:
  struct Job {
    DecodedLaunch launch;
    server::Device::Done done;
    // See TrackLaunch().
    std::shared_ptr<const void> running;
    // These are set once it has been sent.
    std::optional<Instant> sent = {};
    absl::Status failure = {};
    std::optional<Queue> queue = {};
    Event event = {};
  };

  std::vector<Argument> ArgumentsOf(const DecodedLaunch& launch) const;
  KernelOptions OptionsOf(const DecodedLaunch& launch) const;
  // `mode` is one of polaris/c_api.h.
  void Send(Job& job, int mode);
  // Waits for a launch that has been sent, and reports its end.
  void Finish(Job job);

  QueuePool& queues_;
  const xclbin::Metadata xclbin_;
  const std::string name_;
  // By kernel.
  std::vector<std::atomic<bool>> was_brief_;
  // A thread for each compute unit.
  std::optional<ThreadPool> threads_;
};

}  // namespace polaris::virtual_card

#endif  // VIRTUAL_CARD_REMOTE_LAUNCHER_H_
