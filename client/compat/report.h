// How failures leave polaris.h. Inside, they are polaris::Error.
#ifndef CLIENT_COMPAT_REPORT_H_
#define CLIENT_COMPAT_REPORT_H_

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "polaris.h"
#include "polaris/types.h"

namespace polaris::compat {

template <typename... Parts>
[[noreturn]] void Refuse(const Parts&... parts) {
  throw Error(ErrorCode::kInvalidArgument, absl::StrCat(parts...));
}

// Runs `work`. If it throws, the cause goes to polaris_last_error() and, since
// real callers check no status, to stderr.
PolarisStatus Guard(const char* function, absl::FunctionRef<void()> work);

}  // namespace polaris::compat

#endif  // CLIENT_COMPAT_REPORT_H_
