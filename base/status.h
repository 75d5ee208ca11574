// Early returns for absl::Status, which Abseil does not provide.
#ifndef BASE_STATUS_H_
#define BASE_STATUS_H_

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

#define RETURN_IF_ERROR(expression)                           \
  do {                                                        \
    if (absl::Status status_ = (expression); !status_.ok()) { \
      return status_;                                         \
    }                                                         \
  } while (false)

#define POLARIS_JOIN_(a, b) a##b
#define POLARIS_JOIN(a, b) POLARIS_JOIN_(a, b)
// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define POLARIS_ASSIGN_OR_RETURN(holder, target, expression) \
  auto holder = (expression);                                \
  if (!holder.ok()) return std::move(holder).status();       \
  target = *std::move(holder)
// NOLINTEND(bugprone-macro-parentheses)
#define ASSIGN_OR_RETURN(target, expression) \
  POLARIS_ASSIGN_OR_RETURN(POLARIS_JOIN(result_, __LINE__), target, expression)

namespace polaris {

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

template <typename... Parts>
absl::Status Exhausted(const Parts&... parts) {
  return absl::ResourceExhaustedError(absl::StrCat(parts...));
}

// The same failure, payloads included, with `parts` as its message.
template <typename... Parts>
absl::Status Reworded(const absl::Status& failure, const Parts&... parts) {
  absl::Status reworded(failure.code(), absl::StrCat(parts...));
  failure.ForEachPayload([&](absl::string_view type, const absl::Cord& value) {
    reworded.SetPayload(type, value);
  });
  return reworded;
}

// The same failure, with `parts` before its message.
template <typename... Parts>
absl::Status Prefixed(const absl::Status& failure, const Parts&... parts) {
  return Reworded(failure, parts..., failure.message());
}

}  // namespace polaris

#endif  // BASE_STATUS_H_
