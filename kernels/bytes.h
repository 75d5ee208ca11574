// Byte ranges behind a 32-bit port.
//
// Whole words go in bursts. The bytes at either end are accessed one by one,
// which AXI does with write strobes. Reading, merging and writing back their
// words instead could undo another kernel's write to a neighbouring byte.
#ifndef KERNELS_BYTES_H_
#define KERNELS_BYTES_H_

#include <stdint.h>

#include "burst.h"

namespace polaris {
namespace kernels {

constexpr int kWordBytes = sizeof(uint32_t);

// How many of the `size` bytes at `offset` come before a word boundary.
inline int BytesBeforeWord(uint64_t offset, uint64_t size) {
  return PieceSize(size, (kWordBytes - offset % kWordBytes) % kWordBytes);
}

inline uint8_t ReadByte(const uint32_t* words, uint64_t offset) {
#pragma HLS INLINE
  return reinterpret_cast<const uint8_t*>(words)[offset];
}

inline void WriteByte(uint32_t* words, uint64_t offset, uint8_t value) {
#pragma HLS INLINE
  reinterpret_cast<uint8_t*>(words)[offset] = value;
}

}  // namespace kernels
}  // namespace polaris

#endif  // KERNELS_BYTES_H_
