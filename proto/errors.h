// Carries the ErrorDetail of accelerator.proto inside an absl::Status.
#ifndef PROTO_ERRORS_H_
#define PROTO_ERRORS_H_

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "polaris/v1/accelerator.pb.h"

namespace polaris {

// The trailing metadata entry that holds a serialized ErrorDetail.
inline constexpr char kErrorDetailKey[] = "polaris-error-bin";

std::optional<v1::ErrorDetail> DetailOf(const absl::Status& status);
inline v1::ErrorDetail::Reason ReasonOf(const absl::Status& status) {
  return DetailOf(status).value_or(v1::ErrorDetail()).reason();
}

// How many commands the daemon took from a call that it then refused.
std::optional<uint64_t> CommandsTaken(const absl::Status& status);

// These return an OK status unchanged.
absl::Status WithDetail(absl::Status status, const v1::ErrorDetail& detail);
absl::Status WithReason(absl::Status status, v1::ErrorDetail::Reason reason);
absl::Status WithCommandsTaken(absl::Status status, uint64_t count);

// Between a status and the code, message and reason of a Result.
v1::Result ResultOf(const absl::Status& status);
absl::Status StatusOf(const v1::Result& result);

}  // namespace polaris

#endif  // PROTO_ERRORS_H_
