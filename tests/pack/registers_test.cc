// The registers and addresses of packed kernels.
#include <chrono>
#include <string>
#include <vector>

#include "tests/pack/fixture.h"
#include "tests/support/testing.h"

namespace polaris {
namespace {

class PackedRegisters : public testing::Test {
 protected:
  // As Vitis lays out those of `scale`.
  enum Offset { kControl = 0x0, kX = 0x10, kFactor = 0x1c, kCount = 0x24 };

  static const std::string& File() {
    static const std::string file =
        PackOrFail({Data("addresses.cpp"), "--kernel=scale,gather,bump"});
    return file;
  }

  void StartScaling(uint64_t address, int count, uint32_t control = 0x1) {
    Write(kX, address);
    Write(kX + 4, address >> 32);
    Write(kFactor, 3);
    Write(kCount, count);
    Write(kControl, control);
  }
  void Write(uint32_t offset, uint32_t value) {
    user_.queue.WriteRegisterAsync("scale", offset, value, {user_.name, {}});
  }
  uint32_t Read(uint32_t offset) {
    return user_.queue.ReadRegister("scale", offset, {user_.name, {}});
  }
  void AwaitDone() {
    ASSERT_TRUE(Eventually([&] { return (Read(kControl) & 0x2) != 0; }));
  }

  LoggedDaemon daemon_{{"--private_devices"}};
  User user_{File()};
};

TEST_F(PackedRegisters, AKernelStartsAndSaysOnceThatItIsDone) {
  const Buffer x = user_.Holding<int>({1, 2, 3});
  EXPECT_EQ(Read(kControl), 0x4);
  StartScaling(user_.device.AddressOf(x.At(4)), 2);
  AwaitDone();
  EXPECT_EQ(Read(kControl), 0x4);
  EXPECT_EQ(Read(kFactor), 3);
  EXPECT_THAT(user_.Values<int>(x), testing::ElementsAre(1, 6, 9));
}

TEST_F(PackedRegisters, AKernelInterruptsOnlyIfThatIsEnabled) {
  const Buffer x = user_.Holding<int>({1});
  const auto interrupts = [&](std::chrono::seconds limit) {
    return user_.queue.WaitForInterrupt("scale", limit, {user_.name, {}});
  };
  StartScaling(user_.device.AddressOf(x), 1);
  AwaitDone();
  EXPECT_FALSE(interrupts({}));
  Write(0x4, 1);
  Write(0x8, 1);
  Write(kControl, 0x1);
  EXPECT_TRUE(interrupts(std::chrono::seconds(30)));
  EXPECT_EQ(Read(0xc), 1);
  Write(0xc, 1);
  EXPECT_EQ(Read(0xc), 0);
  EXPECT_THAT(user_.Values<int>(x), testing::ElementsAre(9));
}

TEST_F(PackedRegisters, AKernelRestartsUntilItIsToldNotTo) {
  const Buffer x = user_.Holding<int>({1});
  StartScaling(user_.device.AddressOf(x), 1, /*control=*/0x81);
  for (int i = 0; i < 3; ++i) AwaitDone();
  Write(kControl, 0);
  ASSERT_TRUE(Eventually([&] { return (Read(kControl) & 0x4) != 0; }));
  EXPECT_THAT(user_.Values<int>(x)[0], testing::Not(testing::AnyOf(1, 3, 9)));
}

TEST_F(PackedRegisters, AStartWithAWrongAddressFailsTheNextAccess) {
  Buffer x = user_.Holding<int>({1});
  const uint64_t address = user_.device.AddressOf(x);
  x = {};
  StartScaling(address, 1);
  EXPECT_THAT([&] { AwaitDone(); }, ThrowsError(ErrorCode::kInvalidArgument,
                                                "which is in no buffer"));
  EXPECT_EQ(Read(kControl), 0x4);
}

TEST_F(PackedRegisters, AddressesWorkInScalarsAndTablesUntilTheBufferIsFreed) {
  Buffer small = user_.Holding<int>({5, 6});
  const Buffer large = user_.Holding(std::vector<int>(kMiB, 7));
  const uint64_t last = user_.device.AddressOf(large.At(large.size() - 4));
  const uint64_t first = user_.device.AddressOf(small);
  user_.Run("bump", {last});
  const Buffer out = user_.device.Malloc(12);
  user_.Run("gather",
            {user_.Holding<uint64_t>({last, first + 4, first}), out, 3});
  EXPECT_THAT(user_.Values<int>(out), testing::ElementsAre(8, 6, 5));

  small = {};
  EXPECT_THAT([&] { user_.Run("bump", {first}); },
              ThrowsError(ErrorCode::kRuntime, "in none of its buffers"));
}

TEST_F(PackedRegisters, AnotherSessionsAddressLeadsNowhere) {
  const Buffer x = user_.Holding<int>({1});
  User other(File());
  EXPECT_THAT([&] { other.Run("bump", {user_.device.AddressOf(x)}); },
              ThrowsError(ErrorCode::kRuntime, "--reserve"));
  EXPECT_THAT(user_.Values<int>(x), testing::ElementsAre(1));
}

}  // namespace
}  // namespace polaris
