#include "tests/support/test_device.h"

#include "server/device/emulated/builtin_kernels.h"
#include "server/device/emulated/emulated_device.h"

namespace polaris::server {

std::shared_ptr<Cards> MakeCards(uint64_t memory, int banks, int count) {
  auto image = std::make_shared<xclbin::Image>();
  image->metadata =
      emulated::Describe(StatelessKernels(), banks, memory / banks);
  for (xclbin::ComputeUnit& unit : image->metadata.kernels.back().units) {
    unit.banks[0] = {static_cast<uint32_t>(banks - 1)};
  }
  const auto xclbin =
      ApprovedXclbin::Create("test", image, emulated::BuiltinSizeRules())
          .value();
  auto cards = std::make_shared<Cards>();
  for (int i = 0; i < count; ++i) {
    cards->Add(std::make_unique<Card>(Card::Options{
        .name = absl::StrCat("emulated:", i),
        .open = [] { return emulated::CreateDevice(TestKernels); },
        .xclbins = {xclbin},
        .preload = xclbin,
        .allow_faults = true}));
  }
  return cards;
}

}  // namespace polaris::server
