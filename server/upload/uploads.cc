#include "server/upload/uploads.h"

#include <utility>

#include "base/status.h"
#include "proto/errors.h"
#include "xclbin/limits.h"

namespace polaris::server {

absl::Status CheckMayUpload(const Tenant& tenant) {
  if (tenant.settings()->upload) return absl::OkStatus();
  return absl::PermissionDeniedError(absl::StrCat(
      "tenant ", tenant.name(),
      " may use only the xclbins that the daemon serves it; the operator can "
      "add this one to --xclbin_dir, or allow uploads with --allow_upload or "
      "the tenant's `upload: true`"));
}

absl::StatusOr<Uploads::Charge> Uploads::TenantUploads::Take(
    uint64_t size) const {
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

absl::StatusOr<std::shared_ptr<Uploads::Pending>> Uploads::Reserve(
    const std::shared_ptr<const Tenant>& tenant, uint64_t size,
    std::function<void(const absl::Status&)> abort) {
  RETURN_IF_ERROR(CheckMayUpload(*tenant));
  if (size == 0) return Invalid("the xclbin is empty, or `size` is not set");
  if (size > xclbin::kMaxFileSize) {
    return Exhausted("an xclbin of ", size, " bytes is past the limit of ",
                     xclbin::kMaxFileSize);
  }
  EndStalled();
  MutexLock lock(mutex_);
  absl::StatusOr<Charge> charge = UploadsOf(tenant).Take(size);
  if (!charge.ok()) {
    const absl::Status& failure = charge.status();
    if (!PendingUploadsHoldAll(failure)) return failure;
    return WithReason(
        Reworded(failure, failure.message(), ", with uploads on their way"),
        v1::ErrorDetail::REASON_UPLOADS_IN_PROGRESS);
  }
  auto room = std::make_shared<Pending>(
      Pending{*std::move(charge), now_(), std::move(abort)});
  pending_.push_back(room);
  return room;
}

bool Uploads::PendingUploadsHoldAll(const absl::Status& failure) const {
  for (const auto& [budget, missing] : Budget::ShortagesOf(failure)) {
    uint64_t held = 0;
    for (const std::weak_ptr<Pending>& each : pending_) {
      if (const auto room = each.lock()) held += room->charge.AmountOf(budget);
    }
    if (held < missing) return false;
  }
  return true;
}

void Uploads::NoteProgress(Pending& room) {
  MutexLock lock(mutex_);
  room.heard = now_();
}

absl::StatusOr<std::shared_ptr<const Uploads::Kept>> Uploads::Add(
    const std::shared_ptr<const Tenant>& tenant,
    std::shared_ptr<const ApprovedXclbin> xclbin, Pending& room) {
  MutexLock lock(mutex_);
  std::optional<Charge> paid;
  // Unless it has stalled and lost its room.
  if (std::exchange(room.abort, nullptr)) paid = std::move(room.charge);
  const Digest sha256 = *xclbin->sha256;
  return Hold(UploadsOf(tenant), sha256, std::move(xclbin), std::move(paid));
}

absl::StatusOr<std::shared_ptr<const Uploads::Kept>> Uploads::Find(
    const std::shared_ptr<const Tenant>& tenant, const Digest& sha256) {
  MutexLock lock(mutex_);
  return Hold(UploadsOf(tenant), sha256, nullptr, std::nullopt);
}

void Uploads::EndStalled() {
  std::vector<std::function<void(const absl::Status&)>> stalled;
  {
    MutexLock lock(mutex_);
    const Instant now = now_();
    std::erase_if(pending_, [&](const std::weak_ptr<Pending>& each) {
      const std::shared_ptr<Pending> room = each.lock();
      if (!room || !room->abort) return true;
      if (now - room->heard < kStallTime) return false;
      room->charge = {};
      stalled.push_back(std::exchange(room->abort, nullptr));
      return true;
    });
  }
  for (const auto& abort : stalled) {
    abort(WithReason(absl::AbortedError(absl::StrCat(
                         "the upload sent nothing for ", kStallTime.count(),
                         " s, and another has taken its room; send it again")),
                     v1::ErrorDetail::REASON_UPLOAD_STALLED));
  }
}

Uploads::TenantUploads& Uploads::UploadsOf(
    const std::shared_ptr<const Tenant>& tenant) {
  if (const auto found = by_tenant_.find(tenant); found != by_tenant_.end()) {
    return found->second;
  }
  std::erase_if(by_tenant_,
                [](const auto& each) { return each.first.expired(); });
  TenantUploads& of_tenant = by_tenant_[tenant];
  of_tenant.count =
      std::make_shared<Budget>("uploaded xclbins for tenant " + tenant->name(),
                               limits::kUploadsPerTenant, count_);
  of_tenant.bytes = std::make_shared<Budget>(
      "bytes of uploaded xclbins for tenant " + tenant->name(),
      limits::kUploadBytesPerTenant, bytes_);
  return of_tenant;
}

absl::StatusOr<std::shared_ptr<const Uploads::Kept>> Uploads::Hold(
    TenantUploads& of_tenant, const Digest& sha256,
    std::shared_ptr<const ApprovedXclbin> fresh, std::optional<Charge> paid) {
  std::erase_if(of_tenant.by_content,
                [](const auto& each) { return each.second.xclbin.expired(); });
  if (const auto known = of_tenant.by_content.find(sha256);
      known != of_tenant.by_content.end()) {
    if (auto held = known->second.held.lock()) return held;
    if (auto loaded = known->second.xclbin.lock()) fresh = std::move(loaded);
  }
  if (!fresh) return nullptr;
  Charge charge;
  if (paid) {
    charge = *std::move(paid);
  } else {
    ASSIGN_OR_RETURN(charge, of_tenant.Take(fresh->image->bytes.size()));
  }
  auto held =
      std::make_shared<const Kept>(Kept{std::move(fresh), std::move(charge)});
  of_tenant.by_content[sha256] = {held->xclbin, held};
  return held;
}

}  // namespace polaris::server
