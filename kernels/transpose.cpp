#include "burst.h"
#include "kernels.h"
#include "tile.h"

using polaris::kernels::CopyBurst;
using polaris::kernels::kKiB;
using polaris::kernels::PieceSize;
using polaris::kernels::ReadTile;
using polaris::kernels::Tile;

extern "C" void krnl_transpose(const float* src, float* dest, int m, int n) {
#pragma HLS INTERFACE m_axi port = src bundle = gmem0 max_widen_bitwidth = 32
#pragma HLS INTERFACE m_axi port = dest bundle = gmem0 max_widen_bitwidth = 32
  constexpr int kSide = 64;
  Tile<kSide, kSide> tile;
  static_assert(sizeof(tile) <= 20 * kKiB, "on-chip budget");

  // Rows and columns are those of dest.
  for (int64_t column = 0; column < m; column += kSide) {
    const int columns = PieceSize(m - column, kSide);
    for (int64_t row = 0; row < n; row += kSide) {
      const int rows = PieceSize(n - row, kSide);
      ReadTile(src, n, /*transposed=*/true, row, column, rows, columns, tile);
      for (int i = 0; i < rows; ++i) {
        CopyBurst(tile[i], dest + (row + i) * m + column, columns);
      }
    }
  }
}
