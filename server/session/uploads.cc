#include "server/session/uploads.h"

#include <utility>

#include "base/status.h"

namespace polaris::server {

absl::Status CheckMayUpload(const Tenant& tenant) {
  if (tenant.settings()->upload) return absl::OkStatus();
  return absl::PermissionDeniedError(absl::StrCat(
      "tenant ", tenant.name(),
      " may use only the xclbins that the daemon serves it; the operator can "
      "add this one to --xclbin_dir, or allow uploads with --allow_upload or "
      "the tenant's `upload: true`"));
}

absl::StatusOr<Uploads::Charge> Uploads::Shelf::Take(uint64_t size) const {
  Charge charge;
  absl::StatusOr<Budget::Charge> one = count->Take(1);
  if (!one.ok()) {
    absl::Status failure = one.status();
    bytes->NoteShortages(size, failure);
    return failure;
  }
  charge.count = *std::move(one);
  ASSIGN_OR_RETURN(charge.bytes, bytes->Take(size));
  return charge;
}

void Uploads::CountAgainst(std::shared_ptr<Budget> host) {
  bytes_ = std::make_shared<Budget>("bytes of uploaded xclbins in this daemon",
                                    limits::kUploadBytes, std::move(host));
}

absl::StatusOr<std::shared_ptr<Uploads::Room>> Uploads::Reserve(
    const std::shared_ptr<const Tenant>& tenant, uint64_t size,
    std::function<void(const absl::Status&)> abort) {
  RETURN_IF_ERROR(CheckMayUpload(*tenant));
  if (size == 0) return Invalid("the xclbin is empty, or `size` is not set");
  if (size > limits::kUploadFileBytes) {
    return Exhausted("an xclbin of ", size, " bytes is past the limit of ",
                     limits::kUploadFileBytes);
  }
  EndStalled();
  std::lock_guard lock(mutex_);
  absl::StatusOr<Charge> charge = ShelfOf(tenant).Take(size);
  if (!charge.ok()) {
    const absl::Status& failure = charge.status();
    if (!ArrivalsHoldRoom(failure)) return failure;
    // The client library waits if it reads this: they may be the same file.
    return Reworded(failure, failure.message(), ", with uploads on their way");
  }
  auto room = std::make_shared<Room>(
      Room{*std::move(charge), now_(), std::move(abort)});
  arriving_.push_back(room);
  return room;
}

bool Uploads::ArrivalsHoldRoom(const absl::Status& failure) const {
  for (const auto& [budget, missing] : Budget::ShortagesOf(failure)) {
    uint64_t held = 0;
    for (const std::weak_ptr<Room>& each : arriving_) {
      if (const auto room = each.lock()) held += room->charge.AmountOf(budget);
    }
    if (held < missing) return false;
  }
  return true;
}

void Uploads::Heard(Room& room) {
  std::lock_guard lock(mutex_);
  room.heard = now_();
}

absl::StatusOr<std::shared_ptr<const Uploads::Held>> Uploads::Add(
    const std::shared_ptr<const Tenant>& tenant,
    std::shared_ptr<const ApprovedXclbin> xclbin, Room& room) {
  std::lock_guard lock(mutex_);
  std::optional<Charge> paid;
  // Unless it has stalled and lost its room.
  if (std::exchange(room.abort, nullptr)) paid = std::move(room.charge);
  const Digest sha256 = *xclbin->sha256;
  return Hold(ShelfOf(tenant), sha256, std::move(xclbin), std::move(paid));
}

absl::StatusOr<std::shared_ptr<const Uploads::Held>> Uploads::Find(
    const std::shared_ptr<const Tenant>& tenant, const Digest& sha256) {
  std::lock_guard lock(mutex_);
  return Hold(ShelfOf(tenant), sha256, nullptr, std::nullopt);
}

void Uploads::EndStalled() {
  std::vector<std::function<void(const absl::Status&)>> stalled;
  {
    std::lock_guard lock(mutex_);
    const Instant now = now_();
    std::erase_if(arriving_, [&](const std::weak_ptr<Room>& each) {
      const std::shared_ptr<Room> room = each.lock();
      if (!room || !room->abort) return true;
      if (now - room->heard < kStallTime) return false;
      room->charge = {};
      stalled.push_back(std::exchange(room->abort, nullptr));
      return true;
    });
  }
  for (const auto& abort : stalled) {
    abort(absl::AbortedError(
        absl::StrCat("the upload sent nothing for ", kStallTime.count(),
                     " s, and another has taken its room; send it again")));
  }
}

Uploads::Shelf& Uploads::ShelfOf(const std::shared_ptr<const Tenant>& tenant) {
  if (const auto found = shelves_.find(tenant); found != shelves_.end()) {
    return found->second;
  }
  std::erase_if(shelves_,
                [](const auto& each) { return each.first.expired(); });
  Shelf& shelf = shelves_[tenant];
  shelf.count =
      std::make_shared<Budget>("uploaded xclbins for tenant " + tenant->name(),
                               limits::kUploadsPerTenant, count_);
  shelf.bytes = std::make_shared<Budget>(
      "bytes of uploaded xclbins for tenant " + tenant->name(),
      limits::kUploadBytesPerTenant, bytes_);
  return shelf;
}

absl::StatusOr<std::shared_ptr<const Uploads::Held>> Uploads::Hold(
    Shelf& shelf, const Digest& sha256,
    std::shared_ptr<const ApprovedXclbin> fresh, std::optional<Charge> paid) {
  std::erase_if(shelf.by_content,
                [](const auto& each) { return each.second.xclbin.expired(); });
  if (const auto known = shelf.by_content.find(sha256);
      known != shelf.by_content.end()) {
    if (auto held = known->second.held.lock()) return held;
    if (auto loaded = known->second.xclbin.lock()) fresh = std::move(loaded);
  }
  if (!fresh) return nullptr;
  Charge charge;
  if (paid) {
    charge = *std::move(paid);
  } else {
    ASSIGN_OR_RETURN(charge, shelf.Take(fresh->image->bytes.size()));
  }
  auto held =
      std::make_shared<const Held>(Held{std::move(fresh), std::move(charge)});
  shelf.by_content[sha256] = {held->xclbin, held};
  return held;
}

}  // namespace polaris::server
