#ifndef SERVER_SCHEDULER_CARD_H_
#define SERVER_SCHEDULER_CARD_H_

#include <memory>
#include <optional>
#include <string>

#include "base/alarm.h"
#include "base/thread_pool.h"
#include "server/device/faults.h"
#include "server/memory/spare_slabs.h"
#include "server/scheduler/scheduler.h"

namespace polaris::server {

// A device with what the daemon keeps about it, whether or not it can be opened
// just now. Thread-safe. It outlives all sessions.
class Card {
 public:
  struct Options {
    std::string name;
    DeviceOpener open;
    // The card serves those that its device accepts.
    ApprovedXclbins xclbins = {};
    // If not null, this is loaded as soon as the device is open.
    std::shared_ptr<const ApprovedXclbin> preload = nullptr;
    // Host memory, which several cards may share.
    std::shared_ptr<Budget> host = std::make_shared<Budget>("", UINT64_MAX);
    Scheduler::Options scheduler = {};
    bool allow_faults = false;
    // All sessions are of one program, so none needs a reservation.
    bool is_private = false;
  };

  // Tries once to open the device, and goes on trying afterwards.
  explicit Card(Options options);
  // Waits for running kernels, but not for hung ones.
  ~Card();

  const std::string& name() const { return memory_.name(); }
  bool works() const { return state()->works && !memory_.lost(); }
  std::shared_ptr<const CardState> state() const { return programmer_.state(); }
  bool is_private() const { return is_private_; }
  DeviceMemory& memory() { return memory_; }
  SpareSlabs& spare_slabs() { return spare_slabs_; }
  Scheduler& scheduler() { return *scheduler_; }

  // Replaces the catalogue, once a move or reprogramming in progress has ended.
  void SetXclbins(ApprovedXclbins xclbins);

  // For an xclbin from outside the catalogue: tells `done`, on another thread,
  // whether the device accepts it. If so, buffers may be as large as its banks
  // for as long as the upload lives.
  void Admit(std::shared_ptr<const xclbin::Image> upload,
             absl::AnyInvocable<void(absl::Status)> done);

  absl::Status InjectFault(Faults::Kind kind, uint32_t at_launch);

 private:
  // Null unless Options::allow_faults.
  const std::shared_ptr<Faults> faults_;
  const bool is_private_;
  Alarm alarm_;
  DeviceMemory memory_;
  // Its tasks use the memory, and the members below may post to it as they end.
  WorkerThreads workers_;
  SpareSlabs spare_slabs_;
  Programmer programmer_;
  std::optional<Scheduler> scheduler_;
  // Moves buffers, and opens, checks and programs the device.
  std::optional<ThreadPool> mover_;
};

}  // namespace polaris::server

#endif  // SERVER_SCHEDULER_CARD_H_
