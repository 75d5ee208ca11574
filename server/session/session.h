#ifndef SERVER_SESSION_SESSION_H_
#define SERVER_SESSION_SESSION_H_

#include <atomic>
#include <chrono>
#include <memory>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "base/clock.h"
#include "base/mutex.h"
#include "server/command/caller.h"
#include "server/command/executor.h"
#include "server/command/sequencer.h"
#include "server/command/shared_memory.h"
#include "server/tenant/limits.h"
#include "server/tenant/meter.h"
#include "server/upload/uploads.h"

namespace polaris::server {

// One client's lease on buffers and queues. Thread-safe.
class Session : public std::enable_shared_from_this<Session> {
 public:
  // What all sessions share. A session keeps it alive until its last command
  // has ended.
  struct Environment {
    const Cards& cards;
    WorkerThreads& workers;
    SessionEvictor& evictor;
    Clock now;
    std::unique_ptr<Uploads> uploads = std::make_unique<Uploads>(now);
    std::unique_ptr<HandoverTickets> tickets =
        std::make_unique<HandoverTickets>(now);
  };

  Session(std::shared_ptr<const Environment> environment,
          const std::shared_ptr<const Tenant>& tenant,
          std::chrono::milliseconds lease, uint64_t first_handle,
          int client_process = 0, const CardView* reserved = nullptr);

  // Positive, and never reused. It names the session in the log and to
  // administrators, where the token must not appear.
  uint64_t id() const { return executor_->id(); }
  const std::string& name() const { return name_; }
  const SessionMeter& meter() const { return *executor_->meter(); }
  HandleTable::Totals held() const { return executor_->held(); }
  // How much of `budget` closing the session would give back.
  uint64_t AmountOf(const Budget* budget) const;
  bool HasBuffersOn(const Card& card) const {
    return executor_->HasBuffersOn(card);
  }

  Budget& arenas() const { return *tenant_->budgets().arenas; }

  std::chrono::milliseconds lease() const { return lease_; }

  const std::shared_ptr<const Tenant>& tenant() const { return tenant_; }
  const std::shared_ptr<SharedRegions>& regions() const {
    return executor_->regions();
  }
  const CardView& cards() const { return executor_->cards(); }
  XclbinTable& xclbins() { return executor_->xclbins(); }

  const Environment& environment() const { return *environment_; }
  WorkerThreads& workers() const { return environment_->workers; }

  // Counts memory that a call holds against the session.
  absl::StatusOr<Budget::Charge> Charge(uint64_t bytes) {
    return queued_bytes_->Take(bytes);
  }

  void Renew() { renewed_ = environment_->now(); }
  // The latest sign that its client is awake.
  Instant LastHeard() const;
  bool HasOpenCall() const;

  // A caller is attached for as long as its call lasts, so that Close() can end
  // it.
  absl::Status Attach(const std::shared_ptr<Caller>& caller);
  void Detach(const Caller& caller);

  // Takes a command from an attached caller. Returns whether the caller is now
  // owed one more result. A command with an order waits for Advance().
  absl::StatusOr<bool> Submit(std::shared_ptr<const v1::Command> message,
                              const std::shared_ptr<Caller>& caller);
  absl::StatusOr<bool> Submit(v1::Command command,
                              const std::shared_ptr<Caller>& caller) {
    return Submit(std::make_shared<v1::Command>(std::move(command)), caller);
  }
  absl::Status Acknowledge(const v1::CommandId& last, const Caller& caller) {
    return sequencer_->Acknowledge(last, caller);
  }
  // From now on, results of commands with an order have a Timing.
  void RecordTiming() { sequencer_->RecordTiming(); }
  void Advance() { sequencer_->Advance(); }

  // Ends all calls with `why`, and releases what is not in use. May take long.
  // Calls `done`, on any thread, once that memory has been wiped.
  void Close(
      const absl::Status& why, absl::AnyInvocable<void()> done = [] {});

 private:
  struct Attachment {
    std::shared_ptr<Caller> caller;
    Budget::Charge charge;
  };

  absl::Status RunAtOnce(const Command& command,
                         const std::shared_ptr<Caller>& caller);
  void ReleaseLease(const Caller& caller);

  const std::shared_ptr<const Environment> environment_;
  const std::shared_ptr<const Tenant> tenant_;
  const std::chrono::milliseconds lease_;
  const std::shared_ptr<Budget> queued_bytes_;
  const std::shared_ptr<Executor> executor_;
  const std::string name_;
  const std::shared_ptr<Sequencer> sequencer_;
  std::atomic<Instant> renewed_;

  mutable Mutex mutex_;
  absl::Status closed_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<const Caller*, Attachment> attached_
      ABSL_GUARDED_BY(mutex_);
  // Callers that wait for the device, and so cannot renew the lease.
  absl::flat_hash_set<const Caller*> holding_lease_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace polaris::server

#endif  // SERVER_SESSION_SESSION_H_
