#include "server/device/emulated/emulated_device.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "base/status.h"
#include "base/text.h"
#include "base/thread_pool.h"
#include "server/device/emulated/bank.h"
#include "server/device/emulated/packed_kernels.h"

namespace polaris::server::emulated {
namespace {

using Kind = xclbin::Parameter::Kind;

constexpr char kPackAdvice[] =
    ": it holds no code for a CPU; make an xclbin from the kernels' sources "
    "with `polarisctl pack`";

// Returns the kernel with the name and signature of `wanted`, or null.
const Kernel* Find(const std::vector<Kernel>& kernels,
                   const xclbin::Kernel& wanted) {
  // The kinds of two numbers may differ, since Vitis does not keep their types.
  const auto same = [](const xclbin::Parameter& a, const xclbin::Parameter& b) {
    return (a.kind == Kind::kBuffer) == (b.kind == Kind::kBuffer) &&
           a.size == b.size;
  };
  for (const Kernel& kernel : kernels) {
    if (kernel.name == wanted.name &&
        std::equal(kernel.parameters.begin(), kernel.parameters.end(),
                   wanted.parameters.begin(), wanted.parameters.end(), same)) {
      return &kernel;
    }
  }
  return nullptr;
}

class EmulatedDevice final : public Device {
 public:
  EmulatedDevice(KernelMaker make_kernels, Options options)
      : make_kernels_(std::move(make_kernels)),
        known_(make_kernels_()),
        options_(std::move(options)),
        packed_(options_.packed_kernels) {}

  // A `done` that is called meanwhile may still call Forget() or Start().
  ~EmulatedDevice() override { packed_.Close(); }

  const std::string& platform() const override { return options_.platform; }
  bool may_block() const override { return false; }
  absl::Status Check() override { return absl::OkStatus(); }

  absl::Status Accepts(const xclbin::Metadata& xclbin) const override {
    if (xclbin.packed_version > 0) return PackedKernels::Accepts(xclbin);
    if (xclbin.platform != platform()) {
      return Invalid("it was built for platform ", Quoted(xclbin.platform),
                     ", which an emulated device cannot run", kPackAdvice);
    }
    for (const xclbin::Kernel& kernel : xclbin.kernels) {
      if (kernel.free_running || Find(known_, kernel) != nullptr) continue;
      return Invalid("the emulated device has no kernel ", Quoted(kernel.name),
                     " with those arguments", kPackAdvice);
    }
    return absl::OkStatus();
  }

  bool Confines(const xclbin::Metadata& xclbin) const override {
    return xclbin.packed_version > 0;
  }

