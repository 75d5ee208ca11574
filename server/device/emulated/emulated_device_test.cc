#include "server/device/emulated/emulated_device.h"

#include <sys/stat.h>

#include <filesystem>
#include <future>

#include "server/device/faults.h"
#include "tests/conformance/device_conformance.h"
#include "tests/support/test_kernels.h"
#include "tests/support/testing.h"

namespace polaris::server {
namespace {

std::shared_ptr<xclbin::Image> MakeXclbin(int banks, uint64_t bank_size) {
  return std::make_shared<xclbin::Image>(
      xclbin::Image{emulated::Describe(TestKernels(), banks, bank_size), ""});
}

absl::StatusOr<std::unique_ptr<Device>> Open() {
  return emulated::CreateDevice(TestKernels);
}

std::unique_ptr<Device> MakeDevice(uint64_t memory) {
  std::unique_ptr<Device> device = Open().value();
  EXPECT_THAT(device->Load(MakeXclbin(1, memory)), IsOk());
  return device;
}

DeviceAndXclbin Plain() { return {Open().value(), MakeXclbin(1, 64 * kMiB)}; }
DeviceAndXclbin Wrapped() {
  return {std::make_shared<Faults>()->Wrap(Open)().value(),
          MakeXclbin(4, 32 * kMiB)};
}

INSTANTIATE_CONFORMANCE_TESTS(Emulated, Plain);
INSTANTIATE_CONFORMANCE_TESTS(WithFaultsOff, Wrapped);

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
  const auto xclbin = MakeXclbin(2, kMiB);
  const size_t increment = StatelessKernels().size() - 1;
  xclbin->metadata.kernels[increment].units[0].banks[0] = {1};
  const auto device = Open().value();
  ASSERT_THAT(device->Load(xclbin), IsOk());
  std::promise<absl::Status> ended;
  device->Start(
      {increment, 0, {{device->Allocate(0, kPageSize).value(), 0, {}}}},
      [&](const absl::Status& status) { ended.set_value(status); });
  EXPECT_THAT(ended.get_future().get(),
              Fails(absl::StatusCode::kFailedPrecondition, "DDR[0]"));
}

TEST(EmulatedDevice, RefusesAKernelThatItDoesNotHave) {
  const auto xclbin = MakeXclbin(1, kMiB);
  xclbin->metadata.kernels[0].parameters[3].size = 8;
  EXPECT_THAT(Open().value()->Load(xclbin),
              IsInvalid("\"krnl_arrayAdd\" with those arguments"));
}

}  // namespace
}  // namespace polaris::server
