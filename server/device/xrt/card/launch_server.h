#ifndef SERVER_DEVICE_XRT_CARD_LAUNCH_SERVER_H_
#define SERVER_DEVICE_XRT_CARD_LAUNCH_SERVER_H_

#include <map>
#include <set>

#include "base/mutex.h"
#include "server/device/xrt/card/card_health.h"
#include "server/device/xrt/card/xrt_card.h"
#include "server/device/xrt/card_protocol.h"

namespace polaris::server::xrt_backend {

// Serves the launch socket, with one thread that starts kernels and one that
// waits for them all. It lasts as long as the process.
class LaunchServer {
 public:
  LaunchServer(const XrtDesign& design, CardHealth& health);

  // Does not return while XRT is stuck in starting or asking after a kernel.
  void AwaitXrt() { MutexLock lock(mutex_); }

 private:
  void StartLaunches();
  void WatchLaunches();
  void ReportEnd(const wire::Slot& slot, absl::Status status)
      ABSL_LOCKS_EXCLUDED(mutex_);

  const XrtDesign& design_;
  CardHealth& health_;

  Mutex mutex_;
  CondVar started_;
  // Only the watcher takes a slot out of `running_`, so it can use that slot's
  // command with no lock.
  std::map<wire::Slot, XrtCommand> commands_ ABSL_GUARDED_BY(mutex_);
  std::set<wire::Slot> running_ ABSL_GUARDED_BY(mutex_);
  wire::Slot newest_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace polaris::server::xrt_backend

#endif  // SERVER_DEVICE_XRT_CARD_LAUNCH_SERVER_H_
