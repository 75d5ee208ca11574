// The backend of `polarisctl run --xrt`: a device of a daemon, through
// polaris/client.h alone.
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/kernel_build.h"
#include "base/status.h"
#include "polaris/client.h"
#include "virtual_card/card_backend.h"
#include "virtual_card/refusal.h"
#include "virtual_card/remote_launcher.h"
#include "virtual_card/sysfs_tree.h"
#include "xclbin/scalar_kind.h"

namespace polaris::virtual_card {
namespace {

// The bytes in a word of a wide memory port.
constexpr uint64_t kWideWord = 64;

// Whether a pointer of this type leads to more than plain numbers. A kernel
// with such a pointer commonly moves all of a buffer's last word, which whole
// pages make harmless on a card.
bool PointsToWideWords(const std::string& type) {
  const std::string element = type.substr(0, type.find('*'));
  if (xclbin::ScalarKind(element, sizeof(int)) ==
      xclbin::Parameter::Kind::kRaw) {
    return true;
  }
  // Such as ap_uint<512>.
  const size_t bits = element.find('<');
  return bits != std::string::npos &&
         std::strtoul(&element[bits + 1], nullptr, 10) > 64;
}

// All cards share one Client. It connects at the first load, so a program may
// look at its cards and then fork.
const Client& SharedClient() {
  static const auto* const client = new Client;
  return *client;
}

Device OpenDevice(const Client& client, const std::string& platform, int rank) {
  // A pool spreads a burst of programs only if they open before they list.
  if (rank == 0) {
    Device best = client.OpenDevice();
    if (best.info().platform == platform) return best;
  }
  for (const DeviceInfo& info : client.ListDevices()) {
    if (info.platform == platform && rank-- == 0) {
      return client.OpenDevice(info.id);
    }
  }
  throw Error(ErrorCode::kFailedPrecondition,
              "a device with the platform " + platform + " has gone");
}

CardBackend::Addressing AddressingOf(const DeviceInfo& device,
                                     const xclbin::Metadata& xclbin) {
  using enum CardBackend::Addressing;
  if (!device.own) return kMadeUp;
  if (xclbin.packed_version == 0) return kChosenByDevice;
  return device.reserved_by.empty() ? kSetOnDemand : kSetAtOnce;
}

// make does not know that the options of `polarisctl run` have changed.
absl::Status CheckBuiltAsAsked(const xclbin::Metadata& xclbin) {
  const char* const missing =
      RunWantsSanitizer() && !xclbin.packed_traits.sanitized ? "--sanitize"
      : RunWantsDebug() && !xclbin.packed_traits.debug       ? "--debug"
                                                             : nullptr;
  if (missing == nullptr) return absl::OkStatus();
  const std::string why = absl::StrCat(
      "the xclbin was built without ", missing,
      "; build its kernels again under this command, as with `make "
      "--always-make`, or give `polarisctl pack` that option");
  Report(Severity::kFailure, why);
  return absl::FailedPreconditionError(why);
}

class RemoteBackend final : public CardBackend {
 public:
  RemoteBackend(SysfsTree tree, int card)
      : tree_(std::move(tree)), card_(card) {
    std::ifstream device(tree_.DeviceFolder(card) / kRemoteDeviceAttribute);
    if (!(device >> rank_))
      Refuse(EIO, "cannot read the virtual card's folder");
    std::getline(device.ignore(), platform_, '\0');
  }

  Addressing addressing() const override { return addressing_; }

  absl::Status Load(std::shared_ptr<const xclbin::Image> xclbin) override {
    RETURN_IF_ERROR(CheckBuiltAsAsked(xclbin->metadata));
    return Try("load the xclbin", [&] {
      // A load resets a card's kernels, but a packed kernel's statics last as
      // long as the session. So one that was loaded before gets a new session.
      const bool again = xclbin->metadata.packed_version > 0 &&
                         !loaded_before_.insert(xclbin->metadata.uuid).second;
      if (again || !queues_) {
        Device device =
            OpenDevice(again ? Client() : SharedClient(), platform_, rank_);
        registers_.reset();
        queues_.emplace(std::move(device));
      }
      const std::string& bytes = xclbin->bytes;
      name_ = queues_->device().AddXclbin(bytes.data(), bytes.size()).name;
      xclbin_ = xclbin->metadata;
      tree_.AddUnits(card_, xclbin_);
      addressing_ = AddressingOf(queues_->device().info(), xclbin_);
      launcher_ = std::make_unique<RemoteLauncher>(*queues_, xclbin_, name_);
      process_ = getpid();
    });
  }

  absl::StatusOr<std::shared_ptr<BackendMemory>> Allocate(
      uint32_t bank, uint64_t size) override {
    std::shared_ptr<BackendMemory> memory;
    RETURN_IF_ERROR(Try(
        absl::StrCat("allocate ", size, " bytes in ", xclbin_.banks[bank].tag),
        [&] { memory = Malloc(bank, size); }));
    return memory;
  }

