#include "server/device/xrt/xrt_device.h"

#include <unistd.h>

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <utility>

#include "base/status.h"
#include "server/device/hidden_value.h"
#include "server/device/xrt/card_allocation.h"
#include "server/device/xrt/launcher.h"
#include "server/device/xrt/residue.h"
#include "server/device/xrt/scratch_memory.h"
#include "server/device/xrt/sensors.h"
#include "server/device/xrt/shell.h"
#include "server/device/xrt/sysfs.h"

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

// A process that has opened the card.
struct OpenedCard {
  std::unique_ptr<CardProcess> process;
  Shell shell;
};

absl::StatusOr<OpenedCard> OpenInNewProcess(const std::string& bdf,
                                            const Options& options) {
  RETURN_IF_ERROR(CheckReady(bdf));
  ASSIGN_OR_RETURN(auto process, CardProcess::Start(bdf, options.process));
  ASSIGN_OR_RETURN(const wire::Reply reply,
                   process->Call({wire::Request::Kind::kOpen}));
  // XRT gives no interface if there are two.
  return OpenedCard{std::move(process),
                    {std::string(reply.outcome.Text()),
                     ReadAttribute(bdf, "interface_uuids"), reply.number != 0}};
}

absl::Status SendXclbin(CardProcess& process, const std::string& xclbin) {
  ASSIGN_OR_RETURN(const Descriptor file, NewMemoryFile(xclbin.size()));
  if (write(file.get(), xclbin.data(), xclbin.size()) != std::ssize(xclbin)) {
    return CouldNot("pass the xclbin to the card's process");
  }
  return process.Call({wire::Request::Kind::kProgram}, file.get()).status();
}

// Each xclbin gets a new process. XRT keeps every xclbin that it has loaded,
// version 2.13 numbers compute units as the first one did, and closing a unit
// can abort the process.
class XrtDevice final : public Device {
 public:
  XrtDevice(std::string bdf, Options options, std::shared_ptr<Residue> residue,
            OpenedCard card)
      : bdf_(std::move(bdf)),
        options_(std::move(options)),
        residue_(std::move(residue)),
        shell_(std::move(card.shell)),
        process_(std::move(card.process)) {}

  const std::string& platform() const override { return shell_.name; }
  bool may_block() const override { return true; }

  absl::Status Accepts(const xclbin::Metadata& xclbin) const override {
    return shell_.Accepts(xclbin);
  }

  absl::Status Load(std::shared_ptr<const xclbin::Image> xclbin) override {
    MutexLock lock(load_mutex_);
    RETURN_IF_ERROR(CheckLocked());
    if (launcher_ && !launcher_->idle()) {
      return absl::FailedPreconditionError(
          "a kernel has hung, so the card needs `xbutil reset` before it can "
          "be programmed");
    }
    if (auto earlier = residue_->xclbin_for_wiping();
        earlier != nullptr && earlier != xclbin) {
      const absl::Status programmed = Program(std::move(earlier));
      // If the driver refuses it, as until a reset, that is no attempt.
      if (programmed.ok() || absl::IsUnavailable(programmed)) {
        residue_->CountAttempt();
        RETURN_IF_ERROR(programmed);
        RETURN_IF_ERROR(residue_->Wipe(*process_, xclbin_->metadata));
      }
    }
    RETURN_IF_ERROR(Program(std::move(xclbin)));
    RETURN_IF_ERROR(residue_->Wipe(*process_, xclbin_->metadata));
    host_sides_.emplace(*process_);
    launcher_.emplace(*process_);
    ASSIGN_OR_RETURN(
        scratch_, ScratchMemory::Create(
                      xclbin_->metadata,
                      std::bind_front(&XrtDevice::AllocateFromDriver, this)));
    return absl::OkStatus();
  }

  absl::StatusOr<std::shared_ptr<Allocation>> Allocate(uint32_t bank,
                                                       uint64_t size) override {
    RETURN_IF_ERROR(CheckLoaded());
    return scratch_->Allocate(bank, size);
  }

