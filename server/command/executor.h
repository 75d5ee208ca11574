#ifndef SERVER_COMMAND_EXECUTOR_H_
#define SERVER_COMMAND_EXECUTOR_H_

#include <atomic>
#include <memory>
#include <optional>

#include "absl/functional/any_invocable.h"
#include "base/mutex.h"
#include "server/command/address_table.h"
#include "server/command/caller.h"
#include "server/command/emulated_registers.h"
#include "server/command/handle_table.h"
#include "server/command/sequencer.h"
#include "server/command/session_evictor.h"
#include "server/command/validator.h"
#include "server/memory/heap.h"
#include "server/memory/steps.h"
#include "server/memory/worker_threads.h"
#include "server/tenant/meter.h"
#include "server/tenant/tenant.h"

namespace polaris::server {

// Holds one session's buffers, and checks and runs its commands. Thread-safe.
// Work in flight keeps it alive.
class Executor : public std::enable_shared_from_this<Executor> {
 public:
  // Called once, on any thread, perhaps inside Start(). The command no longer
  // holds any buffer. CANCELLED means that it was given up part way.
  using Done = absl::AnyInvocable<void(v1::Result)>;

  Executor(const CardView& cards, WorkerThreads& workers,
           SessionEvictor& evictor, std::shared_ptr<const Tenant> tenant,
           std::shared_ptr<Budget> buffers, uint64_t first_handle,
           int client_process);

  // Returns soon: long work moves to other threads. A launch may take some of
  // its `successors` along.
  void Start(const Command& command, Caller& caller, Done done,
             std::optional<Sequencer::Successors> successors = std::nullopt);

  SessionId id() const { return id_; }
  const std::shared_ptr<SessionMeter>& meter() const { return meter_; }
  HandleTable::Totals held() const { return handles_.totals(); }
  const std::shared_ptr<SharedRegions>& regions() const { return regions_; }
  const CardView& cards() const { return cards_; }
  XclbinTable& xclbins() { return xclbins_; }
  // How much of `budget` its buffers, uploads and shared memory hold.
  uint64_t AmountOf(const Budget* budget) const;
  bool HasBuffersOn(const Card& card) const;

  // Gives up what has not finished, where that can be done, and releases all
  // buffers that are not in use. That may take long. Calls `done`, on any
  // thread, once their memory has been wiped.
  void Close(absl::AnyInvocable<void()> done);

 private:
  void Run(const checked::Malloc& operation, Done done);
  void Run(const checked::Free& operation, Done done);
  void Run(checked::MemoryWork work, Done done);
  void Run(checked::Run operation, Done done);
  void Run(const checked::AccessRegister& operation, Done done);
  void Run(checked::FixAddress operation, Done done);
  void StartByRegisters(EmulatedRegisters::Start start);

  Scope scope() { return {cards_, handles_, xclbins_, *regions_, *tenant_}; }
  LaunchOwner owner() const;

  std::shared_ptr<Heap> HeapOn(Card& card);
  absl::StatusOr<uint64_t> Allocate(const checked::Malloc& operation);
  // Returns nothing if it would have to wait for the device, or fail.
  std::optional<uint64_t> AllocateAtOnce(const checked::Malloc& operation);
  // Tries again once spare slabs, or else paused sessions, have made room.
  void OnAllocationFailed(checked::Malloc operation,
                          const absl::Status& failure, Done done);

  const CardView cards_;
  WorkerThreads& workers_;
  SessionEvictor& evictor_;
  const std::shared_ptr<const Tenant> tenant_;
  const std::shared_ptr<SessionMeter> meter_ = tenant_->NewSessionMeter();
  // The tenant's, unless the session is of a reservation.
  const TenantId tenant_id_ = cards_.reserved ? cards_.holder : tenant_->id();
  const SessionId id_;
  // See Launch::client_process.
  const int client_process_;
  const std::shared_ptr<Budget> buffers_;
  mutable Mutex mutex_;
  // No heap is ever removed.
  absl::flat_hash_map<const Card*, std::shared_ptr<Heap>> heaps_
      ABSL_GUARDED_BY(mutex_);
  HandleTable handles_;
  AddressTable addresses_{handles_};
  EmulatedRegisters registers_{addresses_};
  XclbinTable xclbins_;
  const std::shared_ptr<SharedRegions> regions_;
  std::atomic<bool> closed_ = false;
};

}  // namespace polaris::server

#endif  // SERVER_COMMAND_EXECUTOR_H_
