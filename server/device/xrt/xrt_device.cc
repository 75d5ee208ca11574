#include "server/device/xrt/xrt_device.h"

#include <algorithm>
#include <functional>
#include <map>
#include <utility>

#include "base/status.h"
#include "server/device/hidden_value.h"
#include "server/device/xrt/card_allocation.h"
#include "server/device/xrt/card_health.h"
#include "server/device/xrt/launcher.h"
#include "server/device/xrt/scratch_memory.h"
#include "server/device/xrt/sysfs.h"
#include "server/device/xrt/xrt_card.h"

namespace polaris::server::xrt_backend {
namespace {

uint64_t PrintfBytes(const WorkGroup& group) {
  const auto& [x, y, z] = group.local_size;
  return std::min(x * y * z, kGiB) * ScratchMemory::kPrintfBytesPerItem;
}

// Adds a value for each of `kernel.hidden`, as XRT's OpenCL would set it. Those
// that say nothing of the group are zeros, except for `printf_buffer`.
void AppendHiddenValues(const xclbin::Kernel& kernel, const WorkGroup& group,
                        uint64_t printf_buffer,
                        std::vector<std::string>& values) {
  // A name comes once for each dimension.
  std::map<std::string, size_t> seen;
  for (const xclbin::Parameter& hidden : kernel.hidden) {
    const uint64_t value =
        hidden.name == xclbin::kPrintfBuffer
            ? printf_buffer
            : HiddenValue(hidden.name, seen[hidden.name]++, group);
    std::string& bytes = values.emplace_back(
        reinterpret_cast<const char*>(&value), sizeof value);
    // A buffer has no size, and takes an address.
    if (hidden.size != 0) bytes.resize(hidden.size);
  }
}

class XrtDevice final : public Device {
 public:
  XrtDevice(const std::string& bdf, const Options& options,
            std::unique_ptr<XrtCard> card)
      : bdf_(bdf),
        options_(options),
        card_(std::move(card)),
        health_(bdf),
        launcher_(health_) {}

  const std::string& platform() const override { return card_->shell().name; }
  bool may_block() const override { return true; }

  absl::Status Accepts(const xclbin::Metadata& xclbin) const override {
    return card_->shell().Accepts(xclbin);
  }

  absl::Status Load(std::shared_ptr<const xclbin::Image> xclbin) override {
    const bool unloaded = launcher_.Unload();
    if (unloaded) scratch_.reset();
    RETURN_IF_ERROR(health_.Check());
    if (!unloaded) {
      return absl::FailedPreconditionError(
          "a kernel has hung, so the card needs `xbutil reset` before it can "
          "be programmed");
    }
    health_.ExpectXclbin(std::nullopt);
    auto design = card_->Load(*xclbin);
    RETURN_IF_ERROR(health_.Diagnose(design.status()));
    health_.ExpectXclbin(xclbin->metadata.uuid);
    launcher_.SetDesign(std::move(xclbin), *std::move(design));
    ASSIGN_OR_RETURN(
        scratch_, ScratchMemory::Create(
                      launcher_.metadata(),
                      std::bind_front(&XrtDevice::AllocateFromDriver, this)));
    return absl::OkStatus();
  }

  absl::StatusOr<std::shared_ptr<Allocation>> Allocate(uint32_t bank,
                                                       uint64_t size) override {
    RETURN_IF_ERROR(CheckLoaded());
    return scratch_->Allocate(bank, size);
  }

  void Start(Launch launch, Done done) override {
    absl::StatusOr<Launcher::Request> request = Encode(launch);
    launch.arguments.clear();
    if (!request.ok()) return done(request.status());
    request->done = std::move(done);
    if (launcher_.metadata().kernels[launch.kernel].prints) {
      // Wipe what the kernel has printed, since the next launch may be another
      // tenant's.
      request->done =
          [&buffer = *scratch_->PrintfBuffer(launch.kernel, launch.unit),
           size = PrintfBytes(launch.work_group),
           done = std::move(request->done)](absl::Status status) mutable {
            status.Update(buffer.Fill(0, size, 0));
            done(std::move(status));
          };
    }
    launcher_.Start(*std::move(request));
  }

