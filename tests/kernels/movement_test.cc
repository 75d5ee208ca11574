// The kernels that move bytes without looking at them.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <thread>
#include <vector>

#include "kernels/kernels.h"
#include "tests/kernels/operands.h"

namespace polaris::kernels {
namespace {

// Every way to end within a word, both for short rows and round a whole burst.
std::vector<size_t> ByteCounts() {
  std::vector<size_t> counts = {5001};
  for (size_t i = 0; i < 20; ++i) counts.insert(counts.end(), {i, 1020 + i});
  return counts;
}

uint32_t* Words(Operand<uint8_t>& bytes) {
  return reinterpret_cast<uint32_t*>(bytes.data());
}

using Transpose = KernelTest;
using Fill = KernelTest;
using Copy2d = KernelTest;

// Random bits include denormals and signalling NaNs.
TEST_F(Transpose, KeepsEveryBitInAnyShape) {
  for (const int m : {1, 2, 63, 64, 65, 200}) {
    for (const int n : {1, 13, 64, 129}) {
      Operand src = Input<uint32_t>(m * n);
      Operand dest = Output<uint32_t>(m * n);
      std::vector<uint32_t> want(m * n);
      for (int i = 0; i < m * n; ++i) want[i % n * m + i / n] = src[i];
      krnl_transpose(reinterpret_cast<float*>(src.data()),
                     reinterpret_cast<float*>(dest.data()), m, n);
      ASSERT_EQ(dest.Values(), want) << m << "x" << n;
    }
  }
}

TEST_F(Fill, SetsItsBytesAndNoOthers) {
  for (size_t skip = 0; skip < 9; ++skip) {
    for (const size_t size : ByteCounts()) {
      Operand dest = Output<uint8_t>(skip + size);
      const uint8_t value = Between(0, 255);
      std::vector<uint8_t> want = dest.Values();
      std::fill_n(want.begin() + skip, size, value);
      krnl_fill(Words(dest), skip, size, value);
      ASSERT_EQ(dest.Values(), want) << size << " bytes at " << skip;
    }
  }
}

TEST_F(Copy2d, CopiesItsRowsAndNothingElseAtAnyAlignment) {
  for (size_t skips = 0; skips < 25; ++skips) {
    for (const size_t width : ByteCounts()) {
      const size_t src_skip = skips / 5, dest_skip = skips % 5;
      const size_t src_pitch = width + Between(0, 6),
                   dest_pitch = width + Between(0, 6);
      const size_t height = Between(1, 3);
      Operand src = Input<uint8_t>(src_skip + (height - 1) * src_pitch + width);
      Operand dest =
          Output<uint8_t>(dest_skip + (height - 1) * dest_pitch + width);
      std::vector<uint8_t> want = dest.Values();
      for (size_t row = 0; row < height; ++row) {
        std::copy_n(src.data() + src_skip + row * src_pitch, width,
                    want.data() + dest_skip + row * dest_pitch);
      }
      krnl_copy2d(Words(src), Words(dest), src_skip, dest_skip, src_pitch,
                  dest_pitch, width, height);
      ASSERT_EQ(dest.Values(), want)
          << height << " rows of " << width << " from " << src_skip << " to "
          << dest_skip;
    }
  }
}

TEST_F(Copy2d, EmptyRowsTakeNoTime) {
  krnl_copy2d(nullptr, nullptr, 0, 0, 0, 0, 0, UINT64_MAX);
  krnl_copy2d(nullptr, nullptr, 0, 0, UINT64_MAX, UINT64_MAX, UINT64_MAX, 0);
}

TEST(PartialWords, ConcurrentWritersKeepEachOthersBytes) {
  uint32_t word = 0;
  const auto count_lost = [&word](int position, auto write) {
    const volatile uint8_t* byte = reinterpret_cast<uint8_t*>(&word) + position;
    int lost = 0;
    for (uint32_t i = 1; i < 2'000'000; ++i) {
      lost += *byte != (i - 1) % 256;
      write(position, i % 256);
    }
    EXPECT_EQ(lost, 0) << "byte " << position;
  };
  std::thread filler([&] {
    count_lost(1, [&](int position, uint32_t value) {
      krnl_fill(&word, position, 1, value);
    });
  });
  count_lost(2, [&](int position, uint32_t value) {
    krnl_copy2d(&value, &word, 0, position, 1, 1, 1, 1);
  });
  filler.join();
}

}  // namespace
}  // namespace polaris::kernels
