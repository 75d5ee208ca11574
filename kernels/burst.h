// Moves data between a card's memory and on-chip buffers.
//
// Vitis makes a burst of a loop that does nothing but walk one port in order,
// so conditions stay outside these loops. A kernel reads a whole burst of each
// input before it writes that burst of its output, which is why it works in
// place.
#ifndef KERNELS_BURST_H_
#define KERNELS_BURST_H_

#include <stddef.h>
#include <stdint.h>

namespace polaris {
namespace kernels {

// The longest burst that AXI4 allows, in words.
constexpr int kBurst = 256;

constexpr size_t kKiB = 1024;

// The size of the next piece, when `left` elements remain.
inline int PieceSize(uint64_t left, int most) {
  return left < static_cast<uint64_t>(most) ? static_cast<int>(left) : most;
}

// Copies between a memory port and an on-chip buffer, in either direction.
template <typename T>
void CopyBurst(const T* __restrict from, T* __restrict to, int count) {
  for (int i = 0; i < count; ++i) {
#pragma HLS PIPELINE II = 1
#pragma HLS LOOP_TRIPCOUNT max = kBurst
    to[i] = from[i];
  }
}

// Adds beta * dest to `values`. With beta 0, dest is not read: it may be
// uninitialised, and 0 * NaN is NaN.
inline void AddScaledBurst(const float* dest, float beta, float* values,
                           int count) {
  if (beta == 0) return;
  for (int i = 0; i < count; ++i) {
#pragma HLS PIPELINE II = 1
#pragma HLS LOOP_TRIPCOUNT max = kBurst
    values[i] += beta * dest[i];
  }
}

// Replaces each of the on-chip `values` with function(value). Choosing the
// function outside the loop also lets a CPU vectorise it.
template <typename Function>
void MapBurst(float* values, int count, Function function) {
  for (int i = 0; i < count; ++i) {
#pragma HLS PIPELINE II = 1
#pragma HLS LOOP_TRIPCOUNT max = kBurst
    values[i] = function(values[i]);
  }
}

// Replaces each of the on-chip `values` with function(value, other).
template <typename T, typename Function>
void ZipBurst(T* values, const T* others, int count, Function function) {
  for (int i = 0; i < count; ++i) {
#pragma HLS PIPELINE II = 1
#pragma HLS LOOP_TRIPCOUNT max = kBurst
    values[i] = function(values[i], others[i]);
  }
}

}  // namespace kernels
}  // namespace polaris

#endif  // KERNELS_BURST_H_
