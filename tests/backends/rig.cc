#include "tests/backends/rig.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <utility>

#include "server/device/emulated/builtin_kernels.h"
#include "server/device/emulated/emulated_device.h"
#include "tests/support/test_kernels.h"
#include "xclbin/writer.h"

namespace polaris {

namespace emulated = server::emulated;

Backend ChosenBackend() {
  const char* const name = std::getenv("TEST_BACKEND");
  const std::map<std::string, Backend> all = {
      {"emulated", Backend::kEmulated},
      {"xrt", Backend::kXrt},
      {"xrt_with_copy_engine", Backend::kXrtWithCopyEngine}};
  return name == nullptr ? Backend::kEmulated : all.at(name);
}

xclbin::Metadata XclbinOf(const std::vector<std::string>& kernels, int banks,
                          uint64_t bank_size) {
  std::vector<emulated::Kernel> chosen = server::TestKernels();
  std::erase_if(chosen, [&](const emulated::Kernel& each) {
    return std::count(kernels.begin(), kernels.end(), each.name) == 0;
  });
  return emulated::Describe(chosen, banks, bank_size);
}

Rig::Rig(Backend backend, int devices) : devices_(devices) {
  if (backend == Backend::kEmulated) return;
  cards_.emplace(ModelCards::Options{
      .cards = devices, .copy_engine = backend == Backend::kXrtWithCopyEngine});
  cards_->Export();
}

Rig::Rig(const ModelCards::Options& cards)
    : devices_(cards.cards), cards_(std::in_place, cards) {
  cards_->Export();
}

void Rig::Add(const std::string& name, xclbin::Metadata xclbin,
              bool with_rules) {
  if (with_rules) {
    folder_.Write(name + ".txtpb", std::string(emulated::BuiltinSizeRules()));
  }
  xclbin.uuid.fill(++added_);
  xclbin::AssignAddresses(xclbin);
  folder_.Write(name + ".xclbin", cards_ ? ModelCards::Xclbin(xclbin)->bytes
                                         : xclbin::Write(xclbin));
}

const Rig& Rig::WithBuiltins() {
  if (!cards_) return *this;
  xclbin::Metadata all =
      emulated::Describe(emulated::BuiltinKernels(), 3, kGiB);
  uint32_t next = 0;
  for (xclbin::Kernel& kernel : all.kernels) {
    for (xclbin::ComputeUnit& unit : kernel.units) {
      for (std::vector<uint32_t>& banks : unit.banks) {
        if (!banks.empty()) banks = {next};
      }
      next = (next + 1) % 3;
    }
  }
  Add("builtin", std::move(all), /*with_rules=*/true);
  return *this;
}

std::vector<std::string> Rig::Flags(std::vector<std::string> more) const {
  more.push_back("--xclbin_dir=" + folder_.path().string());
  more.push_back(cards_ ? "--device=xrt"
                        : "--emulated_devices=" + std::to_string(devices_));
  return more;
}

}  // namespace polaris
