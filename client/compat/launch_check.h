#ifndef CLIENT_COMPAT_LAUNCH_CHECK_H_
#define CLIENT_COMPAT_LAUNCH_CHECK_H_

#include <span>
#include <string_view>

#include "polaris/types.h"

namespace polaris::compat {

// Whether the daemon is sure to accept this launch, but for its size rule, and
// it can change nothing but its buffers. If not, the launch should wait, so
// that the daemon refuses it at once and in its own words. `xclbin` may be
// empty.
bool CanDefer(const DeviceInfo& device, std::string_view xclbin,
              std::string_view kernel,
              std::span<const polaris_argument_t> arguments);

}  // namespace polaris::compat

#endif  // CLIENT_COMPAT_LAUNCH_CHECK_H_
