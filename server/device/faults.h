#ifndef SERVER_DEVICE_FAULTS_H_
#define SERVER_DEVICE_FAULTS_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>

#include "base/mutex.h"
#include "server/device/device.h"

namespace polaris::server {

// Makes a device fail as a card can. One Faults object serves a device however
// often that is reopened. Thread-safe.
class Faults : public std::enable_shared_from_this<Faults> {
 public:
  enum class Kind { kHang, kReset, kUnplug, kPlug, kFailLoad };

  // The most faults that can wait to happen.
  static constexpr size_t kMostPending = 1024;

  // Returns an opener whose devices suffer these faults.
  DeviceOpener Wrap(DeviceOpener open);

  // See InjectFaultRequest in accelerator.proto.
  absl::Status Inject(Kind kind, uint32_t at_launch = 0);

 private:
  class FaultyDevice;
  class FaultyAllocation;

  void Apply(Kind kind) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Counts a launch, and returns whether it hangs.
  bool NextLaunchHangs();
  bool NextLoadFails();
  bool IsCountingLaunches();

  // A device is lost once this has changed since it was opened.
  std::atomic<uint64_t> resets_ = 0;
  Mutex mutex_;
  bool unplugged_ ABSL_GUARDED_BY(mutex_) = false;
  uint64_t launches_ ABSL_GUARDED_BY(mutex_) = 0;
  // Faults that wait, by the value of `launches_` at which they are due.
  std::multimap<uint64_t, Kind> scheduled_ ABSL_GUARDED_BY(mutex_);
  size_t failing_loads_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace polaris::server

#endif  // SERVER_DEVICE_FAULTS_H_
