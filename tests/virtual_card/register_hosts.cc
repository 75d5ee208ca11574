// Hosts that use registers, and addresses as data.
#include <gmock/gmock.h>
#include <sys/mman.h>
#include <xrt/xrt_bo.h>
#include <xrt/xrt_device.h>
#include <xrt/xrt_kernel.h>
#if __has_include(<xrt/experimental/xrt_ip.h>)
#include <xrt/experimental/xrt_ip.h>
#else
#include <experimental/xrt_ip.h>
#endif

#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#include "tests/support/testing.h"
#include "tests/virtual_card/hosts.h"
#include "tests/virtual_card/native_card.h"

namespace polaris {
namespace {

// The `vadd` of $XCLBIN, and buffers for it.
struct RegisterCard {
  // `unit` is an xrt::ip or an xrt::kernel.
  template <typename Unit>
  void Start(Unit& unit) const {
    uint32_t offset = 0x10;
    for (const xrt::bo* buffer : {&a, &b, &sum}) {
      unit.write_register(offset, buffer->address());
      unit.write_register(offset + 4, buffer->address() >> 32);
      offset += 12;
    }
    unit.write_register(offset, kCount);
    unit.write_register(0, 0x1);
  }

  template <typename Unit>
  void ExpectToAdd(Unit& unit) const {
    Start(unit);
    ASSERT_TRUE(Eventually([&] { return (unit.read_register(0) & 0x2) != 0; }));
    EXPECT_EQ(unit.read_register(0x34), kCount);
    EXPECT_EQ(Fetch(sum), Ramp(5, 2));
  }

  const NativeCard card{std::getenv("XCLBIN")};
  const xrt::bo a = card.Holding(Ramp(0));
  const xrt::bo b = card.Holding(Ramp(5));
  const xrt::bo sum = card.Holding(Ramp(0, 0));
};

TEST(Registers, AnIpIsStartedAndPolled) {
  const RegisterCard host;
  xrt::ip ip(host.card.device, host.card.xclbin, "vadd:{vadd_1}");
  host.ExpectToAdd(ip);
}

TEST(Registers, AnExclusiveKernelIsStartedBothWays) {
  const RegisterCard host;
  xrt::kernel vadd(host.card.device, host.card.xclbin, "vadd:{vadd_1}",
                   xrt::kernel::cu_access_mode::exclusive);
  host.ExpectToAdd(vadd);
  vadd(host.sum, host.b, host.a, kCount).wait();
  EXPECT_EQ(Fetch(host.a), Ramp(10, 3));
}

TEST(Registers, InterruptsAreWaitedFor) {
  const RegisterCard host;
  xrt::ip ip(host.card.device, host.card.xclbin, "vadd:{vadd_1}");
  auto interrupt = ip.create_interrupt_notify();
  ip.write_register(0x4, 1);
  ip.write_register(0x8, 1);
  for (int round = 0; round < 3; ++round) {
    xrt::bo a = host.a;
    a.write(Ramp(round).data());
    a.sync(XCL_BO_SYNC_BO_TO_DEVICE);
    host.Start(ip);
    interrupt.wait();
    EXPECT_EQ(Fetch(host.sum), Ramp(round + 5, 2));
  }
}

TEST(Registers, TheProgramsOwnBusErrorStillEndsIt) {
  const RegisterCard host;
  const xrt::ip ip(host.card.device, host.card.xclbin, "vadd:{vadd_1}");
  ip.read_register(0);
  const auto* const past_the_end = static_cast<volatile int*>(
      mmap(nullptr, 1, PROT_READ, MAP_SHARED, memfd_create("empty", 0), 0));
  EXPECT_EXIT(_exit(*past_the_end), testing::KilledBySignal(SIGBUS), "");
}

// Only a packed kernel has them.
TEST(HostOnlyRegisters, TheKernelSharesTheBuffers) {
  const RegisterCard host;
  xrt::ip ip(host.card.device, host.card.xclbin, "vadd:{vadd_1}");
  xrt::bo shared(host.card.device, kBytes, xrt::bo::flags::host_only, 0);
  std::ranges::copy(Ramp(1), shared.map<int*>());
  for (const uint32_t offset : {0x10, 0x1c, 0x28}) {
    ip.write_register(offset, shared.address());
    ip.write_register(offset + 4, shared.address() >> 32);
  }
  ip.write_register(0x34, kCount);
  ip.write_register(0, 0x1);
  ASSERT_TRUE(Eventually([&] { return (ip.read_register(0) & 0x2) != 0; }));
  EXPECT_EQ(ValuesAt(shared.map()), Ramp(2, 2));
}

TEST(Faulty, RegistersOfASharedCard) {
  const RegisterCard host;
  const xrt::ip ip(host.card.device, host.card.xclbin, "vadd:{vadd_1}");
  EXPECT_ANY_THROW(ip.read_register(0x10));
}

TEST(Addresses, InAScalar) {
  const NativeCard card;
  const xrt::bo x = card.Holding({1, 2});
  card.Kernel("bump")(x.address()).wait();
  card.Kernel("bump")(x.address() + 4).wait();
  EXPECT_THAT(Fetch(x), testing::ElementsAre(2, 3));
}

TEST(Addresses, SplitOverTwoScalars) {
  const NativeCard card;
  const xrt::bo x = card.Holding({1});
  card.Kernel("bump_by_halves")(static_cast<uint32_t>(x.address() >> 32),
                                static_cast<uint32_t>(x.address()))
      .wait();
  EXPECT_THAT(Fetch(x), testing::ElementsAre(2));
}

TEST(Addresses, AtTheEndOfALongTable) {
  constexpr int kEntries = 100'000;
  const NativeCard card;
  const xrt::bo x = card.Holding({1, 2});
  xrt::bo table(card.device, kEntries * sizeof(uint64_t), 0);
  table.map<uint64_t*>()[kEntries - 1] = x.address();
  table.sync(XCL_BO_SYNC_BO_TO_DEVICE);
  card.Kernel("bump_all")(table, kEntries).wait();
  EXPECT_THAT(Fetch(x), testing::ElementsAre(2, 2));
}

TEST(AddressOnACard, IsOnlyPrinted) {
  const RegisterCard host;
  std::printf("a is at %#lx\n", host.a.address());
  host.card.ExpectToAdd("vadd");
}

TEST(AddressOnACard, IsUploaded) {
  const RegisterCard host;
  xrt::bo table(host.card.device, sizeof(uint64_t), 0);
  *table.map<uint64_t*>() = host.a.address();
  table.sync(XCL_BO_SYNC_BO_TO_DEVICE);
}

}  // namespace
}  // namespace polaris
