#include "server/device/xrt/health.h"

#include <uuid/uuid.h>

#include <vector>

#include "base/status.h"
#include "server/device/xrt/sysfs.h"

namespace polaris::server::xrt_backend {

void Health::Expect(std::optional<Uuid> xclbin) {
  char text[UUID_STR_LEN] = "";
  if (xclbin) uuid_unparse_lower(xclbin->data(), text);
  std::lock_guard lock(looking_);
  expected_ = text;
}

absl::Status Health::Check() {
  RETURN_IF_ERROR(status());
  std::lock_guard lock(looking_);
  if (const absl::Status online = CheckOnline(bdf_); !online.ok()) {
    return Lose(online);
  }
  if (expected_.empty()) return absl::OkStatus();
  // A read also fails when descriptors run out, which is no fault of the card.
  const std::vector<std::string> held = ReadAttribute(bdf_, "xclbinuuid");
  if (held.empty() || held[0] == expected_) return absl::OkStatus();
  return Lose(absl::UnavailableError(absl::StrCat(
      "card ", bdf_, " no longer holds its xclbin, so it has been reset")));
}

absl::Status Health::status() const {
  std::lock_guard lock(mutex_);
  return status_;
}

absl::Status Health::Explain(absl::Status result) {
  if (result.ok()) return result;
  RETURN_IF_ERROR(Check());
  if (!absl::IsUnavailable(result)) return result;
  return Lose(Prefixed(result, "card ", bdf_, " is gone: "));
}

absl::Status Health::Lose(const absl::Status& cause) {
  std::lock_guard lock(mutex_);
  status_.Update(cause);
  return status_;
}

}  // namespace polaris::server::xrt_backend
