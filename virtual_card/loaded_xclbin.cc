#include "virtual_card/loaded_xclbin.h"

#include <algorithm>
#include <cerrno>

#include "absl/strings/str_format.h"
#include "virtual_card/refusal.h"
#include "virtual_card/registers.h"
#include "virtual_card/sysfs_tree.h"
#include "xclbin/container.h"
#include "xclbin/format.h"
#include "xclbin/limits.h"

namespace polaris::virtual_card {

LoadedXclbin::LoadedXclbin(const xclbin::Image& xclbin)
    : xclbin_(xclbin.metadata) {
  const xclbin::Container file = xclbin::Unpack(xclbin.bytes).value();
  banks_ = std::string(file.Find(xclbin::kBanksSection));
  grouped_banks_ = std::string(file.Find(xclbin::kGroupedBanksSection));
  if (grouped_banks_.empty()) grouped_banks_ = banks_;

  for (size_t k = 0; k < metadata().kernels.size(); ++k) {
    const xclbin::Kernel& kernel = metadata().kernels[k];
    for (size_t u = 0; u < kernel.units.size(); ++u) {
      const xclbin::ComputeUnit& unit = kernel.units[u];
      units_.push_back({k, u, kernel.name + ":" + unit.name, unit.address});
    }
  }
  std::ranges::sort(units_, {}, &Unit::address);
}

std::string LoadedXclbin::Attribute(absl::string_view name,
                                    const AddressMap& addresses) const {
  if (name == kUuidAttribute) return UuidText(xclbin_.uuid);
  if (name == kUnitsAttribute) return UnitsText();
  if (name == kBankUsageAttribute) return BankUsageText(addresses);
  return name == kBanksAttribute ? banks_ : grouped_banks_;
}

std::string LoadedXclbin::BankUsageText(const AddressMap& addresses) const {
  std::string table;
  for (uint32_t bank = 0; bank < xclbin_.banks.size(); ++bank) {
    const AddressMap::Usage usage = addresses.UsageOf(bank);
    absl::StrAppendFormat(&table, "%d %d\n", usage.bytes, usage.buffers);
  }
  return table;
}

std::string LoadedXclbin::UnitsText() const {
  std::string table;
  for (size_t i = 0; i < units_.size(); ++i) {
    // Slot, index, name, address, status (idle) and uses.
    absl::StrAppendFormat(&table, "0,%d,%s,0x%x,0x4,0\n", i, units_[i].name,
                          units_[i].address);
  }
  return table;
}

uint32_t LoadedXclbin::IndexOf(const std::string& name) const {
  for (size_t i = 0; i < units_.size(); ++i) {
    if (units_[i].name == name) return i;
  }
  Refuse(EINVAL);
}

void LoadedXclbin::OpenContext(Owner owner, uint32_t unit, bool exclusive) {
  if (unit == kNoUnit ? exclusive : unit >= units_.size()) Refuse(EINVAL);
  Contexts& contexts = contexts_[unit];
  if (!contexts.owners.empty() && (exclusive || contexts.exclusive)) {
    Refuse(EBUSY);
  }
  contexts.owners.insert(owner);
  contexts.exclusive = exclusive;
}

void LoadedXclbin::CloseContext(Owner owner, uint32_t unit) {
  if (!HasContext(owner, unit)) Refuse(EINVAL);
  std::multiset<Owner>& owners = contexts_[unit].owners;
  owners.erase(owners.find(owner));
  if (owners.empty()) contexts_.erase(unit);
}

void LoadedXclbin::CloseContexts(Owner owner) {
  for (auto& [unit, contexts] : contexts_) contexts.owners.erase(owner);
  std::erase_if(contexts_,
                [](const auto& entry) { return entry.second.owners.empty(); });
}

bool LoadedXclbin::HasContext(Owner owner, uint32_t unit) const {
  const auto found = contexts_.find(unit);
  return found != contexts_.end() && found->second.owners.contains(owner);
}

absl::StatusOr<DecodedLaunch> LoadedXclbin::Decode(
    uint32_t unit, ByteSpan registers, const AddressMap& addresses) const {
  return DecodeRegisters(xclbin_, units_[unit].kernel, units_[unit].index,
                         registers, addresses);
}

server::RegisterAccess LoadedXclbin::RegistersOf(uint32_t unit) const {
  return {.kernel = static_cast<uint32_t>(units_[unit].kernel),
          .unit = static_cast<uint32_t>(units_[unit].index)};
}

std::optional<server::RegisterAccess> LoadedXclbin::RegisterAt(
    uint64_t address) const {
  const auto next =
      std::ranges::upper_bound(units_, address, {}, &Unit::address);
  if (next == units_.begin()) return std::nullopt;
  const uint64_t offset = address - std::prev(next)->address;
  if (offset >= xclbin::kMaxRegisterBytes) return std::nullopt;
  server::RegisterAccess access = RegistersOf(next - units_.begin() - 1);
  access.offset = offset;
  return access;
}

}  // namespace polaris::virtual_card
