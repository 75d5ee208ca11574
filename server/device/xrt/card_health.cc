#include "server/device/xrt/card_health.h"

#include <uuid/uuid.h>

#include <vector>

#include "base/status.h"
#include "server/device/xrt/sysfs.h"

namespace polaris::server::xrt_backend {

void CardHealth::ExpectXclbin(std::optional<Uuid> xclbin) {
  char text[UUID_STR_LEN] = "";
  if (xclbin) uuid_unparse_lower(xclbin->data(), text);
  MutexLock lock(sysfs_mutex_);
  expected_ = text;
}

absl::Status CardHealth::Check() {
  RETURN_IF_ERROR(status());
  MutexLock lock(sysfs_mutex_);
  if (const absl::Status online = CheckOnline(bdf_); !online.ok()) {
    return MarkLost(online);
  }
  if (expected_.empty()) return absl::OkStatus();
  // A read also fails when descriptors run out, which is no fault of the card.
  const std::vector<std::string> held = ReadAttribute(bdf_, "xclbinuuid");
  if (held.empty() || held[0] == expected_) return absl::OkStatus();
  return MarkLost(absl::UnavailableError(absl::StrCat(
      "card ", bdf_, " no longer holds its xclbin, so it has been reset")));
}

absl::Status CardHealth::status() const {
  MutexLock lock(mutex_);
  return status_;
}

absl::Status CardHealth::Diagnose(absl::Status result) {
  if (result.ok()) return result;
  RETURN_IF_ERROR(Check());
  if (!absl::IsUnavailable(result)) return result;
  return MarkLost(Prefixed(result, "card ", bdf_, " is gone: "));
}

absl::Status CardHealth::MarkLost(const absl::Status& cause) {
  MutexLock lock(mutex_);
  status_.Update(cause);
  return status_;
}

}  // namespace polaris::server::xrt_backend
