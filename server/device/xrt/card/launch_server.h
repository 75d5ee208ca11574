#ifndef SERVER_DEVICE_XRT_CARD_LAUNCH_SERVER_H_
#define SERVER_DEVICE_XRT_CARD_LAUNCH_SERVER_H_

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "server/device/xrt/card/card_health.h"
#include "server/device/xrt/card/xrt_card.h"
#include "server/device/xrt/card_protocol.h"

namespace polaris::server::xrt_backend {

// Serves the launch socket, with one thread that starts kernels and one that
// waits for them all and continues runs. It lasts as long as the process.
class LaunchServer {
 public:
  LaunchServer(const XrtDesign& design, CardHealth& health);

  // Does not return while XRT is stuck in starting or asking after a kernel.
  void AwaitXrt() { MutexLock lock(mutex_); }

 private:
  // A launch, or a run of them.
  struct Run {
    XrtCommand& command;
    // The values of each launch.
    std::vector<std::vector<std::string>> launches;
    // When those that have started did.
    std::vector<Instant> starts = {};
    // The last of those that the daemon has been told of.
    size_t reported = 0;
    // Whether it may start no more launches, and the daemon knows that.
    bool settled = false;

    absl::Status StartNext();
    // Adds the starts that are news to the daemon.
    void TellProgress(wire::LaunchNews& news);
    // Rounded up, and positive.
    std::chrono::milliseconds TimeToSettle() const;
  };
  // What the daemon must be told of a run.
  struct Change {
    wire::LaunchNews news;
    absl::Status status;
  };

  void StartLaunches();
  void ShortenRun(const wire::Slot& slot);
  void WatchLaunches();
  // Starts the run's next launch if it is time for that.
  static std::optional<Change> Advance(const wire::Slot& slot, Run& run);
  // `result` is that of the run's last launch, if it has ended.
  static Change Settle(const wire::Slot& slot, Run& run,
                       const std::optional<absl::Status>& result);
  void Report(Change change) ABSL_LOCKS_EXCLUDED(mutex_);

  const XrtDesign& design_;
  CardHealth& health_;

  Mutex mutex_;
  CondVar started_;
  // Only the watcher takes a slot out of `running_`, so it can use that slot's
  // command with no lock.
  std::map<wire::Slot, XrtCommand> commands_ ABSL_GUARDED_BY(mutex_);
  std::map<wire::Slot, Run> running_ ABSL_GUARDED_BY(mutex_);
  wire::Slot newest_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace polaris::server::xrt_backend

#endif  // SERVER_DEVICE_XRT_CARD_LAUNCH_SERVER_H_
