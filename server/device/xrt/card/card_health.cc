#include "server/device/xrt/card/card_health.h"

#include <uuid/uuid.h>

#include <vector>

#include "base/status.h"
#include "server/device/xrt/sysfs.h"

namespace polaris::server::xrt_backend {

void CardHealth::ExpectXclbin(const Uuid& xclbin) {
  char text[UUID_STR_LEN] = "";
  uuid_unparse_lower(xclbin.data(), text);
  MutexLock lock(mutex_);
  expected_ = text;
}

absl::Status CardHealth::Check() {
  RETURN_IF_ERROR(CheckOnline(bdf_));
  MutexLock lock(mutex_);
  if (expected_.empty()) return absl::OkStatus();
  // A read also fails when descriptors run out, which is no fault of the card.
  const std::vector<std::string> held = ReadAttribute(bdf_, "xclbinuuid");
  if (held.empty() || held[0] == expected_) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat(
      "card ", bdf_, " no longer holds its xclbin, so it has been reset"));
}

absl::Status CardHealth::Diagnose(absl::Status result) {
  if (result.ok()) return result;
  RETURN_IF_ERROR(Check());
  if (!absl::IsUnavailable(result)) return result;
  return Prefixed(result, "card ", bdf_, " is gone: ");
}

}  // namespace polaris::server::xrt_backend
