#include "burst.h"
#include "kernels.h"

using polaris::kernels::CopyBurst;
using polaris::kernels::kBurst;
using polaris::kernels::kKiB;
using polaris::kernels::PieceSize;
using polaris::kernels::ZipBurst;

extern "C" void krnl_arrayAdd(const int* a, const int* b, int* c,
                              int n_elements) {
#pragma HLS INTERFACE m_axi port = a bundle = gmem0 max_widen_bitwidth = 32
#pragma HLS INTERFACE m_axi port = b bundle = gmem1 max_widen_bitwidth = 32
#pragma HLS INTERFACE m_axi port = c bundle = gmem0 max_widen_bitwidth = 32
  int sums[kBurst];
  int addends[kBurst];
  static_assert(sizeof(sums) + sizeof(addends) <= 2 * kKiB, "on-chip budget");

  for (int64_t start = 0; start < n_elements; start += kBurst) {
    const int count = PieceSize(n_elements - start, kBurst);
    CopyBurst(a + start, sums, count);
    CopyBurst(b + start, addends, count);
    // Unsigned, because signed overflow is undefined.
    ZipBurst(sums, addends, count,
             [](unsigned x, unsigned y) { return static_cast<int>(x + y); });
    CopyBurst(sums, c + start, count);
  }
}
