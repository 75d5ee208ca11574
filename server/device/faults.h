#ifndef SERVER_DEVICE_FAULTS_H_
#define SERVER_DEVICE_FAULTS_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

#include "server/device/device.h"

namespace polaris::server {

// Makes a device fail as a card can. It outlasts the device's reopenings, as a
// slot outlasts its card. Thread-safe.
class Faults : public std::enable_shared_from_this<Faults> {
 public:
  enum class Kind { kHang, kReset, kUnplug, kPlug, kFailLoad };

  // The most that can wait to happen.
  static constexpr size_t kMostPending = 1024;

  // Opens devices that suffer these faults.
  DeviceOpener Wrap(DeviceOpener open);

  // See InjectFaultRequest in accelerator.proto.
  absl::Status Inject(Kind kind, uint32_t at_launch = 0);

 private:
  class FaultyDevice;
  class FaultyAllocation;

  // Needs the lock.
  void Strike(Kind kind);
  // Counts a launch, and returns whether it hangs.
  bool NextLaunchHangs();
  bool NextLoadFails();

  // A device is lost once this has changed since it was opened.
  std::atomic<uint64_t> resets_ = 0;
  std::mutex mutex_;
  bool unplugged_ = false;
  uint64_t launches_ = 0;
  std::multimap<uint64_t, Kind> by_launch_;
  size_t failing_loads_ = 0;
};

}  // namespace polaris::server

#endif  // SERVER_DEVICE_FAULTS_H_
