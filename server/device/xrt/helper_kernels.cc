#include "server/device/xrt/helper_kernels.h"

#include <algorithm>
#include <span>

namespace polaris::server::xrt_backend {
namespace {

using Kind = xclbin::Parameter::Kind;

struct Expected {
  const char* name;
  // Of an unsigned number; 0 for a buffer.
  uint32_t size;
};

constexpr Expected kFill[] = {
    {"dest", 0}, {"skip", 8}, {"size", 8}, {"value", 4}};
constexpr Expected kCopy[] = {
    {"src", 0},       {"dest", 0},       {"src_skip", 8}, {"dest_skip", 8},
    {"src_pitch", 8}, {"dest_pitch", 8}, {"width", 8},    {"height", 8}};

bool Matches(const xclbin::Parameter& parameter, const Expected& expected) {
  return parameter.name == expected.name && parameter.size == expected.size &&
         parameter.kind == (expected.size == 0 ? Kind::kBuffer : Kind::kUint);
}

std::optional<size_t> Find(const xclbin::Metadata& xclbin, const char* name,
                           std::span<const Expected> parameters) {
  for (size_t i = 0; i < xclbin.kernels.size(); ++i) {
    const xclbin::Kernel& kernel = xclbin.kernels[i];
    if (kernel.name == name && kernel.streams.empty() && !kernel.free_running &&
        std::ranges::equal(kernel.parameters, parameters, Matches)) {
      return i;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<size_t> FindFillKernel(const xclbin::Metadata& xclbin) {
  return Find(xclbin, "krnl_fill", kFill);
}

std::optional<size_t> FindCopyKernel(const xclbin::Metadata& xclbin) {
  return Find(xclbin, "krnl_copy2d", kCopy);
}

bool Reaches(const xclbin::ComputeUnit& unit, size_t parameter, uint32_t bank) {
  return std::ranges::count(unit.banks[parameter], bank) > 0;
}

}  // namespace polaris::server::xrt_backend