  Sensors ReadSensors() override { return ReadCardSensors(bdf_); }
  absl::Status Check() override { return health_.Check(); }

 private:
  absl::Status CheckLoaded() const {
    RETURN_IF_ERROR(health_.status());
    return scratch_ != nullptr
               ? absl::OkStatus()
               : absl::FailedPreconditionError("the card holds no xclbin");
  }

  absl::StatusOr<ScratchMemory::Memory> AllocateFromDriver(uint32_t bank,
                                                           uint64_t size) {
    auto buffer = launcher_.design().Allocate(bank, size);
    RETURN_IF_ERROR(health_.Diagnose(buffer.status()));
    return std::make_shared<CardAllocation>(
        CardAllocation::Owner{health_, launcher_, card_->shell().copy_engine,
                              options_.helper_limit},
        bank, size, *std::move(buffer));
  }

  // Returns 0 if the kernel does not print.
  absl::StatusOr<uint64_t> PrintfAddress(const Launch& launch) const {
    if (!launcher_.metadata().kernels[launch.kernel].prints) return 0;
    const CardAllocation& buffer =
        *scratch_->PrintfBuffer(launch.kernel, launch.unit);
    if (PrintfBytes(launch.work_group) <= buffer.size())
      return buffer.address();
    return Invalid("it calls printf, which has room for work-groups of up to ",
                   buffer.size() / ScratchMemory::kPrintfBytesPerItem,
                   " items");
  }

  absl::StatusOr<Launcher::Request> Encode(const Launch& launch) const {
    RETURN_IF_ERROR(CheckLoaded());
    const xclbin::Metadata& xclbin = launcher_.metadata();
    const xclbin::Kernel& kernel = xclbin.kernels[launch.kernel];
    const xclbin::ComputeUnit& unit = kernel.units[launch.unit];
    Launcher::Request request{launch.kernel, launch.unit, {}, {}, nullptr};
    request.values.reserve(launch.arguments.size());
    for (size_t i = 0; i < launch.arguments.size(); ++i) {
      const Launch::Argument& argument = launch.arguments[i];
      if (kernel.parameters[i].kind != xclbin::Parameter::Kind::kBuffer) {
        request.values.push_back(argument.value);
        continue;
      }
      if (argument.allocation == nullptr) {
        request.values.push_back(ValueOf<uint64_t>(0));
        request.allocations.push_back(scratch_->guard());
        continue;
      }
      const auto& memory = static_cast<CardAllocation&>(*argument.allocation);
      RETURN_IF_ERROR(memory.CheckUsable());
      // Callers have seen to this, but a slip could hang the whole card.
      if (!unit.Reaches(i, memory.bank())) {
        return absl::FailedPreconditionError(
            absl::StrCat(unit.name, ": argument ", i, " is not wired to ",
                         xclbin.banks[memory.bank()].tag));
      }
      request.values.push_back(ValueOf(memory.address() + argument.offset));
      request.allocations.push_back(argument.allocation);
    }
    ASSIGN_OR_RETURN(const uint64_t printf_buffer, PrintfAddress(launch));
    AppendHiddenValues(kernel, launch.work_group, printf_buffer,
                       request.values);
    return request;
  }

  const std::string bdf_;
  const Options options_;
  const std::unique_ptr<XrtCard> card_;
  CardHealth health_;
  // Null unless an xclbin is loaded. It outlives the launcher's requests.
  std::unique_ptr<ScratchMemory> scratch_;
  Launcher launcher_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Device>> OpenCard(const std::string& bdf,
                                                 const Options& options) {
  RETURN_IF_ERROR(CheckReady(bdf));
  ASSIGN_OR_RETURN(std::unique_ptr<XrtCard> card, XrtCard::Open(bdf));
  return std::make_unique<XrtDevice>(bdf, options, std::move(card));
}

}  // namespace polaris::server::xrt_backend
