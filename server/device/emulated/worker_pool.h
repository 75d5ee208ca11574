#ifndef SERVER_DEVICE_EMULATED_WORKER_POOL_H_
#define SERVER_DEVICE_EMULATED_WORKER_POOL_H_

#include <compare>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "absl/status/statusor.h"
#include "base/thread_pool.h"
#include "server/device/device.h"
#include "server/device/emulated/worker.h"
#include "xclbin/packed.h"

namespace polaris::server::emulated {

// The workers of one device, within its limits on their number and memory. A
// session has one for each compute unit that it uses, whatever is loaded
// meanwhile, so its statics last and nobody else sees them. Thread-safe.
class WorkerPool {
 public:
  static constexpr size_t kMostWorkers = xclbin::kMaxPackedUnits;

  // The place of one worker.
  class Seat {
   public:
    // Null until the first launch has started one. For whoever took the seat.
    std::unique_ptr<Worker> worker;

   private:
    friend class WorkerPool;
    struct Key {
      auto operator<=>(const Key&) const = default;

      uint64_t session;
      const xclbin::Image* xclbin;
      size_t kernel;
      size_t unit;
    };

    Key key_ = {};
    // Keeps the key from coming to mean another xclbin.
    std::shared_ptr<const xclbin::Image> xclbin_;
    bool taken_ = false;
    uint64_t memory_ = 0;
    // Why its worker was ended with state in it, until the session is told.
    std::string loss_;
  };

  // `memory` is for the heaps, stacks and statics of all workers together.
  explicit WorkerPool(uint64_t memory) : memory_limit_(memory) {}

  // The seat of the first of the launch's allowed units that its session is not
  // using, or null if it uses all. That need not be the unit which runs it,
  // since other sessions decide which are idle. Fails, once, if the seat's
  // statics were lost.
  absl::StatusOr<Seat*> Take(const std::shared_ptr<const xclbin::Image>& xclbin,
                             const Launch& launch);
  // With no worker in it, the seat is given up.
  void Return(Seat& seat);

  // Records the memory of a taken seat's worker. While all together have too
  // much, idle workers with no state end, and then the largest. Fails if that
  // is this one.
  absl::Status CheckMemory(Seat& seat, uint64_t bytes);

  // These end idle workers, on another thread.
  void Forget(uint64_t session);
  void EndStateless();

 private:
  // These need the lock.
  // Null if each idle one has state. Of the others, the longest idle.
  Seat* FindStateless() const;
  void Evict(Seat& seat, std::string why);
  void EndWorker(Seat& seat);

  const uint64_t memory_limit_;

  std::mutex mutex_;
  std::map<Seat::Key, Seat> seats_;
  // Those that are taken or have a worker, the longest idle first.
  std::list<Seat*> occupied_;
  uint64_t memory_ = 0;
  // Waits for workers to die.
  ThreadPool reaper_{1};
};

}  // namespace polaris::server::emulated

#endif  // SERVER_DEVICE_EMULATED_WORKER_POOL_H_
