#include <cmath>

#include "burst.h"
#include "kernels.h"

using polaris::kernels::AddScaledBurst;
using polaris::kernels::CopyBurst;
using polaris::kernels::kBurst;
using polaris::kernels::kKiB;
using polaris::kernels::kRelu;
using polaris::kernels::kSigmoid;
using polaris::kernels::kSoftsign;
using polaris::kernels::kTanh;
using polaris::kernels::MapBurst;
using polaris::kernels::PieceSize;
using polaris::kernels::ZipBurst;

namespace {

// Replaces forward values with the slope there. They are outputs y, except for
// softsign: its slope (1 - |y|)^2 loses all its digits as y nears 1, which it
// does so slowly that the slope still matters. So softsign takes inputs x.
void SlopeBurst(int type, float* values, int count) {
  switch (type) {
    case kSoftsign:
      MapBurst(values, count, [](float x) {
        const float root = 1 / (1 + std::fabs(x));
        return root * root;
      });
      break;
    case kTanh:
      MapBurst(values, count, [](float y) { return (1 - y) * (1 + y); });
      break;
    case kSigmoid:
      MapBurst(values, count, [](float y) { return y * (1 - y); });
      break;
    case kRelu:
      MapBurst(values, count, [](float y) {
        const float slope = y > 0 ? 1.0f : 0.0f;
        return std::isnan(y) ? y : slope;
      });
      break;
    default:
      MapBurst(values, count, [](float y) { return std::isnan(y) ? y : 1.0f; });
      break;
  }
}

}  // namespace

extern "C" void krnl_deactivation(const float* src, const float* src_diff,
                                  const float* dest, float* dest_diff,
                                  uint64_t length, int type, float alpha,
                                  float beta) {
#pragma HLS INTERFACE m_axi port = src bundle = gmem0 max_widen_bitwidth = 32
#pragma HLS INTERFACE m_axi port = src_diff bundle = \
    gmem1 max_widen_bitwidth = 32
#pragma HLS INTERFACE m_axi port = dest bundle = gmem0 max_widen_bitwidth = 32
#pragma HLS INTERFACE m_axi port = dest_diff bundle = \
    gmem0 max_widen_bitwidth = 32
  float values[kBurst];
  float gradients[kBurst];
  static_assert(sizeof(values) + sizeof(gradients) <= 2 * kKiB,
                "on-chip budget");

  for (uint64_t start = 0; start < length; start += kBurst) {
    const int count = PieceSize(length - start, kBurst);
    if (type == kSoftsign) {
      CopyBurst(dest + start, values, count);
    } else {
      CopyBurst(src + start, values, count);
    }
    CopyBurst(src_diff + start, gradients, count);
    SlopeBurst(type, values, count);
    ZipBurst(values, gradients, count, [alpha](float slope, float gradient) {
      return alpha * slope * gradient;
    });
    AddScaledBurst(dest_diff + start, beta, values, count);
    CopyBurst(values, dest_diff + start, count);
  }
}
