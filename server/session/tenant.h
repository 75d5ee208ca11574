#ifndef SERVER_SESSION_TENANT_H_
#define SERVER_SESSION_TENANT_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/budget.h"
#include "server/memory/tenant_id.h"
#include "server/session/limits.h"
#include "server/session/meter.h"

namespace polaris::server {

// What a tenant, or the whole daemon, holds of the things that are limited.
struct Holdings {
  // They start with the daemon's limits. `whose` is such as "in this daemon".
  explicit Holdings(absl::string_view whose, const Holdings* parent = nullptr) {
    const auto make = [&](std::shared_ptr<Budget> Holdings::*budget,
                          absl::string_view what, uint64_t limit) {
      this->*budget =
          std::make_shared<Budget>(absl::StrCat(what, " ", whose), limit,
                                   parent ? parent->*budget : nullptr);
    };
    make(&Holdings::sessions, "sessions", limits::kSessions);
    make(&Holdings::buffers, "buffers", limits::kBuffers);
    make(&Holdings::queued_bytes, "bytes queued", limits::kQueuedBytes);
    make(&Holdings::calls, "open calls", limits::kCalls);
    make(&Holdings::shared_regions, "regions of shared memory",
         limits::kSharedRegions);
    make(&Holdings::shared_bytes, "bytes of shared memory",
         limits::kSharedBytes);
    make(&Holdings::arenas, "bytes of arenas",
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
  // Apart from `calls`, or reaching that limit would end every idle session.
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

    // On all devices together.
    uint64_t memory = UINT64_MAX;
    // Positive.
    uint32_t weight = 1;
    // The names of those it may use; empty for all.
    std::set<std::string> xclbins = {};
    bool administrator = false;
    bool upload = false;
    uint64_t sessions = limits::kSessions;
    uint64_t buffers = limits::kBuffers;
    uint64_t queued_bytes = limits::kQueuedBytes;
    uint64_t calls = limits::kCalls;
    uint64_t shared_regions = limits::kSharedRegions;
    uint64_t shared_bytes = limits::kSharedBytes;
  };

  // What it holds also counts against `daemon`.
  Tenant(std::string name, Settings settings, const Holdings* daemon = nullptr)
      : name_(std::move(name)),
        memory_(std::make_shared<Budget>(
            absl::StrCat("bytes of device memory for tenant ", name_), 0)),
        holdings_("for tenant " + name_, daemon) {
    Update(std::move(settings));
  }

  TenantId id() const { return id_; }
  const std::string& name() const { return name_; }
  const std::shared_ptr<Budget>& memory() const { return memory_; }
  const Holdings& holdings() const { return holdings_; }
  TenantMeter& meter() const { return *meter_; }

  std::shared_ptr<SessionMeter> NewSessionMeter() const {
    return std::make_shared<SessionMeter>(meter_, holdings_.latencies);
  }

  std::shared_ptr<const Settings> settings() const {
    std::lock_guard lock(mutex_);
    return settings_;
  }

  // Open sessions follow the new settings.
  void Update(Settings settings) {
    std::lock_guard lock(mutex_);
    memory_->SetLimit(settings.memory);
    holdings_.sessions->SetLimit(settings.sessions);
    holdings_.buffers->SetLimit(settings.buffers);
    holdings_.queued_bytes->SetLimit(settings.queued_bytes);
    holdings_.calls->SetLimit(settings.calls);
    holdings_.shared_regions->SetLimit(settings.shared_regions);
    holdings_.shared_bytes->SetLimit(settings.shared_bytes);
    settings_ = std::make_shared<const Settings>(std::move(settings));
  }

 private:
  static inline std::atomic<uint64_t> tenants_made_ = 0;

  const TenantId id_{++tenants_made_};
  const std::string name_;
  const std::shared_ptr<Budget> memory_;
  const Holdings holdings_;
  const std::shared_ptr<TenantMeter> meter_ = std::make_shared<TenantMeter>();
  mutable std::mutex mutex_;
  std::shared_ptr<const Settings> settings_;
};

// One way to be a tenant, such as one of its tokens. Thread-safe.
class Identity {
 public:
  explicit Identity(std::shared_ptr<Tenant> tenant)
      : tenant_(std::move(tenant)) {}

  const std::shared_ptr<Tenant>& tenant() const { return tenant_; }

  // Whoever keeps something for an identity checks this under the lock that it
  // later sweeps with, so that nothing slips in behind the sweep.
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

#endif  // SERVER_SESSION_TENANT_H_
