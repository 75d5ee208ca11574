#ifndef SERVER_SESSION_EXECUTOR_H_
#define SERVER_SESSION_EXECUTOR_H_

#include <atomic>
#include <memory>
#include <mutex>

#include "absl/functional/any_invocable.h"
#include "server/memory/heap.h"
#include "server/memory/steps.h"
#include "server/session/caller.h"
#include "server/session/handle_table.h"
#include "server/session/meter.h"
#include "server/session/room_maker.h"
#include "server/session/tenant.h"
#include "server/session/validator.h"
#include "server/session/workers.h"

namespace polaris::server {

// Holds one session's buffers, and checks and runs its commands. Thread-safe.
// Work in flight keeps it alive.
class Executor : public std::enable_shared_from_this<Executor> {
 public:
  // Called once, on any thread, perhaps inside Start(). The command no longer
  // holds any buffer. CANCELLED means that it was given up part way.
  using Done = absl::AnyInvocable<void(v1::Result)>;

  Executor(const Cards& cards, Workers& workers, RoomMaker& room_maker,
           std::shared_ptr<const Tenant> tenant,
           std::shared_ptr<Budget> buffers, uint64_t first_handle);

  // Returns soon: long work moves to other threads.
  void Start(std::shared_ptr<const v1::Command> command, Caller& caller,
             Done done);

  SessionId id() const { return id_; }
  const std::shared_ptr<SessionMeter>& meter() const { return meter_; }
  HandleTable::Totals held() const { return handles_.totals(); }
  const std::shared_ptr<SharedRegions>& regions() const { return regions_; }
  XclbinTable& xclbins() { return xclbins_; }
  // How much of `budget` its buffers, uploads and shared memory hold.
  uint64_t AmountOf(const Budget* budget) const;
  bool HasBuffersOn(const Card& card) const;

  // Gives up what has not finished, where that can be done, and releases all
  // buffers that are not in use. May take long.
  void Close();

 private:
  struct Job {
    std::shared_ptr<const v1::Command> command;
    Caller& caller;
    Done done;
  };

  void Run(const checked::Malloc& operation, Job& job);
  void Run(const checked::Free& operation, Job& job);
  void Run(checked::Fill operation, Job& job);
  void Run(checked::Copy operation, Job& job);
  void Run(checked::Upload operation, Job& job);
  void Run(checked::Download operation, Job& job);
  void Run(checked::SharedUpload operation, Job& job);
  void Run(checked::SharedDownload operation, Job& job);
  void Run(checked::Run operation, Job& job);

  std::shared_ptr<Heap> HeapOn(Card& card);
  // If memory is short, it tries again once paused sessions have made room.
  void Malloc(const checked::Malloc& operation, Done done);
  absl::StatusOr<uint64_t> Allocate(const checked::Malloc& operation);
  void RunSteps(bool brief, Steps steps, Done done);

  const Cards& cards_;
  Workers& workers_;
  RoomMaker& room_maker_;
  const std::shared_ptr<const Tenant> tenant_;
  const std::shared_ptr<SessionMeter> meter_ = tenant_->NewSessionMeter();
  const SessionId id_;
  const std::shared_ptr<Budget> buffers_;
  mutable std::mutex mutex_;
  absl::flat_hash_map<const Card*, std::shared_ptr<Heap>> heaps_;
  HandleTable handles_;
  XclbinTable xclbins_;
  const std::shared_ptr<SharedRegions> regions_;
  std::atomic<bool> closed_ = false;
};

}  // namespace polaris::server

#endif  // SERVER_SESSION_EXECUTOR_H_
