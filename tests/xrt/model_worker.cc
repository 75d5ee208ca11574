// The worker of the tests' cards: an emulated device in the same process.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <memory>
#include <utility>
#include <vector>

#include "base/status.h"
#include "server/device/emulated/emulated_device.h"
#include "tests/support/test_kernels.h"
#include "tests/xrt/model_platform.h"
#include "virtual_card/entries.h"
#include "virtual_card/worker.h"

namespace polaris::virtual_card {
namespace {

// With `vadd` as well, which stands for the kernel of the examples.
std::vector<server::emulated::Kernel> ModelKernels() {
  std::vector<server::emulated::Kernel> kernels = server::TestKernels();
  kernels.push_back(*std::ranges::find(kernels, "krnl_arrayAdd",
                                       &server::emulated::Kernel::name));
  kernels.back().name = "vadd";
  return kernels;
}

struct EmulatedMemory final : Memory {
  absl::Status Write(uint64_t offset, ByteSpan bytes) override {
    ByteReader reader(bytes);
    return allocation->Write(Rect::Flat(offset, bytes.size()), reader);
  }

  absl::Status Zero(uint64_t offset, uint64_t count) override {
    return allocation->Fill(offset, count, 0);
  }

  absl::Status Read(uint64_t offset, std::span<std::byte> bytes) override {
    ASSIGN_OR_RETURN(const SharedBytes read,
                     allocation->Read(Rect::Flat(offset, bytes.size())));
    std::memcpy(bytes.data(), read.bytes.data(), bytes.size());
    return absl::OkStatus();
  }

  absl::Status Copy(uint64_t to, Memory& source, uint64_t from,
                    uint64_t count) override {
    return allocation->Copy(Rect::Flat(to, count),
                            *static_cast<EmulatedMemory&>(source).allocation,
                            Rect::Flat(from, count));
  }

  std::shared_ptr<server::Allocation> allocation;
  uint64_t size = 0;
};

class EmulatedWorker final : public Worker {
 public:
  absl::Status Accepts(const xclbin::Metadata& xclbin) const override {
    return device_->Accepts(xclbin);
  }

  absl::Status Load(std::shared_ptr<const xclbin::Image> xclbin) override {
    return device_->Load(std::move(xclbin));
  }

  absl::StatusOr<std::shared_ptr<Memory>> Allocate(uint32_t bank,
                                                   uint64_t size) override {
    auto memory = std::make_shared<EmulatedMemory>();
    memory->size = RoundUp(size, kPageSize);
    ASSIGN_OR_RETURN(memory->allocation, device_->Allocate(bank, memory->size));
    return memory;
  }

  void Start(Launch launch, server::Device::Done done) override {
    server::Launch own{launch.kernel, launch.units[0], {}};
    own.session = 1;
    for (Launch::Argument& argument : launch.arguments) {
      server::Launch::Argument& next = own.arguments.emplace_back();
      next.value = std::move(argument.value);
      if (argument.memory == nullptr) continue;
      const auto& memory = static_cast<EmulatedMemory&>(*argument.memory);
      next.allocation = memory.allocation;
      next.offset = argument.offset;
      next.buffer_end = memory.size;
    }
    launch.arguments.clear();
    if (const auto printed = std::move(launch.printf_buffer.memory)) {
      static_cast<EmulatedMemory&>(*printed)
          .allocation->Fill(launch.printf_buffer.offset, 2048, kPrintedByte)
          .IgnoreError();
    }
    if (launch.work_group) {
      own.work_group = *launch.work_group;
      std::ofstream(folder_ / kWorkGroupFile, std::ios::binary)
          .write(reinterpret_cast<const char*>(&own.work_group),
                 sizeof(own.work_group));
    }
    device_->Start(std::move(own), std::move(done));
  }

 private:
  const std::filesystem::path folder_ = std::getenv(kFolderVariable);
  const std::unique_ptr<server::Device> device_ =
      server::emulated::CreateDevice(
          ModelKernels,
          // As on a card, a kernel can run through the whole of a bank.
          {.platform = kModelPlatform, .segment_size = UINT64_MAX});
};

}  // namespace

std::unique_ptr<Worker> OpenWorker(CardControls& /*controls*/) {
  return std::make_unique<EmulatedWorker>();
}

}  // namespace polaris::virtual_card
