// Large copies over several connections, and the daemon's threads for them.
#include "tests/backends/fixture.h"
#include "tests/chaos/proxy.h"

namespace polaris {
namespace {

class StripesTest : public testing::TestWithParam<Backend> {
 protected:
  // Enough for three stripes, and no multiple of three.
  static constexpr size_t kSize = 48 * kMiB + 5;

  StripesTest() { setenv("POLARIS_COPY_CONNECTIONS", " 3\r\n", /*replace=*/1); }
  ~StripesTest() override { unsetenv("POLARIS_COPY_CONNECTIONS"); }

  // No two chunks are alike.
  static std::string Pattern(size_t size) {
    std::string bytes;
    for (const std::string piece = Random(1).Bytes(100'003);
         bytes.size() < size;)
      bytes += piece;
    bytes.resize(size);
    return bytes;
  }

  Rig rig_{GetParam()};
  const Daemon daemon_{rig_.WithBuiltins().Flags()};
  const std::string bytes_ = Pattern(kSize);
};
ON_BOTH_BACKENDS(StripesTest);

TEST_P(StripesTest, EachHasAConnectionAndTheCopyKeepsItsPlaceInTheQueue) {
  const Proxy proxy(daemon_.address(), [](int) { return Plan(); });
  const Device device = Client({proxy.address()}).OpenDevice();
  Queue queue = device.CreateQueue();
  const Buffer buffer = device.Malloc(kSize + 1);
  queue.FillAsync(buffer, 7, buffer.size());
  queue.WriteAsync(buffer.At(1), bytes_.data(), kSize);
  queue.FillAsync(buffer.At(kSize), 9, 1);
  EXPECT_TRUE(ReadAll(queue, buffer) ==
              "\7" + bytes_.substr(0, kSize - 1) + "\11");
  EXPECT_EQ(proxy.connections(), 1 + 3);
}

TEST_P(StripesTest, RowsArriveInPlaceThoughAStripeIsCut) {
  constexpr size_t kWidth = 300 * kKiB, kPitch = kWidth + 3,
                   kHeight = kSize / kWidth + 1;
  const Proxy proxy(daemon_.address(), [](int connection) {
    return connection == 2 ? Plan{Plan::kCut, Plan::kToDaemon, 3 * kMiB}
                           : Plan();
  });
  const Device device = Client({proxy.address()}).OpenDevice();
  Queue queue = device.CreateQueue();
  const Buffer buffer = device.Malloc(kPitch * kHeight);
  const std::string rows = Pattern(kWidth * kHeight);
  queue.Write2D(buffer, kPitch, rows.data(), kWidth, kWidth, kHeight);
  std::string expected(buffer.size(), '\0');
  for (size_t row = 0; row < kHeight; ++row)
    rows.copy(&expected[row * kPitch], kWidth, row * kWidth);
  EXPECT_TRUE(ReadAll(queue, buffer) == expected);
  EXPECT_EQ(proxy.struck(Plan::kCut), 1);
}

TEST_P(StripesTest, ACopyThatDoesNotFitChangesNothing) {
  const Device device = Client().OpenDevice();
  Queue queue = device.CreateQueue();
  const Buffer buffer = device.Malloc(kSize - 1);
  EXPECT_THAT([&] { queue.Write(buffer, bytes_.data(), kSize); },
              ThrowsError(ErrorCode::kInvalidArgument, std::to_string(kSize)));
  EXPECT_TRUE(ReadAll(queue, buffer) == std::string(kSize - 1, '\0'));
}

TEST(CopyConnections, AMistakeIsNamed) {
  for (const char* value : {"0", "17", "-1", "many"}) {
    setenv("POLARIS_COPY_CONNECTIONS", value, /*replace=*/1);
    EXPECT_THAT([] { Client().ListDevices(); },
                ThrowsError(ErrorCode::kInvalidArgument,
                            "must be a number from 1 to 16"));
  }
  unsetenv("POLARIS_COPY_CONNECTIONS");
}

}  // namespace
}  // namespace polaris
