#include "server/memory/device_memory.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "server/memory/host_allocation.h"

namespace polaris::server {
namespace {
constexpr uint64_t kUnknownCapacity = uint64_t{1} << 56;
}  // namespace

DeviceMemory::Storage::Storage(DeviceMemory& memory,
                               std::optional<uint32_t> bank, uint64_t size,
                               TenantId tenant,
                               std::shared_ptr<Allocation> allocation)
    : memory_(memory),
      bank_(bank),
      size_(size),
      tenant_(tenant),
      allocation_(std::move(allocation)) {}

DeviceMemory::Storage::~Storage() {
  if (const absl::Status status =
          wipe_ ? allocation_->Wipe() : absl::OkStatus();
      !status.ok() && !absl::IsUnavailable(status)) {
    Log(LogLevel::kError,
        absl::StrCat(memory_.name_,
                     ": freed memory was not wiped: ", status.message()));
  }
  allocation_.reset();
  memory_.Release(bank_, size_, tenant_);
}

DeviceMemory::DeviceMemory(std::string name, std::shared_ptr<Budget> host,
                           std::function<void()> on_loss)
    : name_(std::move(name)),
      host_(std::move(host)),
      on_loss_(std::move(on_loss)) {
  SetCapacity({});
}

DeviceMemory::Usage DeviceMemory::usage() const {
  std::lock_guard lock(mutex_);
  Usage usage{nullptr, {}, on_host_};
  if (!ledger_) return usage;
  usage.xclbin = ledger_->xclbin();
  for (uint32_t i = 0; i < usage.xclbin->metadata.banks.size(); ++i) {
    usage.by_bank.push_back(ledger_->used(i));
  }
  return usage;
}

void DeviceMemory::SetCapacity(Capacity capacity) {
  std::lock_guard lock(mutex_);
  capacity_ = capacity.total > 0 ? capacity
                                 : Capacity{kUnknownCapacity, kUnknownCapacity};
  card_->SetLimit(capacity_.total);
}

absl::StatusOr<DeviceMemory::Reservation> DeviceMemory::Reserve(uint64_t size,
                                                                Budget& quota) {
  std::lock_guard lock(mutex_);
  if (size > capacity_.largest) {
    return Exhausted("a buffer must fit in one bank, and the largest has ",
                     capacity_.largest, " bytes (",
                     FormatByteSize(capacity_.largest), ")");
  }
  Reservation reservation;
  reservation.size = RoundUp(size, kPageSize);
  absl::StatusOr<Budget::Charge> of_quota = quota.Take(reservation.size);
  if (!of_quota.ok()) {
    absl::Status failure = of_quota.status();
    card_->NoteShortages(reservation.size, failure);
    host_->NoteShortages(reservation.size, failure);
    return failure;
  }
  absl::StatusOr<Budget::Charge> of_card = card_->Take(reservation.size);
  if (!of_card.ok()) {
    const uint64_t total = capacity_.total;
    absl::Status failure = Reworded(
        of_card.status(), "it has ", total - std::min(total, card_->used()),
        " bytes free of ", total, " (", FormatByteSize(total), ")");
    host_->NoteShortages(reservation.size, failure);
    return failure;
  }
  reservation.quota = *std::move(of_quota);
  reservation.card = *std::move(of_card);
  ASSIGN_OR_RETURN(reservation.host, host_->Take(reservation.size));
  return reservation;
}

void DeviceMemory::Claim(TenantId tenant, const BankSet& banks) {
  std::lock_guard lock(mutex_);
  claims_[tenant] = banks;
  if (banks.none()) claims_.erase(tenant);
}

BankSet DeviceMemory::Resolve(const Preference& preference,
                              TenantId tenant) const {
  std::lock_guard lock(mutex_);
  return OpenBanksFor(preference, tenant);
}

BankSet DeviceMemory::OpenBanksFor(const Preference& preference,
                                   TenantId tenant) const {
  if (device_ == nullptr || (making_room_ && !preference.for_launch) ||
      (preference.xclbin && preference.xclbin != ledger_->xclbin()) ||
      sole_tenant_.value_or(tenant) != tenant) {
    return {};
  }
  BankSet claimed;
  for (const auto& [claimant, banks] : claims_) {
    if (claimant != tenant) claimed |= banks;
  }
  return preference.banks & ledger_->usable() & ~ledger_->Overlapping(claimed);
}

DeviceMemory::Placed DeviceMemory::InBank(uint64_t size,
                                          const Preference& preference,
                                          TenantId tenant) {
  // The driver can refuse a bank that has room, if the room is in pieces.
  for (BankSet refused;;) {
    std::unique_lock lock(mutex_);
    const BankSet wanted = OpenBanksFor(preference, tenant);
    if (wanted.none()) {
      return absl::FailedPreconditionError("no such bank is open");
    }
    const std::optional<uint32_t> bank =
        ledger_->Choose(size, wanted & ~refused);
    if (!bank) return NoRoom(size, wanted);
    // This keeps the banks, and so the device, from going.
    ledger_->Add(*bank, size, tenant);
    Device& device = *device_;
    lock.unlock();
    auto allocation = device.Allocate(*bank, size);
    if (allocation.ok()) {
      return std::make_unique<Storage>(*this, bank, size, tenant,
                                       *std::move(allocation));
    }
    absl::Status status = Explain(allocation.status());
    Release(bank, size, tenant);
    if (!absl::IsResourceExhausted(status)) return status;
    refused.set(*bank);
  }
}

absl::Status DeviceMemory::NoRoom(uint64_t size, const BankSet& banks) const {
  const xclbin::Metadata& xclbin = ledger_->xclbin()->metadata;
  uint64_t room = 0;
  for (uint32_t i = 0; i < xclbin.banks.size(); ++i) {
    if (banks[i]) room = std::max(room, ledger_->Room(i));
  }
  return Exhausted("bank ", NameBanks(xclbin, banks), " has ", room,
                   " bytes free",
                   room >= size ? ", but the driver gave no such range" : "");
}

DeviceMemory::Placed DeviceMemory::OnHost(uint64_t size, TenantId tenant) {
  ASSIGN_OR_RETURN(auto allocation, AllocateOnHost(size));
  std::lock_guard lock(mutex_);
  on_host_ += size;
  return std::make_unique<Storage>(*this, std::nullopt, size, tenant,
                                   std::move(allocation));
}

void DeviceMemory::Release(std::optional<uint32_t> bank, uint64_t size,
                           TenantId tenant) {
  std::lock_guard lock(mutex_);
  if (bank) {
    ledger_->Remove(*bank, size, tenant);
  } else {
    on_host_ -= size;
  }
  changed_.notify_all();
}

void DeviceMemory::Attach(const Device& device) {
  may_block_ = device.may_block();
  lost_ = false;
}

void DeviceMemory::OpenBanks(Device& device,
                             std::shared_ptr<const xclbin::Image> xclbin,
                             std::optional<TenantId> sole_tenant) {
  std::lock_guard lock(mutex_);
  ledger_.emplace(std::move(xclbin));
  sole_tenant_ = sole_tenant;
  device_ = lost_ ? nullptr : &device;
}

void DeviceMemory::MarkLost(const absl::Status& why) {
  if (!SetLost(why.message())) return;
  Log(LogLevel::kError,
      absl::StrCat(name_,
                   " failed, and the buffers on it are lost: ", why.message()));
  on_loss_();
}

void DeviceMemory::MarkClosed() { SetLost("it was closed"); }

bool DeviceMemory::SetLost(absl::string_view why) {
  std::lock_guard lock(mutex_);
  if (lost_) return false;
  loss_ = absl::DataLossError(
      absl::StrCat("the buffer's contents were lost when ", name_, " failed (",
                   why, "); free it, and allocate another"));
  device_ = nullptr;
  lost_ = true;
  return true;
}

absl::Status DeviceMemory::CheckBanks() const {
  if (!lost_) return absl::OkStatus();
  std::lock_guard lock(mutex_);
  return loss_;
}

absl::Status DeviceMemory::Explain(const absl::Status& status) {
  if (status.ok() || absl::IsResourceExhausted(status)) return status;
  // Other codes mean other things to a client.
  if (!absl::IsUnavailable(status)) {
    return absl::InternalError(absl::StrCat(name_, ": ", status.message()));
  }
  MarkLost(status);
  std::lock_guard lock(mutex_);
  return loss_;
}

}  // namespace polaris::server
