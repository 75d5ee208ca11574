// The hidden arguments of an OpenCL C kernel, which tell it its work-group.
#ifndef SERVER_DEVICE_XRT_HIDDEN_H_
#define SERVER_DEVICE_XRT_HIDDEN_H_

#include <string>
#include <vector>

#include "server/device/device.h"

namespace polaris::server::xrt_backend {

// Adds a value for each of `kernel.hidden`, as XRT's OpenCL would set it. Those
// that say nothing of the group are zeros, except for `printf_buffer`.
void AppendHiddenValues(const xclbin::Kernel& kernel, const WorkGroup& group,
                        uint64_t printf_buffer,
                        std::vector<std::string>& values);

}  // namespace polaris::server::xrt_backend

#endif  // SERVER_DEVICE_XRT_HIDDEN_H_
