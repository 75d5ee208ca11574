#include "server/command/emulated_registers.h"

#include <cstring>

#include "base/status.h"

namespace polaris::server {

absl::StatusOr<EmulatedRegisters::Outcome> EmulatedRegisters::Access(
    const checked::AccessRegister& request) {
  using enum RegisterAccess::Operation;
  const RegisterAccess& access = request.access;
  const xclbin::Kernel& kernel =
      request.xclbin->metadata().kernels[access.kernel];
  // Released after the lock.
  Design replaced;
  MutexLock lock(mutex_);
  Design& design = designs_[request.card];
  if (design.image != request.xclbin->image.get()) {
    replaced = std::exchange(design, {request.xclbin->image.get(), {}});
  }
  std::shared_ptr<Unit>& unit = design.units[{access.kernel, access.unit}];
  if (unit == nullptr) {
    unit = std::make_shared<Unit>(Unit{request, ControlRegisters(kernel)});
  }
  RETURN_IF_ERROR(std::exchange(unit->failure, absl::OkStatus()));
  if (access.operation == kRead)
    return Outcome{unit->registers.Read(access.offset)};
  if (access.operation == kTakeInterrupt)
    return Outcome{unit->registers.TakeInterrupt()};
  // A free-running kernel runs already.
  if (!unit->registers.Write(access.offset, access.value) ||
      kernel.free_running) {
    return Outcome{};
  }
  return Outcome{0, Start{unit, Decode(*unit)}};
}

std::optional<EmulatedRegisters::Start> EmulatedRegisters::OnEnded(
    const std::shared_ptr<Unit>& unit, const absl::Status& status) {
  MutexLock lock(mutex_);
  unit->failure = status;
  if (!unit->registers.OnEnded(status.ok())) return std::nullopt;
  // The unit may have been reset since.
  const checked::AccessRegister& named = unit->first_access;
  const auto& units = designs_[named.card].units;
  const auto current = units.find({named.access.kernel, named.access.unit});
  if (current == units.end() || current->second != unit) return std::nullopt;
  return Start{unit, Decode(*unit)};
}

void EmulatedRegisters::Clear() {
  decltype(designs_) removed;
  MutexLock lock(mutex_);
  removed.swap(designs_);
}

absl::StatusOr<v1::RunKernelRequest> EmulatedRegisters::Decode(
    const Unit& unit) const {
  const checked::AccessRegister& named = unit.first_access;
  const xclbin::Kernel& kernel =
      named.xclbin->metadata().kernels[named.access.kernel];
  v1::RunKernelRequest request;
  request.set_kernel(kernel.name);
  request.set_xclbin(named.xclbin_name);
  request.add_compute_units(kernel.units[named.access.unit].name);
  for (size_t i = 0; i < kernel.parameters.size(); ++i) {
    const xclbin::Parameter& parameter = kernel.parameters[i];
    const std::byte* const value = &unit.registers.bytes()[parameter.offset];
    v1::Argument& argument = *request.add_arguments();
    if (parameter.kind != xclbin::Parameter::Kind::kBuffer) {
      argument.set_raw(value, parameter.size);
      continue;
    }
    uint64_t address = 0;
    std::memcpy(&address, value, sizeof(address));
    if (address == 0) {
      argument.mutable_null();
    } else if (const auto location = addresses_.Locate(*named.card, address)) {
      *argument.mutable_buffer() = *location;
    } else {
      return Invalid(kernel.name, " did not start: the registers at 0x",
                     absl::Hex(parameter.offset), " give ",
                     NameArgument(kernel, i), " the address 0x",
                     absl::Hex(address), ", which is in no buffer");
    }
  }
  return request;
}

}  // namespace polaris::server