  uint32_t AccessRegister(const server::RegisterAccess& access,
                          const AddressMap& /*addresses*/) override {
    using enum server::RegisterAccess::Operation;
    EndIfForked();
    const xclbin::Kernel& kernel = xclbin_.kernels[access.kernel];
    const KernelOptions unit{name_, {kernel.units[access.unit].name}};
    uint32_t value = 0;
    TryOrEnd("use the registers of " + unit.compute_units[0], [&] {
      if (!registers_) registers_ = queues_->device().CreateQueue();
      if (access.operation == kWrite) {
        return queues_->OrderAfter(registers_->WriteRegisterAsync(
            kernel.name, access.offset, access.value, unit));
      }
      value = access.operation == kRead
                  ? registers_->ReadRegister(kernel.name, access.offset, unit)
                  : registers_->WaitForInterrupt(kernel.name, {}, unit);
      queues_->OrderAfter(std::nullopt);
    });
    return value;
  }

  void Start(DecodedLaunch launch, server::Device::Done done) override {
    EndIfForked();
    // Vitis's software emulation once needed such a launch. It runs already.
    if (xclbin_.packed_version > 0 &&
        xclbin_.kernels[launch.kernel].free_running) {
      return done(absl::OkStatus());
    }
    if (launch.printf_buffer.memory != nullptr) {
      const std::string& kernel = xclbin_.kernels[launch.kernel].name;
      launch = {};
      return done(absl::InvalidArgumentError(
          absl::StrCat("cannot run ", kernel,
                       ": a virtual card does not support printf in a kernel "
                       "that Vitis built")));
    }
    launcher_->Start(std::move(launch), std::move(done));
  }

 private:
  void EndIfForked() const {
    if (getpid() == process_) return;
    EndProgram(
        "this process was forked from one that had loaded an xclbin, and "
        "cannot use its card; fork before loading, or exec");
  }

  // A bank's number means nothing while the device holds another program's
  // xclbin, so the bank is named by a kernel argument that is wired to it: the
  // one that reaches the fewest other banks.
  std::shared_ptr<RemoteMemory> Malloc(uint32_t bank, uint64_t size) {
    struct Wire {
      const xclbin::Kernel* kernel;
      const xclbin::ComputeUnit* unit;
      size_t argument;
      size_t banks;
    };
    std::optional<Wire> best;
    bool wide = false;
    for (const xclbin::Kernel& kernel : xclbin_.kernels) {
      if (kernel.free_running && addressing_ != Addressing::kChosenByDevice)
        continue;
      for (const xclbin::ComputeUnit& unit : kernel.units) {
        for (size_t i = 0; i < unit.banks.size(); ++i) {
          if (!unit.Reaches(i, bank)) continue;
          // The sanitizer is to see each byte past the end, but not in OpenCL
          // C.
          wide |= PointsToWideWords(kernel.parameters[i].type) &&
                  !(xclbin_.packed_traits.sanitized && !kernel.IsOpenCl());
          if (best && best->banks <= unit.banks[i].size()) continue;
          best = Wire{&kernel, &unit, i, unit.banks[i].size()};
        }
      }
    }
    const Device& device = queues_->device();
    // No kernel can reach such a buffer, so its address does not matter.
    if (!best)
      return std::make_shared<RemoteMemory>(*queues_, device.Malloc(size),
                                            std::nullopt);
    const KernelOptions unit{name_, {best->unit->name}};
    Buffer buffer = device.MallocFor(wide ? RoundUp(size, kWideWord) : size,
                                     best->kernel->name, best->argument, unit);
    std::optional<uint64_t> address;
    if (addressing_ == Addressing::kChosenByDevice) {
      address =
          device.AddressOf(buffer, best->kernel->name, best->argument, unit);
    }
    return std::make_shared<RemoteMemory>(*queues_, std::move(buffer), address);
  }

  const SysfsTree tree_;
  const int card_;
  // See kRemoteDeviceAttribute.
  std::string platform_;
  int rank_ = 0;
  std::optional<QueuePool> queues_;
  // For all register accesses, so that they stay in order.
  std::optional<Queue> registers_;
  std::atomic<Addressing> addressing_ = Addressing::kMadeUp;
  // The UUIDs of packed xclbins.
  std::set<std::array<uint8_t, 16>> loaded_before_;
  // The loaded xclbin, and the daemon's name for it.
  xclbin::Metadata xclbin_;
  std::string name_;
  // Its threads exist only in `process_`.
  std::unique_ptr<RemoteLauncher> launcher_;
  pid_t process_ = 0;
};

}  // namespace

std::unique_ptr<CardBackend> OpenBackend(const char* folder, int card) {
  return std::make_unique<RemoteBackend>(SysfsTree(folder), card);
}

}  // namespace polaris::virtual_card