  void Start(Launch launch, Done done) override {
    absl::StatusOr<Launcher::Arguments> arguments = Encode(launch);
    launch.arguments.clear();
    if (!arguments.ok()) return done(arguments.status());
    if (Prints(launch)) {
      // Wipe what the kernel has printed, since the next launch may be another
      // tenant's.
      done = [&buffer = *scratch_->PrintfBuffer(launch.kernel, launch.unit),
              size = PrintfBytes(launch.work_group),
              done = std::move(done)](absl::Status status) mutable {
        status.Update(buffer.Fill(0, size, 0));
        done(std::move(status));
      };
    }
    Launcher::Request request = RequestFor(launch, std::move(done));
    request.launches.push_back(*std::move(arguments));
    launcher_->Start(std::move(request));
  }

  bool CanBeginRun(const Launch& first) const override {
    return CheckLoaded().ok() && !Prints(first);
  }

  void StartRun(std::vector<Launch> run, Progress progress,
                Done done) override {
    Launcher::Request request = RequestFor(run.front(), std::move(done));
    absl::Status status;
    for (const Launch& launch : run) {
      absl::StatusOr<Launcher::Arguments> arguments = Encode(launch);
      status = arguments.status();
      if (!status.ok()) break;
      request.launches.push_back(*std::move(arguments));
    }
    run.clear();
    request.progress = std::move(progress);
    if (request.launches.empty()) return std::move(request).Finish(status);
    launcher_->Start(std::move(request));
  }

  void ShortenRun(size_t kernel, size_t unit) override {
    if (CheckLoaded().ok()) launcher_->ShortenRun(kernel, unit);
  }

  bool has_registers() const override { return true; }

  absl::StatusOr<uint32_t> AccessRegister(
      const RegisterAccess& access) override {
    RETURN_IF_ERROR(CheckLoaded());
    ASSIGN_OR_RETURN(
        const wire::Reply reply,
        process_->Call(
            {.kind = wire::Request::Kind::kAccessRegister, .access = access}));
    return reply.number;
  }

  void ExpectStrayWrites() override {
    const std::vector<xclbin::Bank>& banks = xclbin_->metadata.banks;
    for (uint32_t bank = 0; bank < banks.size(); ++bank) {
      if (!banks[bank].usable()) continue;
      residue_->Add(xclbin_, bank, banks[bank].address + banks[bank].size);
    }
  }

  Sensors ReadSensors() override { return ReadCardSensors(bdf_); }
  absl::Status Check() override {
    MutexLock lock(load_mutex_);
    return CheckLocked();
  }

 private:
  absl::Status CheckLocked() ABSL_EXCLUSIVE_LOCKS_REQUIRED(load_mutex_) {
    if (launcher_) launcher_->SendWaiting();
    // Any other failure is the host's, such as a lack of memory.
    process_->Call({wire::Request::Kind::kCheck}).IgnoreError();
    return process_->status();
  }

  absl::Status Program(std::shared_ptr<const xclbin::Image> xclbin)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(load_mutex_) {
    if (xclbin_ != nullptr) RETURN_IF_ERROR(ReplaceProcess());
    xclbin_ = std::move(xclbin);
    return SendXclbin(*process_, xclbin_->bytes);
  }

  absl::Status ReplaceProcess() ABSL_EXCLUSIVE_LOCKS_REQUIRED(load_mutex_) {
    absl::StatusOr<OpenedCard> card = OpenInNewProcess(bdf_, options_);
    if (!card.ok()) {
      return process_->End(absl::UnavailableError(card.status().message()));
    }
    scratch_.reset();
    launcher_.reset();
    host_sides_.reset();
    process_ = std::move(card->process);
    return absl::OkStatus();
  }

  absl::Status CheckLoaded() const {
    RETURN_IF_ERROR(process_->status());
    return scratch_ != nullptr
               ? absl::OkStatus()
               : absl::FailedPreconditionError("the card holds no xclbin");
  }

