#ifndef SERVER_DEVICE_XRT_LAUNCHER_H_
#define SERVER_DEVICE_XRT_LAUNCHER_H_

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <tuple>
#include <vector>

#include "server/device/device.h"
#include "server/device/xrt/api.h"
#include "server/device/xrt/health.h"

namespace polaris::server::xrt_backend {

// Owns the loaded design, starts its kernels, and has one thread that waits for
// them all. Thread-safe.
class Launcher {
 public:
  struct Job {
    size_t kernel = 0;
    size_t unit = 0;
    // As Command::Start() takes them.
    std::vector<std::string> values;
    // Let go before `done` is called.
    std::vector<std::shared_ptr<Allocation>> allocations;
    Device::Done done;
  };

  explicit Launcher(Health& health);
  // Ends the jobs that still run, with a failure.
  ~Launcher();

  // Gives up the design, unless a job runs.
  bool Unload();
  void Adopt(std::shared_ptr<const xclbin::Image> xclbin,
             std::unique_ptr<Design> design);

  // These need a design, and stay valid until Unload().
  Design& design() const;
  const xclbin::Metadata& metadata() const;

  // For a client's launch. It may have to wait behind a helper.
  void Start(Job job);

  // For a job of the back end's own, whose caller means to wait. Returns false,
  // and leaves `job` alone, if the unit is busy or that wait could not end.
  bool TryStartHelper(Job& job);

 private:
  // A kernel, a unit, and whether it is for helpers.
  using Slot = std::tuple<size_t, size_t, bool>;

  struct Loaded {
    std::shared_ptr<const xclbin::Image> xclbin;
    std::unique_ptr<Design> design;
    std::map<Slot, std::unique_ptr<Command>> commands;
  };

  // Releases the lock.
  void Submit(std::unique_lock<std::mutex> lock, Job job, bool helper);
  void Watch();
  void Discard(std::unique_ptr<Loaded> loaded, bool in_use);

  Health& health_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::unique_ptr<Loaded> loaded_;
  // Only the watcher removes jobs, so it can use their commands with no lock.
  std::map<Slot, Job> running_;
  Slot newest_;
  bool stopping_ = false;
  // A job was given up on, and may still run.
  bool forsaken_ = false;

  std::thread watcher_;
};

}  // namespace polaris::server::xrt_backend

#endif  // SERVER_DEVICE_XRT_LAUNCHER_H_
