#include "server/device/xrt/scratch_memory.h"

#include <algorithm>

#include "base/status.h"

namespace polaris::server::xrt_backend {
namespace {

// Enough for printf in the largest work-group, but little of the bank.
uint64_t ScratchSize(const xclbin::Bank& bank) {
  constexpr uint64_t kMostItems = 4096;
  return std::clamp(bank.size / 32 / kPageSize * kPageSize, kPageSize,
                    kMostItems * ScratchMemory::kPrintfBytesPerItem);
}

// The xclbin does not say where printf's port leads. Vitis puts it with the
// first pointer.
std::optional<uint32_t> PrintfBank(const xclbin::Metadata& xclbin,
                                   const xclbin::ComputeUnit& unit) {
  for (const std::vector<uint32_t>& wired : unit.banks) {
    for (const uint32_t bank : wired) {
      if (xclbin.banks[bank].usable()) return bank;
    }
  }
  const auto first = std::ranges::find_if(xclbin.banks, &xclbin::Bank::usable);
  if (first == xclbin.banks.end()) return std::nullopt;
  return first - xclbin.banks.begin();
}

}  // namespace

absl::StatusOr<std::unique_ptr<ScratchMemory>> ScratchMemory::Create(
    const xclbin::Metadata& xclbin, Allocator allocate) {
  std::unique_ptr<ScratchMemory> scratch(
      new ScratchMemory(xclbin, std::move(allocate)));
  // Groups come after their members.
  const auto lowest = std::ranges::find_if(xclbin.banks, [](const auto& bank) {
    return bank.usable() && bank.address == 0;
  });
  if (lowest != xclbin.banks.end()) {
    scratch->lowest_bank_ = lowest - xclbin.banks.begin();
    MutexLock lock(scratch->allocation_mutex_);
    scratch->RestoreGuard();
  }
  for (size_t k = 0; k < xclbin.kernels.size(); ++k) {
    const xclbin::Kernel& kernel = xclbin.kernels[k];
    for (size_t u = 0; kernel.prints && u < kernel.units.size(); ++u) {
      const std::optional<uint32_t> bank = PrintfBank(xclbin, kernel.units[u]);
      if (!bank) return Invalid(kernel.name, " calls printf, but has no bank");
      Memory& buffer = scratch->printf_buffers_[{k, u}];
      ASSIGN_OR_RETURN(buffer, scratch->AllocateZeroed(*bank));
    }
  }
  return scratch;
}

absl::StatusOr<ScratchMemory::Memory> ScratchMemory::Allocate(uint32_t bank,
                                                              uint64_t size) {
  if (!lowest_bank_ || xclbin_.banks[bank].address != 0) {
    return allocate_(bank, size);
  }
  // With no lock, since others must not wait while a large buffer is pinned.
  if (guard() != nullptr) {
    absl::StatusOr<Memory> beside_guard = allocate_(bank, size);
    if (!absl::IsResourceExhausted(beside_guard.status())) return beside_guard;
  }
  MutexLock lock(allocation_mutex_);
  RestoreGuard();
  absl::StatusOr<Memory> memory = allocate_(bank, size);
  if (absl::IsResourceExhausted(memory.status()) && guard() != nullptr) {
    SetGuard(nullptr);
    memory = allocate_(bank, size);
  }
  if (memory.ok() &&
      (*memory)->address() < ScratchSize(xclbin_.banks[*lowest_bank_])) {
    guard_displacer_ = *memory;
  }
  RestoreGuard();
  return memory;
}

ScratchMemory::Memory ScratchMemory::guard() const {
  MutexLock lock(mutex_);
  return guard_;
}

absl::StatusOr<ScratchMemory::Memory> ScratchMemory::AllocateZeroed(
    uint32_t bank) const {
  const uint64_t size = ScratchSize(xclbin_.banks[bank]);
  ASSIGN_OR_RETURN(Memory memory, allocate_(bank, size));
  RETURN_IF_ERROR(memory->Fill(0, size, 0));
  return memory;
}

void ScratchMemory::SetGuard(Memory guard) {
  // The old one is freed after the lock is released.
  MutexLock lock(mutex_);
  guard_.swap(guard);
}

// In an empty bank the driver gives out the lowest address first. In any other
// bank this may get another address, and then leaves no guard.
void ScratchMemory::RestoreGuard() {
  if (guard() != nullptr || !guard_displacer_.expired()) return;
  absl::StatusOr<Memory> memory = AllocateZeroed(*lowest_bank_);
  if (memory.ok() && (*memory)->address() == 0) SetGuard(*std::move(memory));
}

}  // namespace polaris::server::xrt_backend
