// The part of VirtualCard that serves registers and interrupts.
#include <cerrno>

#include "absl/strings/str_cat.h"
#include "virtual_card/host_bank_memory.h"
#include "virtual_card/interrupt_file.h"
#include "virtual_card/refusal.h"
#include "virtual_card/virtual_card.h"

namespace polaris::virtual_card {
namespace {

using server::RegisterAccess;

constexpr char kRegistersNeedReservation[] =
    "registers need a card of your own; use `polarisctl run --reserve=DURATION "
    "--xrt`";

}  // namespace

std::unique_ptr<RegisterWindow> VirtualCard::MapRegisters(
    LoadedXclbin::Owner owner, uint32_t unit, uint64_t size) {
  CheckRegistersOpen(owner, unit);
  return std::make_unique<RegisterWindow>(
      size, [this, unit](uint64_t offset, std::optional<uint32_t> value) {
        return AccessRegister(unit, offset, value);
      });
}

void* VirtualCard::MapAllRegisters(uint64_t size) {
  auto window = std::make_unique<RegisterWindow>(
      size, [this](uint64_t address, std::optional<uint32_t> value) {
        return AccessRegister(std::nullopt, address, value);
      });
  MutexLock lock(mutex_);
  all_registers_ = std::move(window);
  return all_registers_->start();
}

int VirtualCard::OpenInterrupt(LoadedXclbin::Owner owner, uint32_t unit) {
  CheckRegistersOpen(owner, unit);
  MutexLock registers_lock(registers_mutex_);
  MutexLock lock(mutex_);
  RegisterAccess access = loaded().RegistersOf(unit);
  access.operation = RegisterAccess::Operation::kTakeInterrupt;
  return OpenInterruptFile([card = shared_from_this(), access, load = loads_] {
    MutexLock held(card->registers_mutex_);
    return card->loads_ == load && card->Perform(access) != 0;
  });
}

void VirtualCard::CheckRegistersOpen(LoadedXclbin::Owner owner, uint32_t unit) {
  MutexLock lock(mutex_);
  if (unit == LoadedXclbin::kNoUnit || !loaded().HasContext(owner, unit))
    Refuse(EINVAL);
  if (backend_->addressing() != CardBackend::Addressing::kMadeUp) return;
  Report(Severity::kFailure, kRegistersNeedReservation);
  Refuse(EPERM);
}

// A load or store cannot fail, so whatever is wrong ends the program.
uint32_t VirtualCard::AccessRegister(std::optional<uint32_t> unit,
                                     uint64_t address,
                                     std::optional<uint32_t> value) {
  MutexLock registers_lock(registers_mutex_);
  MutexLock lock(mutex_);
  std::optional<RegisterAccess> access;
  if (loaded_ && unit && *unit < loaded_->unit_count()) {
    access = loaded_->RegistersOf(*unit);
    access->offset = address;
  } else if (loaded_ && !unit) {
    access = loaded_->RegisterAt(address);
  }
  lock.Unlock();
  if (!access) {
    EndProgram(absl::StrCat("no compute unit has a register at 0x",
                            absl::Hex(address)));
  }
  if (backend_->addressing() == CardBackend::Addressing::kMadeUp)
    EndProgram(kRegistersNeedReservation);
  if (value) {
    access->operation = RegisterAccess::Operation::kWrite;
    access->value = *value;
  }
  return Perform(*access);
}

uint32_t VirtualCard::Perform(const RegisterAccess& access) {
  const auto exchange_host_only = [&] {
    for (const auto& buffer : addresses_.HostOnly()) buffer->Exchange();
  };
  const bool writes = access.operation == RegisterAccess::Operation::kWrite;
  if (writes) address_watch_.SetAddresses();
  // The first register starts the kernel.
  if (writes && access.offset == 0) exchange_host_only();
  const uint32_t value = backend_->AccessRegister(access, addresses_);
  if (value != 0) exchange_host_only();
  return value;
}

}  // namespace polaris::virtual_card
