#include "server/device/xrt/xrt_device.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "base/status.h"
#include "server/device/xrt/api.h"
#include "server/device/xrt/card_allocation.h"
#include "server/device/xrt/health.h"
#include "server/device/xrt/helper_kernels.h"
#include "server/device/xrt/hidden.h"
#include "server/device/xrt/launcher.h"
#include "server/device/xrt/scratch.h"
#include "server/device/xrt/sysfs.h"

namespace polaris::server::xrt_backend {
namespace {

uint64_t PrintfBytes(const WorkGroup& group) {
  const auto& [x, y, z] = group.local_size;
  return std::min(x * y * z, kGiB) * Scratch::kPrintfBytesPerItem;
}

class XrtDevice final : public Device {
 public:
  XrtDevice(const std::string& bdf, const Options& options,
            std::unique_ptr<Card> card)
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
    health_.Expect(std::nullopt);
    auto design = card_->Load(*xclbin);
    RETURN_IF_ERROR(health_.Explain(design.status()));
    health_.Expect(xclbin->metadata.uuid);
    launcher_.Adopt(std::move(xclbin), *std::move(design));
    ASSIGN_OR_RETURN(
        scratch_,
        Scratch::Create(launcher_.metadata(),
                        std::bind_front(&XrtDevice::AllocateFromDriver, this)));
    return absl::OkStatus();
  }

  absl::StatusOr<std::shared_ptr<Allocation>> Allocate(uint32_t bank,
                                                       uint64_t size) override {
    RETURN_IF_ERROR(CheckLoaded());
    return scratch_->AllocateAround(bank, size);
  }

  void Start(Launch launch, Done done) override {
    absl::StatusOr<Launcher::Job> job = Encode(launch);
    launch.arguments.clear();
    if (!job.ok()) return done(job.status());
    job->done = std::move(done);
    if (launcher_.metadata().kernels[launch.kernel].prints) {
      // What it has printed is its tenant's, and the next launch may be
      // another's.
      job->done = [&buffer =
                       *scratch_->PrintfBuffer(launch.kernel, launch.unit),
                   size = PrintfBytes(launch.work_group),
                   done = std::move(job->done)](absl::Status status) mutable {
        status.Update(buffer.Fill(0, size, 0));
        done(std::move(status));
      };
    }
    launcher_.Start(*std::move(job));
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

  absl::StatusOr<Scratch::Memory> AllocateFromDriver(uint32_t bank,
                                                     uint64_t size) {
    auto buffer = launcher_.design().Allocate(bank, size);
    RETURN_IF_ERROR(health_.Explain(buffer.status()));
    return std::make_shared<CardAllocation>(
        CardAllocation::Owner{health_, launcher_, card_->shell().copy_engine,
                              options_.helper_limit},
        bank, size, *std::move(buffer));
  }

  // 0 if the kernel does not print.
  absl::StatusOr<uint64_t> PrintfAddress(const Launch& launch) const {
    if (!launcher_.metadata().kernels[launch.kernel].prints) return 0;
    const CardAllocation& buffer =
        *scratch_->PrintfBuffer(launch.kernel, launch.unit);
    if (PrintfBytes(launch.work_group) <= buffer.size())
      return buffer.address();
    return Invalid("it calls printf, which has room for work-groups of up to ",
                   buffer.size() / Scratch::kPrintfBytesPerItem, " items");
  }

  absl::StatusOr<Launcher::Job> Encode(const Launch& launch) const {
    RETURN_IF_ERROR(CheckLoaded());
    const xclbin::Metadata& xclbin = launcher_.metadata();
    const xclbin::Kernel& kernel = xclbin.kernels[launch.kernel];
    const xclbin::ComputeUnit& unit = kernel.units[launch.unit];
    Launcher::Job job{launch.kernel, launch.unit, {}, {}, nullptr};
    job.values.reserve(launch.arguments.size());
    for (size_t i = 0; i < launch.arguments.size(); ++i) {
      const Launch::Argument& argument = launch.arguments[i];
      if (kernel.parameters[i].kind != xclbin::Parameter::Kind::kBuffer) {
        job.values.push_back(argument.value);
        continue;
      }
      if (argument.allocation == nullptr) {
        job.values.push_back(ValueOf<uint64_t>(0));
        job.allocations.push_back(scratch_->guard());
        continue;
      }
      const auto& memory = static_cast<CardAllocation&>(*argument.allocation);
      RETURN_IF_ERROR(memory.CheckUsable());
      // Callers have seen to this, but a slip could hang the whole card.
      if (!Reaches(unit, i, memory.bank())) {
        return absl::FailedPreconditionError(
            absl::StrCat(unit.name, ": argument ", i, " is not wired to ",
                         xclbin.banks[memory.bank()].tag));
      }
      job.values.push_back(ValueOf(memory.address() + argument.offset));
      job.allocations.push_back(argument.allocation);
    }
    ASSIGN_OR_RETURN(const uint64_t printf_buffer, PrintfAddress(launch));
    AppendHiddenValues(kernel, launch.work_group, printf_buffer, job.values);
    return job;
  }

  const std::string bdf_;
  const Options options_;
  const std::unique_ptr<Card> card_;
  Health health_;
  // Null unless an xclbin is loaded. It outlives the launcher's jobs.
  std::unique_ptr<Scratch> scratch_;
  Launcher launcher_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Device>> OpenCard(const std::string& bdf,
                                                 const Options& options) {
  RETURN_IF_ERROR(CheckReady(bdf));
  ASSIGN_OR_RETURN(std::unique_ptr<Card> card, Card::Open(bdf));
  return std::make_unique<XrtDevice>(bdf, options, std::move(card));
}

}  // namespace polaris::server::xrt_backend
