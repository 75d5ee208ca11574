#include "server/scheduler/wiring.h"

#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"

namespace polaris::server {
namespace {

// One compute unit's view of a launch.
struct Wiring {
  Wiring(const LaunchPlan& plan, size_t index)
      : xclbin(plan.entry.xclbin->metadata()),
        kernel(plan.entry.kernel()),
        unit(kernel.units[index]) {}

  // A buffer that is only reached by its address may be anywhere.
  BankSet Banks(size_t argument) const {
    if (argument >= unit.banks.size()) return BankSet().set();
    return UsableBanks(xclbin, unit.banks[argument]);
  }

  std::string Describe(size_t argument) const {
    if (argument >= unit.banks.size()) return "a buffer that has an address";
    const BankSet banks = Banks(argument);
    return absl::StrCat(NameArgument(kernel, argument), ", which ", unit.name,
                        " reaches only in ",
                        banks.any() ? NameBanks(xclbin, banks)
                                    : "memory that this daemon does not serve");
  }

  const xclbin::Metadata& xclbin;
  const xclbin::Kernel& kernel;
  const xclbin::ComputeUnit& unit;
};

template <typename... Parts>
absl::Status Unplaceable(const Wiring& wiring, size_t argument,
                         const Parts&... parts) {
  return absl::FailedPreconditionError(
      absl::StrCat(wiring.kernel.name, ": no placement works for ",
                   wiring.Describe(argument), parts...));
}

// The error for a buffer whose arguments have no bank in common.
absl::Status NoCommonBank(const CheckedLaunch& launch, const Wiring& wiring,
                          const Need& need) {
  std::string others;
  for (size_t i = need.argument + 1; i < wiring.unit.banks.size(); ++i) {
    const std::optional<Region>& region = launch.arguments[i].buffer;
    if (!region || &region->buffer() != need.buffer) continue;
    absl::StrAppend(&others, "; the same buffer is ", wiring.Describe(i));
  }
  return Unplaceable(wiring, need.argument, others,
                     others.empty() ? "" : "; use a buffer for each");
}

absl::Status CheckBuffersFit(const CheckedLaunch& launch, size_t unit) {
  const Wiring wiring(launch, unit);
  const Needs needs = NeedsOf(launch, unit);
  for (const Need& need : needs) {
    if (need.argument >= wiring.unit.banks.size()) break;
    if (need.banks.none()) return NoCommonBank(launch, wiring, need);
    const Capacity capacity = CapacityOf(wiring.xclbin, need.banks);
    if (need.buffer->size() > capacity.largest) {
      return Unplaceable(wiring, need.argument, ": its buffer has ",
                         need.buffer->size(), " bytes, and no more than ",
                         capacity.largest, " fit there");
    }
    uint64_t together = 0;
    for (const Need& other : needs) {
      if ((other.banks & ~need.banks).none()) together += other.buffer->size();
    }
    if (together > capacity.total) {
      return Unplaceable(wiring, need.argument, ": the buffers that must be ",
                         "there have ", together, " bytes, and no more than ",
                         capacity.total, " fit");
    }
  }
  return absl::OkStatus();
}

}  // namespace

Needs NeedsOf(const LaunchPlan& plan, const Binding& binding, size_t unit) {
  const Wiring wiring(plan, unit);
  const std::optional<SizeRule>& rule = plan.entry.rule();
  const size_t parameters = wiring.unit.banks.size();
  Needs needs;
  for (size_t i = 0; i < binding.arguments.size(); ++i) {
    if (!binding.arguments[i].buffer) continue;
    Buffer* const buffer = &binding.arguments[i].buffer->buffer();
    const bool written = !rule || i >= parameters || !rule->IsReadOnly(i);
    // No buffer comes twice after the parameters.
    const auto last = needs.begin() + std::min(needs.size(), parameters);
    const auto same =
        std::ranges::find(needs.begin(), last, buffer, &Need::buffer);
    if (same == last) {
      needs.push_back({buffer, wiring.Banks(i), i, written});
    } else {
      same->banks &= wiring.Banks(i);
      same->written |= written;
    }
  }
  return needs;
}

BankSet ReachOf(const xclbin::Metadata& xclbin, size_t kernel, size_t unit) {
  BankSet wired;
  for (const auto& banks : xclbin.kernels[kernel].units[unit].banks) {
    for (const uint32_t bank : banks) wired.set(bank);
  }
  // A kernel that prints has a port for it, and the xclbin does not say where
  // that port leads.
  if (wired.none() && xclbin.kernels[kernel].prints) wired.set();
  return WithoutGroups(xclbin, wired);
}

absl::Status KeepSuitableUnits(CheckedLaunch& launch) {
  absl::Status first_failure;
  UnitList suitable;
  const std::vector<xclbin::ComputeUnit>& units = launch.entry.kernel().units;
  for (const size_t unit : launch.units) {
    const bool like_the_last =
        !suitable.empty() && units[suitable.back()].banks == units[unit].banks;
    const absl::Status status =
        like_the_last ? absl::OkStatus() : CheckBuffersFit(launch, unit);
    if (status.ok()) suitable.push_back(unit);
    first_failure.Update(status);
  }
  launch.units = std::move(suitable);
  return launch.units.empty() ? first_failure : absl::OkStatus();
}

absl::Status ExplainPlacement(const CheckedLaunch& launch, size_t unit,
                              std::optional<size_t> argument,
                              const absl::Status& failure) {
  const Wiring wiring(launch, unit);
  const std::string action =
      argument ? "place " + wiring.Describe(*argument)
               : "move other tenants' buffers out of the banks that " +
                     wiring.unit.name + " reaches";
  return {absl::IsAborted(failure) ? absl::StatusCode::kFailedPrecondition
                                   : failure.code(),
          absl::StrCat(wiring.kernel.name, ": cannot ", action, ": ",
                       failure.message())};
}

}  // namespace polaris::server
