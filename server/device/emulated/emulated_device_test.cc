#include <sys/stat.h>

#include <filesystem>
#include <future>

#include "tests/conformance/device_conformance.h"
#include "tests/support/test_device.h"
#include "tests/support/testing.h"

namespace polaris::server {
namespace {

INSTANTIATE_TEST_SUITE_P(Emulated, DeviceConformance,
                         testing::Values(
                             +[] { return MakeDevice(64 * kMiB, 1); },
                             +[] { return MakeDevice(128 * kMiB, 4); }));

// The host memory that this process's banks really take.
uint64_t BankFileBytes() {
  uint64_t bytes = 0;
  for (const auto& entry :
       std::filesystem::directory_iterator("/proc/self/fd")) {
    struct stat facts {};
    if (read_symlink(entry).string().starts_with("/memfd:polaris-bank") &&
        stat(entry.path().c_str(), &facts) == 0) {
      bytes += facts.st_blocks * 512;
    }
  }
  return bytes;
}

TEST(EmulatedDevice, MemoryCostsNothingUntilUsedOrOnceZeroed) {
  const auto device = MakeDevice(64 * kGiB);
  const auto allocation = device->Allocate(0, 64 * kGiB).value();
  EXPECT_LT(BankFileBytes(), 8 * kMiB);
  ASSERT_THAT(allocation->Fill(kGiB, 32 * kMiB, 1), IsOk());
  EXPECT_GE(BankFileBytes(), 32 * kMiB);
  ASSERT_THAT(allocation->Fill(0, 64 * kGiB, 0), IsOk());
  EXPECT_EQ(BankFileBytes(), 0);
}

TEST(EmulatedDevice, MemoryIsDirtyUntilSomeoneClearsIt) {
  const auto device = MakeDevice(kMiB);
  auto allocation = device->Allocate(0, kMiB).value();
  EXPECT_NE(Read(*allocation, Rect::Flat(0, 4)), std::string(4, '\0'));
  Write(*allocation, Rect::Flat(kMiB / 2, 6), "secret");
  allocation.reset();
  allocation = device->Allocate(0, kMiB).value();
  EXPECT_EQ(Read(*allocation, Rect::Flat(kMiB / 2, 6)), "secret");
}

TEST(EmulatedDevice, AKernelCannotReachABankThatItIsNotWiredTo) {
  const auto device = MakeDevice(kMiB, 2);
  const size_t wired = device->loaded().kernels.size() - 1;
  std::promise<absl::Status> ended;
  device->Start({wired, 0, {{device->Allocate(0, kPageSize).value(), 0, {}}}},
                [&](const absl::Status& status) { ended.set_value(status); });
  EXPECT_THAT(ended.get_future().get(),
              Fails(absl::StatusCode::kFailedPrecondition, "DDR[0]"));
}

}  // namespace
}  // namespace polaris::server
