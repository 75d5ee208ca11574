#include "burst.h"
#include "bytes.h"
#include "kernels.h"

using polaris::kernels::BytesBeforeWord;
using polaris::kernels::CopyBurst;
using polaris::kernels::kBurst;
using polaris::kernels::kKiB;
using polaris::kernels::kWordBytes;
using polaris::kernels::PieceSize;
using polaris::kernels::ReadByte;
using polaris::kernels::WriteByte;

namespace {

void CopyBytes(const uint32_t* src, uint64_t from, uint32_t* dest, uint64_t to,
               uint64_t size) {
  for (uint64_t i = 0; i < size; ++i) {
#pragma HLS LOOP_TRIPCOUNT max = 6
    WriteByte(dest, to + i, ReadByte(src, from + i));
  }
}

// Writes whole words, taken from `lag` bytes into src onwards. Unless lag is 0,
// that reads one word more than it writes.
void CopyWords(const uint32_t* src, int lag, uint32_t* dest, uint64_t words) {
  uint32_t buffer[kBurst + 1];
  static_assert(sizeof(buffer) <= 2 * kKiB, "on-chip budget");

  for (uint64_t start = 0; start < words; start += kBurst) {
    const int count = PieceSize(words - start, kBurst);
    CopyBurst(src + start, buffer, lag == 0 ? count : count + 1);
    if (lag == 0) {
      CopyBurst(buffer, dest + start, count);
    } else {
      // Both AXI and x86 are little-endian.
      for (int i = 0; i < count; ++i) {
#pragma HLS PIPELINE II = 1
        dest[start + i] = buffer[i] >> (8 * lag) | buffer[i + 1]
                                                       << (32 - 8 * lag);
      }
    }
  }
}

void CopyRow(const uint32_t* src, uint64_t from, uint32_t* dest, uint64_t to,
             uint64_t width) {
  uint64_t head = BytesBeforeWord(to, width);
  const int lag = static_cast<int>((from + head) % kWordBytes);
  // A lagging copy reads a little before and after what it needs. Leaving more
  // to the bytewise ends keeps those reads inside the row.
  if (head < static_cast<uint64_t>(lag))
    head = PieceSize(width, head + kWordBytes);
  const uint64_t overhang = (kWordBytes - lag) % kWordBytes;
  const uint64_t words =
      width > head + overhang ? (width - head - overhang) / kWordBytes : 0;
  const uint64_t tail = head + words * kWordBytes;

  CopyBytes(src, from, dest, to, head);
  CopyWords(src + (from + head) / kWordBytes, lag,
            dest + (to + head) / kWordBytes, words);
  CopyBytes(src, from + tail, dest, to + tail, width - tail);
}

}  // namespace

extern "C" void krnl_copy2d(const uint32_t* src, uint32_t* dest,
                            uint64_t src_skip, uint64_t dest_skip,
                            uint64_t src_pitch, uint64_t dest_pitch,
                            uint64_t width, uint64_t height) {
#pragma HLS INTERFACE m_axi port = src bundle = gmem0 max_widen_bitwidth = 32
#pragma HLS INTERFACE m_axi port = dest bundle = gmem0 max_widen_bitwidth = 32
  // Empty rows fit any buffer, so nothing else bounds their number.
  if (width == 0) return;
  for (uint64_t row = 0; row < height; ++row) {
    CopyRow(src, src_skip + row * src_pitch, dest, dest_skip + row * dest_pitch,
            width);
  }
}
