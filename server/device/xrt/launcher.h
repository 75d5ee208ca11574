#ifndef SERVER_DEVICE_XRT_LAUNCHER_H_
#define SERVER_DEVICE_XRT_LAUNCHER_H_

#include <map>
#include <memory>
#include <string>
#include <thread>
#include <tuple>
#include <vector>

#include "base/mutex.h"
#include "server/device/device.h"
#include "server/device/xrt/card_health.h"
#include "server/device/xrt/xrt_card.h"

namespace polaris::server::xrt_backend {

// Owns the loaded design, starts its kernels, and has one thread that waits for
// them all. Thread-safe.
class Launcher {
 public:
  // One run of a kernel on a compute unit.
  struct Request {
    size_t kernel = 0;
    size_t unit = 0;
    // As XrtCommand::Start() takes them.
    std::vector<std::string> values;
    // Released before `done` is called.
    std::vector<std::shared_ptr<Allocation>> allocations;
    Device::Done done;
  };

  explicit Launcher(CardHealth& health);
  // Ends the requests that still run, with a failure.
  ~Launcher();

  // Gives up the design. Returns false, and keeps it, if a request may still
  // run.
  bool Unload();
  void SetDesign(std::shared_ptr<const xclbin::Image> xclbin,
                 std::unique_ptr<XrtDesign> design);

  // These need a design, and stay valid until Unload().
  XrtDesign& design() const;
  const xclbin::Metadata& metadata() const;

  // Starts a client's launch, which may have to wait behind a helper kernel.
  void Start(Request request);

  // Starts a fill or copy kernel that the caller will wait for. Returns false,
  // and leaves `request` alone, if the unit is busy or the caller is the thread
  // that would have to report the end.
  bool TryStartHelper(Request& request);

 private:
  // A kernel, a unit, and whether it is for helpers.
  using Slot = std::tuple<size_t, size_t, bool>;

  struct Loaded {
    std::shared_ptr<const xclbin::Image> xclbin;
    std::unique_ptr<XrtDesign> design;
    std::map<Slot, XrtCommand> commands;
  };

  // Takes `request` only if it starts.
  absl::Status Submit(Request& request, bool helper)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Wakes the watcher, or ends a request that Submit() did not start.
  void AfterSubmit(Request& request, const absl::Status& status)
      ABSL_LOCKS_EXCLUDED(mutex_);
  void Watch();
  void Discard(std::unique_ptr<Loaded> loaded, bool in_use);

  CardHealth& health_;

  mutable Mutex mutex_;
  CondVar changed_;
  std::unique_ptr<Loaded> loaded_ ABSL_GUARDED_BY(mutex_);
  // Only the watcher removes requests, so it can use their commands with no
  // lock.
  std::map<Slot, Request> running_ ABSL_GUARDED_BY(mutex_);
  Slot newest_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  // A request was given up on, and may still run.
  bool abandoned_request_ ABSL_GUARDED_BY(mutex_) = false;

  std::thread watcher_;
};

}  // namespace polaris::server::xrt_backend

#endif  // SERVER_DEVICE_XRT_LAUNCHER_H_
