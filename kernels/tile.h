// Reads a rectangle of a matrix into an on-chip tile.
#ifndef KERNELS_TILE_H_
#define KERNELS_TILE_H_

#include <stdint.h>

#include "burst.h"

namespace polaris {
namespace kernels {

// Spare floats in each row of a tile. With rows a power of two apart, a column
// would fall into a few sets of a CPU's cache. A card has no such cache.
#ifdef __SYNTHESIS__
constexpr int kRowPadding = 0;
#else
constexpr int kRowPadding = 16;
#endif

template <int kRows, int kColumns>
using Tile = float[kRows][kColumns + kRowPadding];

// Fills rows x columns of `tile` from (row, column) onwards of `matrix`, or of
// its transpose. Either way each burst runs along a row in memory.
template <int kStride>
void ReadTile(const float* matrix, int64_t leading_dimension, bool transposed,
              int64_t row, int64_t column, int rows, int columns,
              float tile[][kStride]) {
#pragma HLS INLINE
  if (transposed) {
    for (int j = 0; j < columns; ++j) {
      const float* line = matrix + (column + j) * leading_dimension + row;
      for (int i = 0; i < rows; ++i) {
#pragma HLS PIPELINE II = 1
        tile[i][j] = line[i];
      }
    }
  } else {
    for (int i = 0; i < rows; ++i) {
      CopyBurst(matrix + (row + i) * leading_dimension + column, tile[i],
                columns);
    }
  }
}

}  // namespace kernels
}  // namespace polaris

#endif  // KERNELS_TILE_H_
