#ifndef SERVER_SESSION_UPLOADS_H_
#define SERVER_SESSION_UPLOADS_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "base/budget.h"
#include "base/clock.h"
#include "server/catalogue/approved_xclbin.h"
#include "server/session/limits.h"
#include "server/session/tenant.h"

namespace polaris::server {

// Fails with PERMISSION_DENIED unless the tenant may upload just now.
absl::Status CheckMayUpload(const Tenant& tenant);

// The xclbins that tenants have uploaded. Each tenant sees only its own, and is
// charged for each once. Thread-safe.
class Uploads {
 public:
  // After so long without a byte, an upload gives way to the next that begins.
  static constexpr auto kStallTime = std::chrono::seconds(30);

  struct Charge {
    uint64_t AmountOf(const Budget* budget) const {
      return count.AmountOf(budget) + bytes.AmountOf(budget);
    }

    Budget::Charge count, bytes;
  };
  // An xclbin that sessions keep. Destroying it may take long.
  struct Held {
    std::shared_ptr<const ApprovedXclbin> xclbin;
    Charge charge;
  };
  // Room for an upload on its way. Only Uploads touches its members.
  struct Room {
    Charge charge;
    Instant heard;
    std::function<void(const absl::Status&)> abort;
  };

  explicit Uploads(Clock now) : now_(std::move(now)) { CountAgainst(nullptr); }

  // Has all uploads' bytes count against `host` too. Call it before the others.
  void CountAgainst(std::shared_ptr<Budget> host);

  // `abort` is called, on any thread, if the upload stalls and loses its room.
  absl::StatusOr<std::shared_ptr<Room>> Reserve(
      const std::shared_ptr<const Tenant>& tenant, uint64_t size,
      std::function<void(const absl::Status&)> abort);
  // More bytes have come.
  void Heard(Room& room);
  // If the tenant has the same content already, the result is that.
  absl::StatusOr<std::shared_ptr<const Held>> Add(
      const std::shared_ptr<const Tenant>& tenant,
      std::shared_ptr<const ApprovedXclbin> xclbin, Room& room);

  // Null unless one of the tenant's sessions keeps it, or a card still has it
  // loaded. That saves a program's next run the transfer and the reprogramming.
  absl::StatusOr<std::shared_ptr<const Held>> Find(
      const std::shared_ptr<const Tenant>& tenant, const Digest& sha256);

 private:
  struct Known {
    std::weak_ptr<const ApprovedXclbin> xclbin;
    std::weak_ptr<const Held> held;
  };
  struct Shelf {
    absl::StatusOr<Charge> Take(uint64_t size) const;

    std::shared_ptr<Budget> count, bytes;
    std::map<Digest, Known> by_content;
  };

  void EndStalled();
  // These need the lock.
  // Whether uploads on their way hold all that `failure` was short of.
  bool ArrivalsHoldRoom(const absl::Status& failure) const;
  Shelf& ShelfOf(const std::shared_ptr<const Tenant>& tenant);
  static absl::StatusOr<std::shared_ptr<const Held>> Hold(
      Shelf& shelf, const Digest& sha256,
      std::shared_ptr<const ApprovedXclbin> fresh, std::optional<Charge> paid);

  const Clock now_;
  const std::shared_ptr<Budget> count_ = std::make_shared<Budget>(
      "uploaded xclbins in this daemon", limits::kUploads);
  std::shared_ptr<Budget> bytes_;

  std::mutex mutex_;
  std::map<std::weak_ptr<const Tenant>, Shelf, std::owner_less<>> shelves_;
  std::vector<std::weak_ptr<Room>> arriving_;
};

}  // namespace polaris::server

#endif  // SERVER_SESSION_UPLOADS_H_
