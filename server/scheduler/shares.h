#ifndef SERVER_SCHEDULER_SHARES_H_
#define SERVER_SCHEDULER_SHARES_H_

#include <algorithm>
#include <chrono>
#include <map>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "server/scheduler/activity.h"
#include "server/scheduler/job.h"

namespace polaris::server {

// Start-time fair queueing of one resource among tenants: the tenant whose use
// divided by its weight is least goes next. Not thread-safe.
class Shares {
 public:
  // Seconds of use, divided by the tenant's weight.
  double Use(TenantId tenant) const { return Find(tenant).use; }

  // The tenant begins to wait. Time that it did not want earns it no credit.
  void Arrive(TenantId tenant) {
    Standing& own = Edit(tenant);
    own = {std::max(own.use, virtual_time_),
           std::max(own.start, virtual_time_)};
  }

  void Serve(TenantId tenant) {
    Standing& own = Edit(tenant);
    own.start = own.use;
    virtual_time_ = std::max(own.use, virtual_time_);
  }

  // The tenant gets a unit that `waiter` wants too. A tenant that has kept to
  // one unit has used less than those on several, but that earns it no credit.
  void Overtake(TenantId tenant, TenantId waiter) {
    Edit(tenant).use = std::max(Use(tenant), Find(waiter).start);
  }

  void Charge(const LaunchOwner& owner, Span time) {
    Edit(owner.tenant).use +=
        std::chrono::duration<double>(time).count() / owner.weight;
  }

 private:
  struct Standing {
    double use;
    // Its use when it was last served, or the virtual time when it arrived.
    double start;
  };

  Standing Find(TenantId tenant) const {
    const auto found = standings_.find(tenant);
    return found == standings_.end() ? Standing{virtual_time_, virtual_time_}
                                     : found->second;
  }
  Standing& Edit(TenantId tenant) {
    return standings_
        .try_emplace(tenant, Standing{virtual_time_, virtual_time_})
        .first->second;
  }

  absl::flat_hash_map<TenantId, Standing> standings_;
  // The most that a tenant had used when it was served. Newcomers start here.
  double virtual_time_ = 0;
};

// The shares and the totals of one card. They outlast each stay of an xclbin.
class Accounts {
 public:
  // The shares of one kernel's units. They last as long as the xclbin does.
  Shares& Of(const ApprovedXclbin& xclbin, size_t kernel) {
    const auto [found, added] = by_image_.try_emplace(xclbin.image);
    std::vector<Shares>& by_kernel = found->second;
    if (added) {
      by_kernel.resize(xclbin.metadata().kernels.size());
      std::erase_if(by_image_,
                    [](const auto& each) { return each.first.expired(); });
    }
    return by_kernel[kernel];
  }

  Shares& overall() { return overall_; }
  Activity& totals() { return totals_; }

 private:
  Shares overall_;
  Activity totals_;
  std::map<std::weak_ptr<const xclbin::Image>, std::vector<Shares>,
           std::owner_less<>>
      by_image_;
};

}  // namespace polaris::server

#endif  // SERVER_SCHEDULER_SHARES_H_
