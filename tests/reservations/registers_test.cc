// Registers and addresses, on XRT above the driver model. Those of packed
// kernels are in tests/pack.
#include <cstdlib>

#include "polaris.h"
#include "tests/reservations/lab.h"

namespace polaris {
namespace {

constexpr char kAdd[] = "krnl_arrayAdd";
constexpr uint32_t kStart = 0x1;
constexpr uint32_t kDone = 0x2;

class XrtRegisters : public testing::Test {
 protected:
  uint32_t OffsetOf(int argument) const {
    return kernel_.parameters[argument].offset;
  }

  // Queues the writes that make the unit double the buffer.
  void StartDoubling(const Buffer& buffer) {
    const uint64_t address = holder_.device.AddressOf(buffer, kAdd, 0, unit_);
    for (int i = 0; i < 3; ++i) {
      holder_.queue.WriteRegisterAsync(kAdd, OffsetOf(i), address, unit_);
      holder_.queue.WriteRegisterAsync(kAdd, OffsetOf(i) + 4, address >> 32,
                                       unit_);
    }
    holder_.queue.WriteRegisterAsync(kAdd, OffsetOf(3), buffer.size() / 4,
                                     unit_);
    holder_.queue.WriteRegisterAsync(kAdd, 0, kStart, unit_);
  }

  Lab lab_{Backend::kXrt};
  const xclbin::Kernel& kernel_ = lab_.xclbin().kernels[0];
  const KernelOptions unit_{"x", {"krnl_arrayAdd_2"}};
  const Reservation reservation_ = lab_.Reserve("ann");
  Worker holder_{reservation_.OpenDevice()};
};

TEST_F(XrtRegisters, StartAKernelOnBuffersOfAnySize) {
  for (const size_t count : {1, 3000, 300'000}) {
    const Buffer buffer = holder_.Holding(Words(count, 21));
    StartDoubling(buffer);
    ASSERT_TRUE(Eventually([&] {
      return (holder_.queue.ReadRegister(kAdd, 0, unit_) & kDone) != 0;
    }));
    EXPECT_EQ(holder_.Read(buffer), Words(count, 42));
    EXPECT_EQ(holder_.queue.ReadRegister(kAdd, OffsetOf(3), unit_), count);
  }
  EXPECT_EQ(
      holder_.queue.ReadRegister(kAdd, OffsetOf(3), {"x", {"krnl_arrayAdd_1"}}),
      0);
}

TEST_F(XrtRegisters, EachInterruptIsSeenOnce) {
  const Buffer buffer = holder_.Holding({1});
  holder_.queue.WriteRegister(kAdd, 0x4, 1, unit_);
  holder_.queue.WriteRegister(kAdd, 0x8, 1, unit_);
  for (const uint32_t expected : {2, 4}) {
    EXPECT_FALSE(holder_.queue.WaitForInterrupt(
        kAdd, std::chrono::milliseconds(30), unit_));
    StartDoubling(buffer);
    ASSERT_TRUE(
        holder_.queue.WaitForInterrupt(kAdd, std::chrono::seconds(30), unit_));
    EXPECT_EQ(holder_.Read(buffer)[0], expected);
  }
}

TEST_F(XrtRegisters, ABufferWithAnAddressStaysWhereItIs) {
  const Buffer buffer = holder_.Holding({1, 2});
  const uint64_t address =
      holder_.device.AddressOf(buffer, "rampage", 0, {"x", {"rampage_1"}});
  EXPECT_EQ(holder_.device.AddressOf(buffer.At(4)), address + 4);
  EXPECT_THAT(
      [&] {
        holder_.queue.Run("rampage", {buffer, 1}, {"x", {"rampage_2"}});
      },
      ThrowsError(ErrorCode::kFailedPrecondition, "address"));
  EXPECT_EQ(holder_.device.AddressOf(buffer), address);
  EXPECT_EQ(holder_.Read(buffer), (Words{1, 2}));
}

TEST_F(XrtRegisters, AnAccessOutsideTheUnitsIsRefused) {
  const auto refused = [](const char* text) {
    return ThrowsError(ErrorCode::kInvalidArgument, text);
  };
  Queue& queue = holder_.queue;
  EXPECT_THAT([&] { queue.ReadRegister(kAdd, 0x11, unit_); },
              refused("multiple of 4"));
  EXPECT_THAT([&] { queue.WriteRegister(kAdd, 0x10000, 1, unit_); },
              refused("below 0x10000"));
  EXPECT_THAT([&] { queue.WriteRegister(kAdd, uint64_t{1} << 32, 1, unit_); },
              refused("below 0x10000"));
  EXPECT_THAT([&] { queue.ReadRegister(kAdd, 0); }, refused("2 compute units"));
  EXPECT_THAT([&] { queue.WriteRegister("", kernel_.units[0].address - 4, 1); },
              refused("in no compute unit"));
}

TEST_F(XrtRegisters, NobodyElseCanUseThem) {
  Worker colleague(Client(lab_.As("ann")).OpenDevice());
  const auto refused = ThrowsError(ErrorCode::kFailedPrecondition, "--reserve");
  EXPECT_THAT([&] { colleague.queue.ReadRegister(kAdd, 0, unit_); }, refused);
  EXPECT_THAT([&] { colleague.queue.WriteRegister(kAdd, 0, kStart, unit_); },
              refused);
  EXPECT_THAT([&] { colleague.device.AddressOf(colleague.Holding({1})); },
              refused);
}

TEST_F(XrtRegisters, ThePolarisApiReachesThemByAddress) {
  setenv("POLARIS_TOKEN_FILE", lab_.As("ann").token_file.c_str(),
         /*replace=*/1);
  setenv("POLARIS_RESERVATION", reservation_.token().c_str(), /*replace=*/1);
  PolarisContext* const context = polaris_create_context(0);
  unsetenv("POLARIS_TOKEN_FILE");
  unsetenv("POLARIS_RESERVATION");
  ASSERT_NE(context, nullptr) << polaris_last_error();
  uint32_t value = 8;
  void* buffer = nullptr;
  uint64_t address = 0;
  ASSERT_EQ(polaris_malloc(context, sizeof(value), &buffer), POLARIS_OK);
  polaris_memcpy(context, POLARIS_HOST_TO_DEVICE, buffer, &value,
                 sizeof(value));
  ASSERT_EQ(polaris_get_device_address(context, buffer, kAdd, 0, &address),
            POLARIS_OK)
      << polaris_last_error();

  const uint64_t unit = kernel_.units[0].address;
  for (int i = 0; i < 3; ++i) {
    polaris_write_register(context, unit + OffsetOf(i), address & UINT32_MAX);
    polaris_write_register(context, unit + OffsetOf(i) + 4, address >> 32);
  }
  EXPECT_EQ(
      polaris_write_register(context, unit + OffsetOf(3), uint64_t{1} << 32),
      POLARIS_ERR_INVALID);
  polaris_write_register(context, unit + OffsetOf(3), 1);
  polaris_write_register(context, unit, kStart);
  EXPECT_TRUE(Eventually([&] {
    uint64_t control = 0;
    return polaris_read_register(context, unit, &control) == POLARIS_OK &&
           (control & kDone) != 0;
  }));
  polaris_memcpy(context, POLARIS_DEVICE_TO_HOST, &value, buffer,
                 sizeof(value));
  EXPECT_EQ(value, 16);
  polaris_destroy_context(context);
}

}  // namespace
}  // namespace polaris
