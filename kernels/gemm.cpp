// One tile of C at a time stays on chip while tiles of A and B pass by. Within
// those, a small block of B sits in registers and the rows of A stream past it,
// one a cycle. Each row adds to sums of its own, so the pipeline never waits
// for a floating-point addition. The same order suits a CPU's vector registers.
#include "activate.h"
#include "burst.h"
#include "cpu_dispatch.h"
#include "kernels.h"
#include "tile.h"

using polaris::kernels::ActivateBurst;
using polaris::kernels::AddScaledBurst;
using polaris::kernels::CopyBurst;
using polaris::kernels::kKiB;
using polaris::kernels::PieceSize;
using polaris::kernels::ReadTile;
using polaris::kernels::Tile;

namespace {

constexpr int kTileRows = 256;
constexpr int kTileColumns = 256;
constexpr int kTileDepth = 128;

// The block of B in registers. It takes a multiplier and an adder per element.
constexpr int kBlockDepth = 8;
constexpr int kLanes = 16;

static_assert(kTileDepth % kBlockDepth == 0 && kTileColumns % kLanes == 0,
              "a tile holds whole blocks");

using TileA = Tile<kTileRows, kTileDepth>;
using TileB = Tile<kTileDepth, kTileColumns>;
using TileC = Tile<kTileRows, kTileColumns>;

int CountBlocks(int size, int block) { return (size + block - 1) / block; }

// Clears rows [top, bottom) of columns [left, right).
template <int kStride>
void Clear(float tile[][kStride], int top, int bottom, int left, int right) {
#pragma HLS INLINE
  for (int i = top; i < bottom; ++i) {
    for (int j = left; j < right; ++j) {
#pragma HLS PIPELINE II = 1
      tile[i][j] = 0;
    }
  }
}

// sums += a * b. Columns and depth are counted in blocks, which shows Vitis
// that each unrolled access has a memory bank to itself.
POLARIS_CPU_DISPATCH
void MultiplyTiles(const TileA& a, const TileB& b, TileC& sums, int rows,
                   int column_blocks, int depth_blocks) {
  for (int j = 0; j < column_blocks; ++j) {
    for (int p = 0; p < depth_blocks; ++p) {
      float block[kBlockDepth][kLanes];
#pragma HLS ARRAY_PARTITION variable = block complete dim = 0
      for (int q = 0; q < kBlockDepth; ++q) {
#pragma HLS PIPELINE II = 1
        for (int lane = 0; lane < kLanes; ++lane) {
#pragma HLS UNROLL
          block[q][lane] = b[p * kBlockDepth + q][j * kLanes + lane];
        }
      }
      for (int i = 0; i < rows; ++i) {
#pragma HLS PIPELINE II = 1
#pragma HLS LOOP_FLATTEN off
#pragma HLS LOOP_TRIPCOUNT max = kTileRows
        float factors[kBlockDepth];
#pragma HLS ARRAY_PARTITION variable = factors complete
        for (int q = 0; q < kBlockDepth; ++q) {
#pragma HLS UNROLL
          factors[q] = a[i][p * kBlockDepth + q];
        }
        for (int lane = 0; lane < kLanes; ++lane) {
#pragma HLS UNROLL
          float dot = factors[0] * block[0][lane];
          for (int q = 1; q < kBlockDepth; ++q) {
#pragma HLS UNROLL
            dot += factors[q] * block[q][lane];
          }
          sums[i][j * kLanes + lane] += dot;
        }
      }
    }
  }
}

}  // namespace

extern "C" void krnl_gemm(const float* a, const float* b, float* c,
                          const float* bias, int m, int n, int k, int trans_a,
                          int trans_b, int lda, int ldb, int ldc, float alpha,
                          float beta, int has_bias, int activation) {
#pragma HLS INTERFACE m_axi port = a bundle = gmem0 max_widen_bitwidth = 32
#pragma HLS INTERFACE m_axi port = b bundle = gmem1 max_widen_bitwidth = 32
#pragma HLS INTERFACE m_axi port = c bundle = gmem0 max_widen_bitwidth = 32
#pragma HLS INTERFACE m_axi port = bias bundle = gmem1 max_widen_bitwidth = 32
  alignas(64) TileA a_tile;
#pragma HLS ARRAY_PARTITION variable = a_tile cyclic factor = \
    kBlockDepth dim = 2
  alignas(64) TileB b_tile;
#pragma HLS ARRAY_PARTITION variable = b_tile cyclic factor = kLanes dim = 2
  alignas(64) TileC sums;
#pragma HLS ARRAY_PARTITION variable = sums cyclic factor = kLanes dim = 2
  float biases[kTileColumns];
  float line[kTileColumns];
  static_assert(sizeof(a_tile) + sizeof(b_tile) + sizeof(sums) +
                        sizeof(biases) + sizeof(line) <=
                    560 * kKiB,
                "on-chip budget");

  // As in BLAS, alpha 0 hides even a NaN in A or B.
  const int total_depth = alpha == 0 ? 0 : k;

  for (int64_t row = 0; row < m; row += kTileRows) {
    const int rows = PieceSize(m - row, kTileRows);
    for (int64_t column = 0; column < n; column += kTileColumns) {
      const int columns = PieceSize(n - column, kTileColumns);
      const int column_blocks = CountBlocks(columns, kLanes);
      const int padded_columns = column_blocks * kLanes;
      Clear(sums, 0, rows, 0, padded_columns);

      for (int64_t start = 0; start < total_depth; start += kTileDepth) {
        const int depth = PieceSize(total_depth - start, kTileDepth);
        const int depth_blocks = CountBlocks(depth, kBlockDepth);
        const int padded_depth = depth_blocks * kBlockDepth;
        ReadTile(a, lda, trans_a, row, start, rows, depth, a_tile);
        ReadTile(b, ldb, trans_b, start, column, depth, columns, b_tile);
        // Both sides of a partial block are cleared, as either could hold NaN.
        Clear(a_tile, 0, rows, depth, padded_depth);
        Clear(b_tile, 0, depth, columns, padded_columns);
        Clear(b_tile, depth, padded_depth, 0, padded_columns);
        MultiplyTiles(a_tile, b_tile, sums, rows, column_blocks, depth_blocks);
      }

      if (has_bias) CopyBurst(bias + column, biases, columns);
      for (int i = 0; i < rows; ++i) {
        float* c_row = c + (row + i) * ldc + column;
        for (int j = 0; j < columns; ++j) {
#pragma HLS PIPELINE II = 1
          line[j] = alpha * sums[i][j] + (has_bias ? biases[j] : 0.0f);
        }
        AddScaledBurst(c_row, beta, line, columns);
        ActivateBurst(activation, line, columns);
        CopyBurst(line, c_row, columns);
      }
    }
  }
}
