#ifndef SERVER_SESSION_TENANT_H_
#define SERVER_SESSION_TENANT_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/budget.h"

namespace polaris::server {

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
  };

  Tenant(std::string name, Settings settings)
      : name_(std::move(name)),
        memory_(std::make_shared<Budget>(
            absl::StrCat("bytes of device memory for tenant ", name_), 0)) {
    Update(std::move(settings));
  }

  const std::string& name() const { return name_; }
  const std::shared_ptr<Budget>& memory() const { return memory_; }

  std::shared_ptr<const Settings> settings() const {
    std::lock_guard lock(mutex_);
    return settings_;
  }

  // Open sessions follow the new settings.
  void Update(Settings settings) {
    std::lock_guard lock(mutex_);
    memory_->SetLimit(settings.memory);
    settings_ = std::make_shared<const Settings>(std::move(settings));
  }

 private:
  const std::string name_;
  const std::shared_ptr<Budget> memory_;
  mutable std::mutex mutex_;
  std::shared_ptr<const Settings> settings_;
};

}  // namespace polaris::server

#endif  // SERVER_SESSION_TENANT_H_
