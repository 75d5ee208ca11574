#include "client/compat/launch_check.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "absl/numeric/int128.h"

namespace polaris::compat {
namespace {

using Kind = ParameterInfo::Kind;

bool TakesInteger(const ParameterInfo& parameter, absl::int128 value) {
  if (parameter.kind == Kind::kFloat) {
    return value >= -(1 << FLT_MANT_DIG) && value <= 1 << FLT_MANT_DIG;
  }
  if (parameter.kind != Kind::kInt && parameter.kind != Kind::kUint)
    return false;
  const absl::int128 count = absl::int128{1}
                             << 8 * std::min(parameter.size, 8U);
  const absl::int128 lowest = parameter.kind == Kind::kInt ? -count / 2 : 0;
  return value >= lowest && value < lowest + count;
}

bool TakesFloat(const ParameterInfo& parameter, double value) {
  // The daemon refuses even a whole number if an unsigned type is ambiguous.
  if (parameter.kind != Kind::kFloat) {
    return parameter.kind == Kind::kInt && std::abs(value) <= 0x1p53 &&
           std::trunc(value) == value &&
           TakesInteger(parameter, static_cast<int64_t>(value));
  }
  return parameter.size == sizeof(double) || !std::isfinite(value) ||
         std::abs(value) <= FLT_MAX;
}

bool SurelyTakes(const ParameterInfo& parameter,
                 const polaris_argument_t& argument) {
  switch (argument.kind) {
    case POLARIS_ARGUMENT_INT:
      return TakesInteger(parameter, argument.value.int_value);
    case POLARIS_ARGUMENT_UINT:
      return TakesInteger(parameter, argument.value.uint_value);
    case POLARIS_ARGUMENT_FLOAT:
      return TakesFloat(parameter, argument.value.float_value);
    case POLARIS_ARGUMENT_BYTES:
      return parameter.kind != Kind::kBuffer &&
             argument.value.bytes.size == parameter.size;
    default:
      return parameter.kind == Kind::kBuffer;
  }
}

}  // namespace

bool CanDefer(const DeviceInfo& device, std::string_view xclbin,
              std::string_view kernel,
              std::span<const polaris_argument_t> arguments) {
  const KernelInfo* found = nullptr;
  for (const KernelInfo& each : device.kernels) {
    if (each.name != kernel || (!xclbin.empty() && each.xclbin != xclbin))
      continue;
    // Which of two is meant is for the daemon to say.
    if (found != nullptr) return false;
    found = &each;
  }
  return found != nullptr && !found->free_running && !found->stateful &&
         std::ranges::equal(found->parameters, arguments, SurelyTakes);
}

}  // namespace polaris::compat
