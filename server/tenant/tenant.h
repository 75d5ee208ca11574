#ifndef SERVER_TENANT_TENANT_H_
#define SERVER_TENANT_TENANT_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/budget.h"
#include "base/mutex.h"
#include "server/memory/tenant_id.h"
#include "server/tenant/limits.h"
#include "server/tenant/meter.h"

namespace polaris::server {

// The budgets of a tenant, or of the whole daemon.
struct Budgets {
  // They start with the daemon's limits. `whose` is such as "in this daemon".
  explicit Budgets(absl::string_view whose, const Budgets* parent = nullptr) {
    const auto make = [&](std::shared_ptr<Budget> Budgets::*budget,
                          absl::string_view what, uint64_t limit) {
      this->*budget =
          std::make_shared<Budget>(absl::StrCat(what, " ", whose), limit,
                                   parent ? parent->*budget : nullptr);
    };
    make(&Budgets::sessions, "sessions", limits::kSessions);
    make(&Budgets::buffers, "buffers", limits::kBuffers);
    make(&Budgets::queued_bytes, "bytes queued", limits::kQueuedBytes);
    make(&Budgets::calls, "open calls", limits::kCalls);
    make(&Budgets::shared_regions, "regions of shared memory",
         limits::kSharedRegions);
    make(&Budgets::shared_bytes, "bytes of shared memory",
         limits::kSharedBytes);
    make(&Budgets::arenas, "bytes of arenas",
         parent ? limits::kArenaBytesPerTenant : limits::kArenaBytes);
    lease_calls = std::make_shared<Budget>(
        absl::StrCat("open calls that renew or close sessions ", whose),
        limits::kLeaseCalls);
    latencies =
        parent ? parent->latencies : std::make_shared<LatenciesByKind>();
  }

  std::shared_ptr<Budget> sessions, buffers, queued_bytes, calls;
  std::shared_ptr<Budget> shared_regions, shared_bytes;
  // For batches that are parsed into arenas. See server/rpc/batch.h.
  std::shared_ptr<Budget> arenas;
  // Calls that renew or close sessions. If they counted as `calls`, reaching
  // that limit would let every idle session expire.
  std::shared_ptr<Budget> lease_calls;
  // One for the whole daemon, since a histogram is a hundred time series.
  std::shared_ptr<LatenciesByKind> latencies;
};

// Someone whose sessions share quotas and a turn at the cards. Thread-safe.
class Tenant {
 public:
  struct Settings {
    bool MayUse(const std::string& xclbin) const {
      return xclbins.empty() || xclbins.contains(xclbin);
    }

    // The quota of device memory, on all devices together.
    uint64_t memory = UINT64_MAX;
    // Its share of the cards' time, relative to other tenants. Positive.
    uint32_t weight = 1;
    // The xclbins that the tenant may use; empty for all.
    std::set<std::string> xclbins = {};
    bool administrator = false;
    bool upload = false;
    uint64_t sessions = limits::kSessions;
    uint64_t buffers = limits::kBuffers;
    uint64_t queued_bytes = limits::kQueuedBytes;
    uint64_t calls = limits::kCalls;
    uint64_t shared_regions = limits::kSharedRegions;
    uint64_t shared_bytes = limits::kSharedBytes;
    std::chrono::milliseconds max_reservation = limits::kLongestReservation;
  };

  // What it holds also counts against `daemon`.
  Tenant(std::string name, Settings settings, const Budgets* daemon = nullptr)
      : name_(std::move(name)),
        memory_(std::make_shared<Budget>(
            absl::StrCat("bytes of device memory for tenant ", name_), 0)),
        budgets_("for tenant " + name_, daemon) {
    Update(std::move(settings));
  }

  TenantId id() const { return id_; }
  const std::string& name() const { return name_; }
  const std::shared_ptr<Budget>& memory() const { return memory_; }
  const Budgets& budgets() const { return budgets_; }
  TenantMeter& meter() const { return *meter_; }

  std::shared_ptr<SessionMeter> NewSessionMeter() const {
    return std::make_shared<SessionMeter>(meter_, budgets_.latencies);
  }

  std::shared_ptr<const Settings> settings() const {
    MutexLock lock(mutex_);
    return settings_;
  }

  // Open sessions follow the new settings.
  void Update(Settings settings) {
    MutexLock lock(mutex_);
    memory_->SetLimit(settings.memory);
    budgets_.sessions->SetLimit(settings.sessions);
    budgets_.buffers->SetLimit(settings.buffers);
    budgets_.queued_bytes->SetLimit(settings.queued_bytes);
    budgets_.calls->SetLimit(settings.calls);
    budgets_.shared_regions->SetLimit(settings.shared_regions);
    budgets_.shared_bytes->SetLimit(settings.shared_bytes);
    settings_ = std::make_shared<const Settings>(std::move(settings));
  }

 private:
  const TenantId id_ = NewTenantId();
  const std::string name_;
  const std::shared_ptr<Budget> memory_;
  const Budgets budgets_;
  const std::shared_ptr<TenantMeter> meter_ = std::make_shared<TenantMeter>();
  mutable Mutex mutex_;
  std::shared_ptr<const Settings> settings_ ABSL_GUARDED_BY(mutex_);
};

// One credential of a tenant, such as one of its tokens. Thread-safe.
class Identity {
 public:
  explicit Identity(std::shared_ptr<Tenant> tenant)
      : tenant_(std::move(tenant)) {}

  const std::shared_ptr<Tenant>& tenant() const { return tenant_; }

  // Fails once the identity is revoked. A table that removes revoked identities
  // calls this under its own lock before adding one, so that it misses none.
  absl::Status Check() const {
    if (!revoked_) return absl::OkStatus();
    return absl::UnauthenticatedError(absl::StrCat(
        "the operator has revoked this access to tenant ", tenant_->name()));
  }
  void Revoke() { revoked_ = true; }

 private:
  const std::shared_ptr<Tenant> tenant_;
  std::atomic<bool> revoked_ = false;
};

}  // namespace polaris::server

#endif  // SERVER_TENANT_TENANT_H_
