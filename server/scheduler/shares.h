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
  double Use(TenantId tenant) const { return Of(tenant).use; }

  // The tenant begins to wait. Time that it did not want earns it no credit.
  void Arrive(TenantId tenant) {
    const Standing old = Of(tenant);
    standings_[tenant] = {std::max(old.use, present_),
                          std::max(old.start, present_)};
  }

  void Serve(TenantId tenant) {
    const double use = Use(tenant);
    standings_[tenant] = {use, use};
    present_ = std::max(use, present_);
  }

  // The tenant gets a unit that `waiter` wants too. A tenant that has kept to
  // one unit falls behind those that use several, and that is no credit either.
  void Pass(TenantId tenant, TenantId waiter) {
    Standing standing = Of(tenant);
    standing.use = std::max(standing.use, Of(waiter).start);
    standings_[tenant] = standing;
  }

  void Charge(const Owner& owner, Span time) {
    Standing standing = Of(owner.tenant);
    standing.use += std::chrono::duration<double>(time).count() / owner.weight;
    standings_[owner.tenant] = standing;
  }

 private:
  struct Standing {
    double use;
    // Its use when it was last served, or the present when it last arrived.
    double start;
  };

  Standing Of(TenantId tenant) const {
    const auto found = standings_.find(tenant);
    return found == standings_.end() ? Standing{present_, present_}
                                     : found->second;
  }

  absl::flat_hash_map<TenantId, Standing> standings_;
  // The most that a tenant had used when it was served.
  double present_ = 0;
};

// The shares and the totals of one card. They outlast each stay of an xclbin.
class Accounts {
 public:
  // Valid for as long as the xclbin lives.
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
