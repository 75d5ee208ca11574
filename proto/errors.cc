#include "proto/errors.h"

#include <string>
#include <utility>

#include "absl/strings/cord.h"

namespace polaris {

std::optional<v1::ErrorDetail> DetailOf(const absl::Status& status) {
  const auto payload = status.GetPayload(kErrorDetailKey);
  v1::ErrorDetail detail;
  if (payload && detail.ParseFromString(std::string(*payload))) return detail;
  return std::nullopt;
}

std::optional<uint64_t> CommandsTaken(const absl::Status& status) {
  const std::optional<v1::ErrorDetail> detail = DetailOf(status);
  if (!detail || !detail->has_commands_taken()) return std::nullopt;
  return detail->commands_taken();
}

absl::Status WithDetail(absl::Status status, const v1::ErrorDetail& detail) {
  status.SetPayload(kErrorDetailKey, absl::Cord(detail.SerializeAsString()));
  return status;
}

absl::Status WithReason(absl::Status status, v1::ErrorDetail::Reason reason) {
  v1::ErrorDetail detail = DetailOf(status).value_or(v1::ErrorDetail());
  detail.set_reason(reason);
  return WithDetail(std::move(status), detail);
}

absl::Status WithCommandsTaken(absl::Status status, uint64_t count) {
  if (status.ok()) return status;
  v1::ErrorDetail detail = DetailOf(status).value_or(v1::ErrorDetail());
  detail.set_commands_taken(count);
  return WithDetail(std::move(status), detail);
}

v1::Result ResultOf(const absl::Status& status) {
  v1::Result result;
  if (status.ok()) return result;
  result.set_code(status.raw_code());
  result.set_message(std::string(status.message()));
  result.set_reason(ReasonOf(status));
  return result;
}

absl::Status StatusOf(const v1::Result& result) {
  if (result.code() == 0) return absl::OkStatus();
  return WithReason(
      {static_cast<absl::StatusCode>(result.code()), result.message()},
      result.reason());
}

}  // namespace polaris
