// The backend of the tests' cards: an emulated device in the same process, with
// the faults and counters of card_controls.h.
#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "base/mutex.h"
#include "base/status.h"
#include "server/device/control_registers.h"
#include "server/device/emulated/emulated_device.h"
#include "tests/support/test_kernels.h"
#include "tests/xrt/card_controls.h"
#include "tests/xrt/model_platform.h"
#include "virtual_card/card_backend.h"
#include "virtual_card/refusal.h"
#include "virtual_card/registers.h"
#include "virtual_card/sysfs_tree.h"

namespace polaris::virtual_card {
namespace {

constexpr auto kPollingInterval = std::chrono::milliseconds(10);
// A card takes several seconds.
constexpr auto kTimeToProgram = std::chrono::milliseconds(500);

// With `vadd` as well, which stands for the kernel of the examples.
std::vector<server::emulated::Kernel> ModelKernels() {
  std::vector<server::emulated::Kernel> kernels = server::TestKernels();
  kernels.push_back(*std::ranges::find(kernels, "krnl_arrayAdd",
                                       &server::emulated::Kernel::name));
  kernels.back().name = "vadd";
  return kernels;
}

void Require(const absl::Status& status) {
  if (!status.ok()) Refuse(EIO);
}

struct EmulatedMemory final : BackendMemory {
  explicit EmulatedMemory(CardControls& of_card) : controls(of_card) {}

  // 15 us to start, and then 10 GB/s.
  void AwaitDma(uint64_t bytes) const {
    if (!controls.takes_time) return;
    std::this_thread::sleep_for(std::chrono::nanoseconds(15000 + bytes / 10));
  }

  void Write(uint64_t offset, ByteSpan bytes) override {
    if (controls.fails_writes) Refuse(EIO);
    AwaitDma(bytes.size());
    if (controls.skips_copies) return;
    ByteReader reader(bytes);
    Require(allocation->Write(Rect::Flat(offset, bytes.size()), reader));
    counts.bytes_to_device += bytes.size();
    ++counts.syncs;
  }

  void Zero(uint64_t offset, uint64_t count) override {
    if (controls.fails_writes) Refuse(EIO);
    AwaitDma(count);
    Require(allocation->Fill(offset, count, 0));
    counts.bytes_to_device += count;
    ++counts.syncs;
  }

  void Read(uint64_t offset, std::span<std::byte> bytes) override {
    AwaitDma(bytes.size());
    if (controls.skips_copies) return;
    const auto read = allocation->Read(Rect::Flat(offset, bytes.size()));
    Require(read.status());
    std::memcpy(bytes.data(), read->bytes.data(), bytes.size());
    if (controls.corrupts_reads) bytes[0] ^= std::byte{1};
    counts.bytes_from_device += bytes.size();
    ++counts.syncs;
  }

  void Copy(uint64_t to, BackendMemory& source, uint64_t from,
            uint64_t count) override {
    AwaitDma(count);
    Require(allocation->Copy(Rect::Flat(to, count),
                             *static_cast<EmulatedMemory&>(source).allocation,
                             Rect::Flat(from, count)));
    ++counts.engine_copies;
  }

  CardControls& controls;
  CountsOf<std::atomic<uint64_t>>& counts = controls.counts;
  std::shared_ptr<server::Allocation> allocation;
  uint64_t size = 0;
};

class ModelBackend final : public CardBackend {
 public:
  ModelBackend(const char* folder, int card, CardControls& controls,
               const CardUsers& users)
      : folder_(folder),
        card_(card),
        controls_(controls),
        users_(users),
        epoch_(controls.epoch) {}

  ~ModelBackend() override {
    // Joined after the lock is released.
    std::vector<std::jthread> hung;
    MutexLock lock(mutex_);
    hung.swap(hung_launches_);
  }

  Addressing addressing() const override { return Addressing::kAsTheDriver; }
  bool unplugged() const override { return controls_.epoch != epoch_; }
  bool has_driver_traps() const override { return true; }
  std::optional<xocl::Generation> driver_generation() const override {
    if (controls_.driver_minor == 0) return std::nullopt;
    return controls_.driver_minor < 15 ? xocl::Generation::kUpTo2_14
                                       : xocl::Generation::kFrom2_15;
  }

  void BeforeDriverCall(xocl::Call call, void* argument) override {
    while (controls_.frozen) std::this_thread::sleep_for(kPollingInterval);
    if (call == xocl::Call::kPoll) {
      ++controls_.counts.polls;
    } else if (call == xocl::Call::kFreeBuffer) {
      // Even an unplugged card's memory should return to the host.
      ++controls_.counts.buffers_freed;
    } else if (unplugged()) {
      Refuse(ENODEV);
    } else if (controls_.tripped) {
      Refuse(EIO);
    } else if (call == xocl::Call::kCopyBuffer) {
      ApplyEngineLimits(*static_cast<xocl::CopyBuffer*>(argument));
    }
  }

  void BeforeLoad(const xclbin::Metadata& xclbin) override {
    if (!device_->Accepts(xclbin).ok()) Refuse(EOPNOTSUPP);
    if (!users_.TakeForXclbin(card_, epoch_)) Refuse(EBUSY);
    if (controls_.stuck) Refuse(EDEADLK);
    if (controls_.takes_time) std::this_thread::sleep_for(kTimeToProgram);
    if (controls_.failing_loads == 0) return;
    --controls_.failing_loads;
    Refuse(EIO);
  }

  absl::Status Load(std::shared_ptr<const xclbin::Image> xclbin) override {
    xclbin_ = xclbin;
    SysfsTree(folder_).AddUnits(card_, xclbin->metadata);
    {
      MutexLock lock(registers_mutex_);
      registers_.clear();
    }
    RETURN_IF_ERROR(device_->Load(std::move(xclbin)));
    ++controls_.counts.loads;
    return absl::OkStatus();
  }

