#ifndef SERVER_SCHEDULER_SHARES_H_
#define SERVER_SCHEDULER_SHARES_H_

#include <algorithm>
#include <chrono>
#include <map>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "server/scheduler/job.h"

namespace polaris::server {

// Start-time fair queueing of one resource among tenants: the tenant whose use
// divided by its weight is least goes next. Not thread-safe.
class Shares {
 public:
  double Use(TenantId tenant) const {
    const auto found = use_.find(tenant);
    return found == use_.end() ? present_ : found->second;
  }

  // The tenant begins to wait. Time that it did not want earns it no credit.
  void Arrive(TenantId tenant) {
    use_[tenant] = std::max(Use(tenant), present_);
  }

  void Serve(TenantId tenant) { present_ = std::max(Use(tenant), present_); }

  void Charge(const Owner& owner, Span time) {
    use_[owner.tenant] =
        Use(owner.tenant) +
        std::chrono::duration<double>(time).count() / owner.weight;
  }

 private:
  absl::flat_hash_map<TenantId, double> use_;
  // The most that a tenant had used when it was served.
  double present_ = 0;
};

// The shares of one card. They outlast each stay of an xclbin.
struct Accounts {
  Shares& Of(const xclbin::Image* image, size_t kernel) {
    return by_kernel[{image, kernel}];
  }

  Shares overall;
  std::map<std::pair<const xclbin::Image*, size_t>, Shares> by_kernel;
};

}  // namespace polaris::server

#endif  // SERVER_SCHEDULER_SHARES_H_
