#include "server/device/emulated/emulated_device.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "base/status.h"
#include "base/text.h"
#include "base/thread_pool.h"
#include "server/device/emulated/bank.h"

namespace polaris::server::emulated {
namespace {

constexpr uint64_t kMaxMemory = 4096 * kGiB;
constexpr int kMaxBanks = 64;

xclbin::Kernel Describe(const Kernel& kernel, int bank_count) {
  std::vector<uint32_t> all_banks(bank_count);
  std::iota(all_banks.begin(), all_banks.end(), 0);
  std::vector<std::vector<uint32_t>> wiring(kernel.parameters.size());
  for (size_t i = 0; i < wiring.size(); ++i) {
    if (kernel.parameters[i].kind != xclbin::Parameter::Kind::kBuffer) continue;
    wiring[i] = kernel.wiring.contains(i) ? kernel.wiring.at(i) : all_banks;
  }
  xclbin::Kernel described{kernel.name, kernel.parameters, {}};
  for (int unit = 1; unit <= kernel.units; ++unit) {
    described.units.push_back({absl::StrCat(kernel.name, "_", unit), wiring});
  }
  return described;
}

class EmulatedDevice final : public Device {
 public:
  EmulatedDevice(Options options, std::vector<std::shared_ptr<Bank>> banks,
                 uint64_t bank_size)
      : options_(std::move(options)), banks_(std::move(banks)) {
    metadata_.platform = "polaris_emulated";
    for (int i = 0; i < options_.banks; ++i) {
      metadata_.banks.push_back({absl::StrCat("DDR[", i, "]"), bank_size});
    }
    for (const Kernel& kernel : options_.kernels) {
      metadata_.kernels.push_back(Describe(kernel, options_.banks));
      units_.push_back(std::make_unique<ThreadPool>(kernel.units));
    }
  }

  const std::string& name() const override { return options_.name; }
  const xclbin::Metadata& loaded() const override { return metadata_; }

  absl::StatusOr<std::shared_ptr<Allocation>> Allocate(uint32_t bank,
                                                       uint64_t size) override {
    return banks_[bank]->Allocate(size);
  }

  void Start(Launch launch, Done done) override {
    const size_t kernel = launch.kernel;
    const bool here = launch.brief && options_.kernels[kernel].predictable;
    auto run = [this, launch = std::move(launch),
                done = std::move(done)]() mutable {
      const absl::Status status = Run(launch);
      launch.arguments.clear();
      done(status);
    };
    if (here) {
      run();
    } else {
      units_[kernel]->Post(std::move(run));
    }
  }

 private:
  absl::Status Run(const Launch& launch) const {
    const xclbin::Kernel& kernel = metadata_.kernels[launch.kernel];
    const xclbin::ComputeUnit& unit = kernel.units[launch.unit];
    const size_t count = launch.arguments.size();
    absl::InlinedVector<void*, 16> pointers(count);
    absl::InlinedVector<const void*, 16> values(count);
    for (size_t i = 0; i < count; ++i) {
      const Launch::Argument& argument = launch.arguments[i];
      if (kernel.parameters[i].kind != xclbin::Parameter::Kind::kBuffer) {
        values[i] = argument.value.data();
        continue;
      }
      values[i] = &pointers[i];
      if (argument.allocation == nullptr) continue;
      const auto& memory = static_cast<Bank::Memory&>(*argument.allocation);
      if (std::count(unit.banks[i].begin(), unit.banks[i].end(),
                     memory.bank_index()) == 0) {
        return absl::FailedPreconditionError(
            absl::StrCat(unit.name, ": argument ", i, " is not wired to ",
                         metadata_.banks[memory.bank_index()].tag));
      }
      pointers[i] = memory.data() + argument.offset;
    }
    options_.kernels[launch.kernel].entry(values);
    return absl::OkStatus();
  }

  const Options options_;
  const std::vector<std::shared_ptr<Bank>> banks_;
  xclbin::Metadata metadata_;
  // For each kernel, a thread for each compute unit. Last, so that running
  // kernels end before the rest is destroyed.
  std::vector<std::unique_ptr<ThreadPool>> units_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Device>> CreateDevice(Options options) {
  if (options.banks < 1 || options.banks > kMaxBanks) {
    return Invalid("an emulated device has 1 to ", kMaxBanks, " banks, not ",
                   options.banks);
  }
  const uint64_t bank_size =
      options.memory / options.banks / kPageSize * kPageSize;
  if (bank_size == 0 || options.memory > kMaxMemory) {
    return Invalid(
        "an emulated device needs at least 4 KiB of memory for each "
        "bank and at most ",
        FormatByteSize(kMaxMemory), " in all, not ",
        FormatByteSize(options.memory));
  }
  std::vector<std::shared_ptr<Bank>> banks(options.banks);
  for (int i = 0; i < options.banks; ++i) {
    ASSIGN_OR_RETURN(banks[i], Bank::Create(i, bank_size));
  }
  return std::make_unique<EmulatedDevice>(std::move(options), std::move(banks),
                                          bank_size);
}

}  // namespace polaris::server::emulated