  absl::StatusOr<std::shared_ptr<BackendMemory>> Allocate(
      uint32_t bank, uint64_t size) override {
    auto memory = std::make_shared<EmulatedMemory>(controls_);
    memory->size = RoundUp(size, kPageSize);
    ASSIGN_OR_RETURN(memory->allocation, device_->Allocate(bank, memory->size));
    ++controls_.counts.buffers_made;
    return memory;
  }

  void Start(DecodedLaunch launch, server::Device::Done done) override {
    const uint64_t key =
        KernelKey(xclbin_->metadata.kernels[launch.kernel].name);
    const bool hangs = key == controls_.hung_kernel;
    if (hangs) controls_.stuck = true;
    ++controls_.counts.launches;
    if (StraysOutsideBanks(launch)) {
      // The kernel never ends.
      controls_.stuck = controls_.tripped = true;
      return;
    }
    if (!hangs) return Run(std::move(launch), std::move(done));
    MutexLock lock(mutex_);
    hung_launches_.emplace_back(
        [this, key, launch = std::move(launch),
         done = std::move(done)](const std::stop_token& stop) mutable {
          // Another process flips the switch, and cannot wake this thread.
          while (key == controls_.hung_kernel) {
            if (stop.stop_requested()) return;
            std::this_thread::sleep_for(kPollingInterval);
          }
          // Unplugging the card ends a hang without running the kernel.
          if (!unplugged()) Run(std::move(launch), std::move(done));
        });
  }

  uint32_t AccessRegister(const server::RegisterAccess& access,
                          const AddressMap& addresses) override {
    using enum server::RegisterAccess::Operation;
    // What a PCIe device that has gone answers.
    if (unplugged() || controls_.tripped) return UINT32_MAX;
    MutexLock lock(registers_mutex_);
    std::shared_ptr<server::ControlRegisters>& unit =
        registers_[{access.kernel, access.unit}];
    if (!unit)
      unit = std::make_shared<server::ControlRegisters>(
          xclbin_->metadata.kernels[access.kernel]);
    if (access.operation == kRead) return unit->Read(access.offset);
    if (access.operation == kTakeInterrupt) return unit->TakeInterrupt();
    if (!unit->Write(access.offset, access.value)) return 0;
    auto launch = DecodeRegisters(xclbin_->metadata, access.kernel, access.unit,
                                  unit->bytes(), addresses);
    // With a wrong address, the kernel never ends.
    if (!launch.ok()) return 0;
    auto done = [this, unit](const absl::Status& status) {
      MutexLock held(registers_mutex_);
      // The model's kernels do not restart.
      std::ignore = unit->OnEnded(status.ok());
    };
    lock.Unlock();
    Start(*std::move(launch), std::move(done));
    return 0;
  }

 private:
  bool StraysOutsideBanks(const DecodedLaunch& launch) const {
    const xclbin::Metadata& xclbin = xclbin_->metadata;
    if (xclbin.kernels[launch.kernel].name != "poke") return false;
    uint64_t address = 0;
    std::memcpy(&address, launch.arguments[0].value.data(), sizeof(address));
    return std::ranges::none_of(xclbin.banks, [&](const xclbin::Bank& bank) {
      return bank.usable() && address - bank.address < bank.size;
    });
  }

  void ApplyEngineLimits(xocl::CopyBuffer& call) const {
    constexpr uint64_t kEngineBlock = 64;
    if (!controls_.copy_engine) Refuse(ENODEV);
    // The driver passes the engine only the low half of the size.
    const uint64_t size = call.size = static_cast<uint32_t>(call.size);
    const uint64_t from = call.from_offset;
    const uint64_t to = call.to_offset;
    const bool overlap = call.from_handle == call.to_handle &&
                         from < to + size && to < from + size;
    if ((from | to | size) % kEngineBlock != 0 || overlap) Refuse(EINVAL);
  }

  void Run(DecodedLaunch launch, server::Device::Done done) {
    server::Launch own{launch.kernel, launch.units[0], {}};
    own.session = 1;
    for (DecodedLaunch::Argument& argument : launch.arguments) {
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

  const std::filesystem::path folder_;
  const int card_;
  CardControls& controls_;
  const CardUsers& users_;
  const uint32_t epoch_;
  std::shared_ptr<const xclbin::Image> xclbin_;
  Mutex registers_mutex_;
  // By kernel and unit.
  std::map<std::pair<uint32_t, uint32_t>,
           std::shared_ptr<server::ControlRegisters>>
      registers_ ABSL_GUARDED_BY(registers_mutex_);
  Mutex mutex_;
  std::vector<std::jthread> hung_launches_ ABSL_GUARDED_BY(mutex_);
  const std::unique_ptr<server::Device> device_ =
      server::emulated::CreateDevice(
          ModelKernels,
          // As on a card, a kernel can run through the whole of a bank.
          {.platform = kModelPlatform, .segment_size = UINT64_MAX});
};

}  // namespace

std::unique_ptr<CardBackend> OpenBackend(const char* folder, int card) {
  // Never unmapped, because XRT closes its descriptors in static destructors.
  static const auto& controls = *new auto(MapControls(folder));
  if (!controls.ok()) Refuse(EIO, controls.status().message());
  static const CardUsers& users = *new CardUsers(folder);
  // In this order, either a reset finds the process or the open fails.
  users.NoteOpen(card);
  if ((**controls)[card].resetting) Refuse(ENXIO);
  return std::make_unique<ModelBackend>(folder, card, (**controls)[card],
                                        users);
}

}  // namespace polaris::virtual_card