  absl::StatusOr<ScratchMemory::Memory> AllocateFromDriver(uint32_t bank,
                                                           uint64_t size) {
    ASSIGN_OR_RETURN(HostSide host_side, host_sides_->Take(size));
    ASSIGN_OR_RETURN(auto buffer,
                     CardBuffer::Create(*process_, bank, std::move(host_side)));
    return std::make_shared<CardAllocation>(
        CardAllocation::Owner{*process_, *launcher_, *residue_, xclbin_,
                              shell_.copy_engine, options_.helper_limit},
        bank, size, std::make_unique<MirroredMemory>(std::move(buffer)));
  }

  static Launcher::Request RequestFor(const Launch& launch, Done done) {
    return {static_cast<uint32_t>(launch.kernel),
            static_cast<uint32_t>(launch.unit),
            {},
            std::move(done)};
  }

  bool Prints(const Launch& launch) const {
    return xclbin_->metadata.kernels[launch.kernel].prints;
  }

  // Returns 0 if the kernel does not print.
  absl::StatusOr<uint64_t> PrintfAddress(const Launch& launch) const {
    if (!Prints(launch)) return 0;
    const CardAllocation& buffer =
        *scratch_->PrintfBuffer(launch.kernel, launch.unit);
    if (PrintfBytes(launch.work_group) <= buffer.size())
      return buffer.address();
    return Invalid("it calls printf, which has room for work-groups of up to ",
                   buffer.size() / ScratchMemory::kPrintfBytesPerItem,
                   " items");
  }

  absl::StatusOr<Launcher::Arguments> Encode(const Launch& launch) const {
    RETURN_IF_ERROR(CheckLoaded());
    const xclbin::Metadata& xclbin = xclbin_->metadata;
    const xclbin::Kernel& kernel = xclbin.kernels[launch.kernel];
    const xclbin::ComputeUnit& unit = kernel.units[launch.unit];
    Launcher::Arguments encoded;
    encoded.values.reserve(launch.arguments.size());
    for (size_t i = 0; i < launch.arguments.size(); ++i) {
      const Launch::Argument& argument = launch.arguments[i];
      if (kernel.parameters[i].kind != xclbin::Parameter::Kind::kBuffer) {
        encoded.values.push_back(argument.value);
        continue;
      }
      if (argument.allocation == nullptr) {
        encoded.values.push_back(ValueOf<uint64_t>(0));
        encoded.allocations.push_back(scratch_->guard());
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
      encoded.values.push_back(ValueOf(memory.address() + argument.offset));
      encoded.allocations.push_back(argument.allocation);
    }
    ASSIGN_OR_RETURN(const uint64_t printf_buffer, PrintfAddress(launch));
    AppendHiddenValues(kernel, launch.work_group, printf_buffer,
                       encoded.values);
    return encoded;
  }

  const std::string bdf_;
  const Options options_;
  const std::shared_ptr<Residue> residue_;
  const Shell shell_;

  // Only Load() changes the members below, while nothing but Check() may run.
  Mutex load_mutex_;
  // The xclbin that the process was asked to load, if any.
  std::shared_ptr<const xclbin::Image> xclbin_;
  std::unique_ptr<CardProcess> process_;
  std::optional<HostSides> host_sides_;
  // Null unless an xclbin is loaded. It outlives the launcher's requests.
  std::unique_ptr<ScratchMemory> scratch_;
  std::optional<Launcher> launcher_;
};

}  // namespace

absl::Status CheckXrtLoads(const Options& options) {
  ASSIGN_OR_RETURN(const auto process, CardProcess::Start("", options.process));
  return process->Call({wire::Request::Kind::kLoadXrt}).status();
}

DeviceOpener CardOpener(const std::string& bdf, const Options& options) {
  return [bdf, options, residue = std::make_shared<Residue>()]()
             -> absl::StatusOr<std::unique_ptr<Device>> {
    ASSIGN_OR_RETURN(OpenedCard card, OpenInNewProcess(bdf, options));
    return std::make_unique<XrtDevice>(bdf, options, residue, std::move(card));
  };
}

}  // namespace polaris::server::xrt_backend
