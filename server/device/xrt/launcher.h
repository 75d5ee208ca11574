#ifndef SERVER_DEVICE_XRT_LAUNCHER_H_
#define SERVER_DEVICE_XRT_LAUNCHER_H_

#include <deque>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "base/mutex.h"
#include "server/device/device.h"
#include "server/device/xrt/card_process.h"

namespace polaris::server::xrt_backend {

// Sends launches to a card's process, and has one thread that hears of their
// ends. Starting a launch never waits for the process. Thread-safe.
class Launcher {
 public:
  // What one launch passes to its kernel.
  struct Arguments {
    // One for each of the kernel's parameters, where a buffer's is its address,
    // and then one for each hidden parameter.
    std::vector<std::string> values;
    // Released before `done` is called.
    std::vector<std::shared_ptr<Allocation>> allocations;
  };

  // A launch, or a run of them. See Device::StartRun().
  struct Request {
    // Releases the allocations, settles if that is due, and calls `done`.
    void Finish(absl::Status status) &&;

    uint32_t kernel = 0;
    uint32_t unit = 0;
    // Those that are not known to have ended.
    std::vector<Arguments> launches;
    Device::Done done;
    // Null unless it is a run that has not settled.
    Device::Progress progress = nullptr;
  };

  explicit Launcher(CardProcess& process);
  // Ends the process, and so the requests that still run.
  ~Launcher();

  bool idle() const;

  // Starts a client's launch, which may have to wait behind a helper kernel.
  void Start(Request request);

  // See Device::ShortenRun().
  void ShortenRun(uint32_t kernel, uint32_t unit);

  // Starts a copy kernel that the caller will wait for. Returns false, and
  // leaves `request` alone, if the unit is busy or the caller is the thread
  // that would have to report the end.
  bool TryStartHelper(Request& request);

  // Sends the launches for which the socket had no room. The end of any launch
  // does that too.
  void SendWaiting();

 private:
  // Takes `request` only if it starts.
  absl::Status Submit(Request& request, bool helper)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void SendWaitingLocked() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Listen();
  void ReportProgress(const wire::LaunchNews& news);

  CardProcess& process_;

  mutable Mutex mutex_;
  std::map<wire::Slot, Request> running_ ABSL_GUARDED_BY(mutex_);
  std::deque<std::string> unsent_ ABSL_GUARDED_BY(mutex_);

  std::thread listener_;
};

}  // namespace polaris::server::xrt_backend

#endif  // SERVER_DEVICE_XRT_LAUNCHER_H_
