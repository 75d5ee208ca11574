#include "server/memory/device_memory.h"

#include <utility>

#include "base/log.h"
#include "base/status.h"
#include "base/text.h"

namespace polaris::server {

DeviceMemory::Block::Block(DeviceMemory& owner, uint32_t bank, uint64_t size,
                           std::shared_ptr<Allocation> allocation)
    : owner_(owner),
      bank_(bank),
      size_(size),
      allocation_(std::move(allocation)) {}

DeviceMemory::Block::~Block() {
  if (const absl::Status status = allocation_->Fill(0, size_, 0);
      !status.ok()) {
    Log(LogLevel::kError,
        absl::StrCat(device().name(),
                     ": freed memory was not wiped: ", status.message()));
  }
  allocation_.reset();
  owner_.Release(bank_, size_);
}

DeviceMemory::DeviceMemory(Device& device)
    : device_(device), used_(device.loaded().banks.size()) {}

absl::StatusOr<std::shared_ptr<DeviceMemory::Block>> DeviceMemory::Allocate(
    uint64_t size, std::optional<uint32_t> bank) {
  ASSIGN_OR_RETURN(const uint32_t chosen, Reserve(size, bank));
  size = RoundUp(size, kPageSize);
  auto allocation = device_.Allocate(chosen, size);
  if (!allocation.ok()) {
    Release(chosen, size);
    return Prefixed(allocation.status(), device_.name(), ": ");
  }
  auto block =
      std::make_shared<Block>(*this, chosen, size, *std::move(allocation));
  RETURN_IF_ERROR(block->allocation()->Fill(0, size, 0));
  return block;
}

uint64_t DeviceMemory::used(uint32_t bank) const {
  std::lock_guard lock(mutex_);
  return used_[bank];
}

absl::StatusOr<uint32_t> DeviceMemory::Reserve(uint64_t size,
                                               std::optional<uint32_t> bank) {
  const std::vector<xclbin::Bank>& banks = device_.loaded().banks;
  std::lock_guard lock(mutex_);
  const auto room = [&](uint32_t i) {
    return (banks[i].size - used_[i]) / kPageSize * kPageSize;
  };
  uint32_t chosen = bank.value_or(0);
  for (uint32_t i = 1; !bank && i < banks.size(); ++i) {
    if (room(i) > room(chosen)) chosen = i;
  }
  if (size > room(chosen)) {
    return Exhausted(
        "cannot allocate ", size, " bytes on ", device_.name(), ": ",
        bank || banks.size() == 1
            ? "bank "
            : "a buffer must fit in one bank, and the emptiest bank ",
        banks[chosen].tag, " has ", room(chosen), " bytes free of ",
        banks[chosen].size, " (", FormatByteSize(banks[chosen].size), ")");
  }
  used_[chosen] += RoundUp(size, kPageSize);
  return chosen;
}

void DeviceMemory::Release(uint32_t bank, uint64_t size) {
  std::lock_guard lock(mutex_);
  used_[bank] -= size;
}

}  // namespace polaris::server
