#include "kernels.h"

namespace {
constexpr int kBurst = 256;
}  // namespace

extern "C" void krnl_arrayAdd(const int* a, const int* b, int* c,
                              int n_elements) {
#pragma HLS INTERFACE m_axi port = a bundle = gmem0 max_widen_bitwidth = 32
#pragma HLS INTERFACE m_axi port = b bundle = gmem1 max_widen_bitwidth = 32
#pragma HLS INTERFACE m_axi port = c bundle = gmem0 max_widen_bitwidth = 32
  unsigned sums[kBurst];
  for (int left = n_elements; left > 0; left -= kBurst) {
    const int start = n_elements - left;
    const int count = left < kBurst ? left : kBurst;
    for (int i = 0; i < count; ++i) {
#pragma HLS PIPELINE II = 1
      sums[i] = static_cast<unsigned>(a[start + i]) +
                static_cast<unsigned>(b[start + i]);
    }
    for (int i = 0; i < count; ++i) {
#pragma HLS PIPELINE II = 1
      c[start + i] = static_cast<int>(sums[i]);
    }
  }
}
