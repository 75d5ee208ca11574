#ifndef SERVER_DEVICE_XRT_HELPER_KERNELS_H_
#define SERVER_DEVICE_XRT_HELPER_KERNELS_H_

#include <cstdint>
#include <optional>

#include "xclbin/metadata.h"

namespace polaris::server::xrt_backend {

// The index of our krnl_fill or krnl_copy2d, if the xclbin has it. A kernel
// with the same name and other parameters is somebody else's.
std::optional<size_t> FindFillKernel(const xclbin::Metadata& xclbin);
std::optional<size_t> FindCopyKernel(const xclbin::Metadata& xclbin);

// Whether this parameter of the unit is wired to the bank.
bool Reaches(const xclbin::ComputeUnit& unit, size_t parameter, uint32_t bank);

}  // namespace polaris::server::xrt_backend

#endif  // SERVER_DEVICE_XRT_HELPER_KERNELS_H_
