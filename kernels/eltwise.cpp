#include <cmath>

#include "burst.h"
#include "kernels.h"

using polaris::kernels::AddScaledBurst;
using polaris::kernels::CopyBurst;
using polaris::kernels::kAdd;
using polaris::kernels::kBurst;
using polaris::kernels::kKiB;
using polaris::kernels::kMin;
using polaris::kernels::kMul;
using polaris::kernels::PieceSize;
using polaris::kernels::ZipBurst;

namespace {

// fmin and fmax are not used, because they drop a NaN.
float Combine(int op, float x, float y) {
#pragma HLS INLINE
  if (op == kAdd) return x + y;
  if (op == kMul) return x * y;
  const float chosen = (op == kMin ? x < y : x > y) ? x : y;
  return std::isnan(x) ? x : chosen;
}

}  // namespace

extern "C" void krnl_eltwise(const float* a, const float* b, float* c,
                             uint64_t length, int op, float alpha0,
                             float alpha1, float beta) {
#pragma HLS INTERFACE m_axi port = a bundle = gmem0 max_widen_bitwidth = 32
#pragma HLS INTERFACE m_axi port = b bundle = gmem1 max_widen_bitwidth = 32
#pragma HLS INTERFACE m_axi port = c bundle = gmem0 max_widen_bitwidth = 32
  float left[kBurst];
  float right[kBurst];
  static_assert(sizeof(left) + sizeof(right) <= 2 * kKiB, "on-chip budget");

  for (uint64_t start = 0; start < length; start += kBurst) {
    const int count = PieceSize(length - start, kBurst);
    CopyBurst(a + start, left, count);
    CopyBurst(b + start, right, count);
    ZipBurst(left, right, count, [=](float x, float y) {
      return Combine(op, alpha0 * x, alpha1 * y);
    });
    AddScaledBurst(c + start, beta, left, count);
    CopyBurst(left, c + start, count);
  }
}
