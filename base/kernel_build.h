// How `polarisctl run` tells the tools and the virtual card under it how
// kernels are to be built.
#ifndef BASE_KERNEL_BUILD_H_
#define BASE_KERNEL_BUILD_H_

#include <cstdlib>

namespace polaris {

// Each is set if `run` has the option of that name.
inline constexpr char kDebugVariable[] = "POLARIS_RUN_DEBUG";
inline constexpr char kSanitizeVariable[] = "POLARIS_RUN_SANITIZE";

inline bool RunWantsDebug() { return std::getenv(kDebugVariable) != nullptr; }
inline bool RunWantsSanitizer() {
  return std::getenv(kSanitizeVariable) != nullptr;
}

}  // namespace polaris

#endif  // BASE_KERNEL_BUILD_H_