  absl::Status Load(std::shared_ptr<const xclbin::Image> xclbin) override {
    RETURN_IF_ERROR(Accepts(xclbin->metadata));
    loaded_.clear();
    packed_.Unload();
    xclbin_ = std::move(xclbin);
    const std::vector<xclbin::Bank>& banks = xclbin_->metadata.banks;
    banks_.assign(banks.size(), nullptr);
    for (uint32_t i = 0; i < banks.size(); ++i) {
      if (!banks[i].usable()) continue;
      ASSIGN_OR_RETURN(banks_[i],
                       Bank::Create(i, banks[i].size, options_.segment_size));
    }
    if (is_packed()) return packed_.Load(xclbin_);
    const std::vector<Kernel> fresh = make_kernels_();
    for (const xclbin::Kernel& kernel : xclbin_->metadata.kernels) {
      Loaded& each = loaded_.emplace_back();
      if (kernel.free_running) continue;
      each.kernel = *Find(fresh, kernel);
      each.units = std::make_unique<ThreadPool>(kernel.units.size());
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::shared_ptr<Allocation>> Allocate(uint32_t bank,
                                                       uint64_t size) override {
    return AllocateFor(/*owner=*/0, bank, size);
  }

  absl::StatusOr<std::shared_ptr<Allocation>> AllocateFor(
      uint64_t owner, uint32_t bank, uint64_t size) override {
    // A worker is given the whole file of each of its buffers.
    return banks_[bank]->Allocate(size, is_packed() ? owner : 0);
  }

  void Start(Launch launch, Done done) override {
    if (const absl::Status wired = CheckWiring(launch); !wired.ok()) {
      launch.arguments.clear();
      return done(wired);
    }
    if (is_packed()) return packed_.Start(std::move(launch), std::move(done));
    const Loaded& loaded = loaded_[launch.kernel];
    const bool here = RunsOnCallingThread(launch);
    auto run = [this, launch = std::move(launch),
                done = std::move(done)]() mutable {
      Run(launch);
      launch.arguments.clear();
      done(absl::OkStatus());
    };
    if (here) {
      run();
    } else {
      loaded.units->Post(std::move(run));
    }
  }

  bool CanBeginRun(const Launch& first) const override {
    return RunsOnCallingThread(first);
  }

  void StartRun(std::vector<Launch> run, Progress progress,
                Done done) override {
    // The calling thread has other clients to serve.
    constexpr Span kLongestStay = std::chrono::milliseconds(1);
    absl::InlinedVector<Instant, kLongestRun> starts = {SteadyNow()};
    auto last = run.begin();
    while (last + 1 != run.end() &&
           starts.back() < starts.front() + kLongestStay &&
           RunsOnCallingThread(*last) && CheckWiring(*last).ok()) {
      Run(*last++);
      starts.push_back(SteadyNow());
    }
    Launch launch = std::move(*last);
    run.clear();
    progress(starts, /*settled=*/true);
    Start(std::move(launch), std::move(done));
  }

  void Forget(uint64_t session) override { packed_.Forget(session); }

  bool Interrupt(size_t kernel, size_t unit) override {
    return packed_.Interrupt(kernel, unit);
  }

 private:
  struct Loaded {
    Kernel kernel;
    // A thread for each compute unit.
    std::unique_ptr<ThreadPool> units;
  };

  bool is_packed() const { return xclbin_->metadata.packed_version > 0; }

  bool RunsOnCallingThread(const Launch& launch) const {
    return !is_packed() && launch.brief &&
           loaded_[launch.kernel].kernel.predictable;
  }

  absl::Status CheckWiring(const Launch& launch) const {
    const xclbin::Metadata& xclbin = xclbin_->metadata;
    const xclbin::ComputeUnit& unit =
        xclbin.kernels[launch.kernel].units[launch.unit];
    for (size_t i = 0; i < unit.banks.size(); ++i) {
      const Allocation* allocation = launch.arguments[i].allocation.get();
      if (allocation == nullptr) continue;
      const uint32_t bank =
          static_cast<const Bank::Memory*>(allocation)->bank_index();
      if (!unit.Reaches(i, bank)) {
        return absl::FailedPreconditionError(
            absl::StrCat(unit.name, ": argument ", i, " is not wired to ",
                         xclbin.banks[bank].tag));
      }
    }
    return absl::OkStatus();
  }

  void Run(const Launch& launch) const {
    const Kernel& kernel = loaded_[launch.kernel].kernel;
    const size_t count = launch.arguments.size();
    absl::InlinedVector<void*, 16> pointers(count);
    absl::InlinedVector<const void*, 16> values(count);
    for (size_t i = 0; i < count; ++i) {
      const Launch::Argument& argument = launch.arguments[i];
      if (kernel.parameters[i].kind != Kind::kBuffer) {
        values[i] = argument.value.data();
        continue;
      }
      values[i] = &pointers[i];
      if (argument.allocation == nullptr) continue;
      pointers[i] = static_cast<Bank::Memory&>(*argument.allocation).data() +
                    argument.offset;
    }
    kernel.entry(values);
  }

  const KernelMaker make_kernels_;
  const std::vector<Kernel> known_;
  const Options options_;
  std::shared_ptr<const xclbin::Image> xclbin_;
  std::vector<std::shared_ptr<Bank>> banks_;
  // Last, so that running kernels end before the rest is destroyed.
  PackedKernels packed_;
  std::vector<Loaded> loaded_;
};

}  // namespace

std::unique_ptr<Device> CreateDevice(KernelMaker kernels, Options options) {
  return std::make_unique<EmulatedDevice>(std::move(kernels),
                                          std::move(options));
}

xclbin::Metadata Describe(const std::vector<Kernel>& kernels, int banks,
                          uint64_t bank_size) {
  xclbin::Metadata xclbin{xclbin::kEmulatedPlatform, {}, {}};
  for (int i = 0; i < banks; ++i) {
    xclbin.banks.push_back({absl::StrCat("DDR[", i, "]"), bank_size});
  }
  std::vector<uint32_t> all_banks(banks);
  std::iota(all_banks.begin(), all_banks.end(), 0);
  for (const Kernel& kernel : kernels) {
    std::vector<std::vector<uint32_t>> wiring(kernel.parameters.size());
    for (size_t i = 0; i < wiring.size(); ++i) {
      if (kernel.parameters[i].kind == Kind::kBuffer) wiring[i] = all_banks;
    }
    xclbin.kernels.push_back(
        {kernel.name,
         kernel.parameters,
         {{kernel.name + "_1", wiring}, {kernel.name + "_2", wiring}},
         kernel.streams});
  }
  return xclbin;
}

}  // namespace polaris::server::emulated
