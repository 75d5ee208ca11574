#ifndef SERVER_UPLOAD_UPLOADS_H_
#define SERVER_UPLOAD_UPLOADS_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "base/budget.h"
#include "base/clock.h"
#include "base/mutex.h"
#include "server/catalogue/approved_xclbin.h"
#include "server/tenant/limits.h"
#include "server/tenant/tenant.h"

namespace polaris::server {

// Fails with PERMISSION_DENIED unless the tenant may upload just now.
absl::Status CheckMayUpload(const Tenant& tenant);

// The xclbins that tenants have uploaded. Each tenant sees only its own, and is
// charged for each once. Thread-safe.
class Uploads {
 public:
  // After so long without a byte, an upload is aborted when the next begins.
  static constexpr auto kStallTime = std::chrono::seconds(30);

  struct Charge {
    uint64_t AmountOf(const Budget* budget) const {
      return count.AmountOf(budget) + bytes.AmountOf(budget);
    }

    Budget::Charge count, bytes;
  };
  // An xclbin that sessions keep. Destroying it may take long.
  struct Kept {
    std::shared_ptr<const ApprovedXclbin> xclbin;
    Charge charge;
  };
  // An upload that is still arriving. Only Uploads touches its members.
  struct Pending {
    Charge charge;
    Instant heard;
    std::function<void(const absl::Status&)> abort;
  };

  explicit Uploads(Clock now) : now_(std::move(now)) { CountAgainst(nullptr); }

  // Makes uploads count against `host` too. Call it before any other function.
  void CountAgainst(std::shared_ptr<Budget> host);

  // Charges the tenant for an upload before its bytes arrive. `abort` is
  // called, on any thread, if the upload stalls and so loses this reservation.
  absl::StatusOr<std::shared_ptr<Pending>> Reserve(
      const std::shared_ptr<const Tenant>& tenant, uint64_t size,
      std::function<void(const absl::Status&)> abort);
  // Records that more bytes have come, so the upload has not stalled.
  void NoteProgress(Pending& room);
  // If the tenant already has the same content, returns that copy instead.
  absl::StatusOr<std::shared_ptr<const Kept>> Add(
      const std::shared_ptr<const Tenant>& tenant,
      std::shared_ptr<const ApprovedXclbin> xclbin, Pending& room);

  // Null unless a session of the tenant keeps the xclbin, or a card has it
  // loaded. That saves a program's next run the transfer and the reprogramming.
  absl::StatusOr<std::shared_ptr<const Kept>> Find(
      const std::shared_ptr<const Tenant>& tenant, const Digest& sha256);

 private:
  struct Known {
    std::weak_ptr<const ApprovedXclbin> xclbin;
    std::weak_ptr<const Kept> held;
  };
  struct TenantUploads {
    absl::StatusOr<Charge> Take(uint64_t size) const;

    std::shared_ptr<Budget> count, bytes;
    std::map<Digest, Known> by_content;
  };

  void EndStalled();
  // Whether uploads on their way hold all that `failure` was short of.
  bool PendingUploadsHoldAll(const absl::Status& failure) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  TenantUploads& UploadsOf(const std::shared_ptr<const Tenant>& tenant)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  static absl::StatusOr<std::shared_ptr<const Kept>> Hold(
      TenantUploads& of_tenant, const Digest& sha256,
      std::shared_ptr<const ApprovedXclbin> fresh, std::optional<Charge> paid);

  const Clock now_;
  const std::shared_ptr<Budget> count_ = std::make_shared<Budget>(
      "uploaded xclbins in this daemon", limits::kUploads);
  std::shared_ptr<Budget> bytes_;

  Mutex mutex_;
  std::map<std::weak_ptr<const Tenant>, TenantUploads, std::owner_less<>>
      by_tenant_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::weak_ptr<Pending>> pending_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace polaris::server

#endif  // SERVER_UPLOAD_UPLOADS_H_
