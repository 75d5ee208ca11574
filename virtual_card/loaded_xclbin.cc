#include "virtual_card/loaded_xclbin.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "absl/strings/str_format.h"
#include "virtual_card/refusal.h"
#include "virtual_card/registers.h"

namespace polaris::virtual_card {

LoadedXclbin::LoadedXclbin(xclbin::Metadata xclbin)
    : xclbin_(std::move(xclbin)) {
  for (size_t k = 0; k < metadata().kernels.size(); ++k) {
    const xclbin::Kernel& kernel = metadata().kernels[k];
    for (size_t u = 0; u < kernel.units.size(); ++u) {
      const xclbin::ComputeUnit& unit = kernel.units[u];
      units_.push_back({k, u, kernel.name + ":" + unit.name, unit.address});
    }
  }
  std::ranges::sort(units_, {}, &Unit::address);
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
  if (unit == kNoUnit ? exclusive
                      : unit >= units_.size() || HasContext(owner, unit)) {
    Refuse(EINVAL);
  }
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

}  // namespace polaris::virtual_card
