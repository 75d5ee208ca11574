// The activation functions, shared by krnl_activation and krnl_gemm.
#ifndef KERNELS_ACTIVATE_H_
#define KERNELS_ACTIVATE_H_

#include <cmath>

#include "burst.h"
#include "kernels.h"

namespace polaris {
namespace kernels {

inline float Softsign(float x) {
  // The quotient would be NaN at infinity.
  return std::isinf(x) ? std::copysign(1.0f, x) : x / (1 + std::fabs(x));
}

// Applies an Activation to the on-chip `values`.
inline void ActivateBurst(int type, float* values, int count) {
  switch (type) {
    case kSoftsign:
      MapBurst(values, count, [](float x) { return Softsign(x); });
      break;
    case kTanh:
      MapBurst(values, count, [](float x) { return std::tanh(x); });
      break;
    case kSigmoid:
      // In this form an overflow of exp gives 0 and not NaN.
      MapBurst(values, count, [](float x) { return 1 / (1 + std::exp(-x)); });
      break;
    case kRelu:
      // Compared this way round so that NaN passes through.
      MapBurst(values, count, [](float x) { return x < 0 ? 0.0f : x; });
      break;
    default:
      break;
  }
}

}  // namespace kernels
}  // namespace polaris

#endif  // KERNELS_ACTIVATE_H_
