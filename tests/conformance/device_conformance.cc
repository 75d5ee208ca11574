#include "tests/conformance/device_conformance.h"

namespace polaris::server {
namespace {

TEST_P(DeviceConformance, Passes) {
  const auto [open, check] = GetParam();
  const auto [device, xclbin] = open();
  ASSERT_THAT(device->Accepts(xclbin->metadata), IsOk());
  ASSERT_THAT(device->Load(xclbin), IsOk());
  EXPECT_THAT(conformance::AllChecks()[check].run({*device, xclbin}), IsOk());
}

}  // namespace
}  // namespace polaris::server
