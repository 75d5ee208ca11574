#include "activate.h"
#include "burst.h"
#include "kernels.h"

using polaris::kernels::ActivateBurst;
using polaris::kernels::AddScaledBurst;
using polaris::kernels::CopyBurst;
using polaris::kernels::kBurst;
using polaris::kernels::kKiB;
using polaris::kernels::MapBurst;
using polaris::kernels::PieceSize;

extern "C" void krnl_activation(const float* src, float* dest, uint64_t length,
                                int type, float alpha, float beta) {
#pragma HLS INTERFACE m_axi port = src bundle = gmem0 max_widen_bitwidth = 32
#pragma HLS INTERFACE m_axi port = dest bundle = gmem0 max_widen_bitwidth = 32
  float values[kBurst];
  static_assert(sizeof(values) <= kKiB, "on-chip budget");

  for (uint64_t start = 0; start < length; start += kBurst) {
    const int count = PieceSize(length - start, kBurst);
    CopyBurst(src + start, values, count);
    ActivateBurst(type, values, count);
    MapBurst(values, count, [alpha](float y) { return alpha * y; });
    AddScaledBurst(dest + start, beta, values, count);
    CopyBurst(values, dest + start, count);
  }
}
