// Copies and buffers of awkward and of very large sizes.
#include <unistd.h>

#include "base/bytes.h"
#include "subprocess/memory_watch.h"
#include "tests/support/daemon.h"
#include "tests/support/testing.h"

namespace polaris {
namespace {

class SizesTest : public testing::Test {
 protected:
  Daemon daemon_;
  const Device device_ = Client().OpenDevice();
  Queue queue_ = device_.CreateQueue();
};

TEST_F(SizesTest, UnalignedCopiesMoveExactlyTheirBytes) {
  Random random;
  for (const uint64_t size :
       std::initializer_list<uint64_t>{1, 63, 4097, 128 * kKiB, 128 * kKiB + 1,
                                       4 * kMiB - 1, 4 * kMiB, 4 * kMiB + 1}) {
    const std::string host = random.Bytes(size + 1);
    const Buffer buffer = device_.Malloc(size + 6);
    queue_.Fill(buffer, '.', buffer.size());
    queue_.Write(buffer.At(3), &host[1], size);
    EXPECT_TRUE(ReadAll(queue_, buffer) == "..." + host.substr(1) + "...")
        << size;
    std::string back(size + 2, '#');
    queue_.Read(&back[1], buffer.At(3), size);
    EXPECT_TRUE(back == "#" + host.substr(1) + "#") << size;
  }
}

TEST_F(SizesTest, NarrowRowsFarApartMoveInSeveralSteps) {
  constexpr uint64_t kRows = 5000;
  constexpr uint64_t kPitch = 4099;
  Random random;
  // Inline, and streamed.
  for (const uint64_t width : {3, 41}) {
    const Buffer buffer = device_.Malloc(kRows * kPitch);
    const std::string rows = random.Bytes(kRows * width);
    queue_.Write2D(buffer, kPitch, rows.data(), width, width, kRows);
    std::string expected(buffer.size(), '\0');
    for (uint64_t row = 0; row < kRows; ++row)
      rows.copy(&expected[row * kPitch], width, row * width);
    EXPECT_TRUE(ReadAll(queue_, buffer) == expected);
    std::string back(rows.size(), '?');
    queue_.Read2D(back.data(), width, buffer, kPitch, width, kRows);
    EXPECT_TRUE(back == rows);
  }
}

TEST_F(SizesTest, ACopyPast2GiBComesBackWithBoundedStaging) {
  constexpr uint64_t kSize = 2 * kGiB + 1;
  // Each page begins with its own offset.
  const std::unique_ptr<uint64_t[]> host(new uint64_t[kSize / 8 + 1]);
  const auto each_page = [&](const auto& visit) {
    for (uint64_t at = 0; at + 1 < kSize; at += kPageSize)
      visit(host[at / 8], at);
  };
  std::memset(host.get(), 0x5a, kSize);
  each_page([](uint64_t& word, uint64_t at) { word = at; });
  const Buffer buffer = device_.Malloc(kSize);
  // The window follows the shortest round trip, and the first few are slow.
  for (int i = 0; i < 200; ++i) queue_.Write(buffer, host.get(), 1);

  const MemoryWatch here(getpid());
  const MemoryWatch there(daemon_.process().pid());
  queue_.Write(buffer, host.get(), kSize);
  std::memset(host.get(), 0, kSize);
  queue_.Read(host.get(), buffer, kSize);
  EXPECT_LT(here.PeakGrowth(), 64 * kMiB);
  EXPECT_LT(there.PeakGrowth(), 64 * kMiB);

  const std::string rest(kPageSize - 8, 0x5a);
  uint64_t wrong = 0;
  each_page([&](uint64_t& word, uint64_t at) {
    wrong +=
        word != at || std::memcmp(&word + 1, rest.data(), rest.size()) != 0;
  });
  EXPECT_EQ(wrong, 0);
  EXPECT_EQ(reinterpret_cast<char*>(host.get())[kSize - 1], 0x5a);
}

TEST_F(SizesTest, ABufferPast4GiBIsUsableToItsLastByte) {
  const Buffer buffer = device_.Malloc(4 * kGiB + 1);
  queue_.Write(buffer.At(4 * kGiB - 1), "yz", 2);
  queue_.Copy(buffer.At(1), buffer.At(4 * kGiB), 1);
  std::string ends(4, '?');
  queue_.Read2D(ends.data(), 2, buffer, 4 * kGiB - 1, 2, 2);
  EXPECT_EQ(ends, std::string("\0zyz", 4));
  EXPECT_THAT([&] { device_.Malloc(8 * kGiB + 1); },
              ThrowsError(ErrorCode::kResourceExhausted,
                          "has 8589934592 bytes (8 GiB)"));
}

}  // namespace
}  // namespace polaris
