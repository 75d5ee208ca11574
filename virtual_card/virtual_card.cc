#include "virtual_card/virtual_card.h"

#include <dlfcn.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "absl/strings/str_cat.h"
#include "virtual_card/host_bank_memory.h"
#include "virtual_card/refusal.h"
#include "xclbin/reader.h"

namespace polaris::virtual_card {
namespace {

// Returns the bank with the addresses that its buffers get. Where those are
// made up, they should look unlike data. But XRT's OpenCL finds a buffer's bank
// by its address.
xclbin::Bank WithBufferAddresses(xclbin::Bank bank,
                                 CardBackend::Addressing addressing,
                                 bool has_opencl) {
  using enum CardBackend::Addressing;
  // These only hold a buffer's place until the device has chosen its address,
  // so they must be none that it could choose.
  if (addressing == kChosenByDevice) bank.address |= uint64_t{1} << 62;
  if (addressing == kAsTheDriver || bank.address >= xclbin::kEmulatedAddresses)
    return bank;
  if (!has_opencl) {
    bank.address += xclbin::kEmulatedAddresses;
  }
  return bank;
}

}  // namespace

VirtualCard::VirtualCard(std::unique_ptr<CardBackend> backend)
    : backend_(std::move(backend)),
      address_watch_(*backend_, addresses_),
      scheduler_(*backend_) {
  for (const char* name : kXclbinAttributes) attributes_.try_emplace(name);
  MutexLock lock(mutex_);
  UpdateAttributes();
}

// The backend goes first, because its launches call the scheduler as they end.
VirtualCard::~VirtualCard() {
  scheduler_.Stop();
  backend_.reset();
}

std::string VirtualCard::AttributePath(absl::string_view name) {
  const MemoryFile& file = attributes_.at(name);
  // The others change only with a load.
  if (name == kBankUsageAttribute) {
    MutexLock lock(mutex_);
    if (loaded_) file.Set(loaded_->Attribute(name, addresses_));
  }
  return file.path();
}

// The refusals come in the driver's order.
void VirtualCard::Load(std::string xclbin, bool force) {
  absl::StatusOr<xclbin::Metadata> metadata = xclbin::Read(xclbin);
  const auto refuse = [](int error, absl::string_view why) {
    Refuse(error, absl::StrCat("cannot load the xclbin: ", why));
  };
  if (!metadata.ok()) refuse(EINVAL, metadata.status().message());
  if (metadata->uuid == Uuid{}) refuse(EINVAL, "it has no UUID");
  has_opencl_ = dlopen(kOpenClSoname, RTLD_LAZY | RTLD_NOLOAD) != nullptr;

  MutexLock registers_lock(registers_mutex_);
  MutexLock lock(mutex_);
  if (loaded_) {
    // A unit that runs on after its context was closed needs a reset.
    if (!loaded_->locked() && !scheduler_.idle()) {
      refuse(EDEADLK, "a kernel of the last one still runs");
    }
    if (loaded_->metadata().uuid == metadata->uuid && !force) return;
    if (loaded_->locked()) {
      refuse(EBUSY, "release the kernels and programs of the last one first");
    }
  }
  backend_->BeforeLoad(*metadata);
  if (!addresses_.empty()) {
    refuse(EPERM, "release the buffers of the last one first");
  }

  const auto image = std::make_shared<xclbin::Image>(
      xclbin::Image{*std::move(metadata), std::move(xclbin)});
  loaded_.reset();
  ++loads_;
  UpdateAttributes();
  const absl::Status status = backend_->Load(image);
  if (!status.ok()) Refuse(EIO, status.message());
  loaded_.emplace(*image);
  UpdateAttributes();
}

std::shared_ptr<const AddressMap::Range> VirtualCard::Allocate(
    uint32_t bank, uint64_t size, std::shared_ptr<std::byte> host_only) {
  MutexLock lock(mutex_);
  if (!loaded_) Refuse(EINVAL, "a buffer needs a loaded xclbin");
  const std::vector<xclbin::Bank>& banks = loaded_->metadata().banks;
  const bool in_host_bank =
      bank < banks.size() && banks[bank].kind == xclbin::Bank::Kind::kHost;
  if ((host_only || in_host_bank) && loaded_->metadata().packed_version == 0) {
    Unsupported("host-memory banks and host-only buffers on a real card");
  }
  // A host-only buffer that is only copied needs no bank of its own.
  if (host_only && (bank >= banks.size() || !banks[bank].usable())) {
    bank = std::ranges::find_if(banks, &xclbin::Bank::usable) - banks.begin();
  }
  if (bank >= banks.size() || !banks[bank].usable()) {
    Refuse(EINVAL, absl::StrCat("cannot allocate in bank ", bank,
                                ", which the xclbin does not use"));
  }
  auto range = addresses_.Take(
      bank,
      WithBufferAddresses(banks[bank], backend_->addressing(), has_opencl_),
      RoundUp(size, kPageSize),
      /*avoid_zero=*/!backend_->has_driver_traps());
  // The range keeps the xclbin loaded, and launches need not wait for this.
  lock.Unlock();
  auto memory = backend_->Allocate(bank, size);
  if (!memory.ok()) Refuse(ENOMEM, memory.status().message());
  if (const std::optional<uint64_t> address = (*memory)->chosen_address()) {
    range = addresses_.TakeAt(bank, *address, range->size);
  }
  addresses_.Attach(*range, *memory,
                    host_only ? std::make_shared<HostBankMemory>(
                                    std::move(host_only), *memory, size)
                              : nullptr);
  address_watch_.OnAllocated(*range);
  return range;
}

void VirtualCard::Execute(
    LoadedXclbin::Owner owner, const std::vector<uint32_t>& units,
    ByteSpan registers, std::function<void(bool succeeded)> finish,
    std::shared_ptr<CommandScheduler::Sequence> sequence) {
  CommandScheduler::Command command{{}, std::move(finish), std::move(sequence)};
  const DecodedLaunch* decoded = nullptr;
  std::string kernel;
  {
    MutexLock lock(mutex_);
    for (const uint32_t unit : units) {
      if (!loaded().HasContext(owner, unit)) continue;
      const auto& launch =
          command.launches
              .emplace(unit, loaded().Decode(unit, registers, addresses_))
              .first->second;
      if (decoded != nullptr || !launch.ok()) continue;
      decoded = &*launch;
      kernel = loaded().metadata().kernels[launch->kernel].name;
    }
  }
  if (command.launches.empty()) {
    Report(Severity::kFailure,
           "a command names no compute unit that the program has open");
    Refuse(EINVAL);
  }
  if (decoded != nullptr) address_watch_.CheckScalars(kernel, *decoded);
  if (address_watch_.addresses_are_set())
    command.host_only = addresses_.HostOnly();
  scheduler_.Submit(std::move(command));
}

void VirtualCard::CloseContexts(LoadedXclbin::Owner owner) {
  MutexLock lock(mutex_);
  if (loaded_) loaded_->CloseContexts(owner);
}

LoadedXclbin& VirtualCard::loaded() {
  if (!loaded_) Refuse(EINVAL);
  return *loaded_;
}

void VirtualCard::UpdateAttributes() {
  for (const auto& [name, file] : attributes_) {
    const std::string blank = name == kUuidAttribute ? UuidText({}) : "";
    file.Set(loaded_ ? loaded_->Attribute(name, addresses_) : blank);
  }
}

}  // namespace polaris::virtual_card
