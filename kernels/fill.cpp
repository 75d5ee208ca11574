#include "bytes.h"
#include "kernels.h"

using polaris::kernels::BytesBeforeWord;
using polaris::kernels::kWordBytes;
using polaris::kernels::WriteByte;

namespace {

void FillBytes(uint32_t* dest, uint64_t begin, uint64_t end, uint8_t byte) {
  for (uint64_t offset = begin; offset < end; ++offset) {
#pragma HLS LOOP_TRIPCOUNT max = 3
    WriteByte(dest, offset, byte);
  }
}

}  // namespace

extern "C" void krnl_fill(uint32_t* dest, uint64_t skip, uint64_t size,
                          uint32_t value) {
#pragma HLS INTERFACE m_axi port = dest bundle = gmem0 max_widen_bitwidth = 32
  const uint8_t byte = static_cast<uint8_t>(value);
  const uint64_t body = skip + BytesBeforeWord(skip, size);
  const uint64_t words = (skip + size - body) / kWordBytes;

  FillBytes(dest, skip, body, byte);
  // A constant needs no buffer, and the port cuts this run into bursts.
  for (uint64_t i = 0; i < words; ++i) {
#pragma HLS PIPELINE II = 1
    dest[body / kWordBytes + i] = byte * 0x01010101u;
  }
  FillBytes(dest, body + words * kWordBytes, skip + size, byte);
}
