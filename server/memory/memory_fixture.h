// One emulated device's memory, with no scheduler above it.
#ifndef SERVER_MEMORY_MEMORY_FIXTURE_H_
#define SERVER_MEMORY_MEMORY_FIXTURE_H_

#include <numeric>

#include "base/log.h"
#include "server/device/emulated/emulated_device.h"
#include "server/memory/placer.h"
#include "server/memory/region.h"
#include "tests/support/testing.h"

namespace polaris::server {

class MemoryFixture : public testing::Test {
 protected:
  static constexpr uint64_t kBank = 8 * kMiB;

  MemoryFixture() {
    SetLogLevel(LogLevel::kWarning);
    memory_.Attach(*device_);
    memory_.SetCapacity({2 * kBank, kBank});
    Load(emulated::Describe({}, 2, kBank));
  }

  void Load(const xclbin::Metadata& metadata) {
    ASSERT_THAT(EvacuateBanks(memory_), IsOk());
    const auto image =
        std::make_shared<xclbin::Image>(xclbin::Image{metadata, ""});
    ASSERT_THAT(device_->Load(image), IsOk());
    memory_.OpenBanks(*device_, image);
  }

  std::shared_ptr<Heap> NewHeap(TenantId tenant = {}) {
    return std::make_shared<Heap>(memory_, tenant, quota_);
  }
  static BankPreference In(uint32_t bank) {
    return {.banks = BankSet().set(bank), .must_be_in_bank = true};
  }
  static Region Whole(const std::shared_ptr<Buffer>& buffer) {
    return Region::Within(buffer, Rect::Flat(0, buffer->size())).value();
  }
  static void Write(const Region& to, const std::string& bytes) {
    ByteReader reader(AsBytes(bytes.data(), bytes.size()));
    ASSERT_THAT(to.Write(reader), IsOk());
  }
  static std::string Read(const std::shared_ptr<Buffer>& buffer) {
    const SharedBytes read = Whole(buffer).Read().value();
    return {reinterpret_cast<const char*>(read.bytes.data()),
            read.bytes.size()};
  }
  uint64_t Used(uint32_t bank) const { return memory_.usage().by_bank[bank]; }
  uint64_t Used() const {
    const DeviceMemory::Usage usage = memory_.usage();
    return std::accumulate(usage.by_bank.begin(), usage.by_bank.end(),
                           usage.on_host);
  }

  const std::unique_ptr<Device> device_ =
      emulated::CreateDevice([] { return std::vector<emulated::Kernel>(); });
  const std::shared_ptr<Budget> host_ =
      std::make_shared<Budget>("bytes on the host", UINT64_MAX);
  const std::shared_ptr<Budget> quota_ =
      std::make_shared<Budget>("bytes of quota", UINT64_MAX);
  DeviceMemory memory_{"card", host_, [] {}};
  const std::shared_ptr<Heap> heap_ = NewHeap();
  Random random_;
};

}  // namespace polaris::server

#endif  // SERVER_MEMORY_MEMORY_FIXTURE_H_
