#include "virtual_card/program.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "virtual_card/refusal.h"

namespace polaris::virtual_card {
namespace {

std::optional<server::Launch::Argument> DecodePointer(
    uint64_t address, const std::vector<uint32_t>& wired_banks,
    const AddressMap& addresses) {
  const auto reachable = [&](const std::optional<AddressMap::Range>& range) {
    return range && std::ranges::count(wired_banks, range->bank) > 0;
  };
  std::optional<AddressMap::Range> range = addresses.Find(address);
  if (!reachable(range)) {
    // Address 0 is a null pointer only where it is not a buffer.
    if (address == 0) return server::Launch::Argument{};
    // The end of one bank's last buffer can be the start of the next bank.
    range = addresses.Find(address - 1);
    if (!reachable(range) || address - range->address > range->size) {
      return std::nullopt;
    }
  }
  return server::Launch::Argument{range->memory, address - range->address, {}};
}

}  // namespace

Program::Program(std::shared_ptr<const xclbin::Image> image)
    : image_(std::move(image)) {
  for (size_t k = 0; k < metadata().kernels.size(); ++k) {
    const xclbin::Kernel& kernel = metadata().kernels[k];
    for (size_t u = 0; u < kernel.units.size(); ++u) {
      const xclbin::ComputeUnit& unit = kernel.units[u];
      units_.push_back({k, u, {kernel.name + ":" + unit.name, unit.address}});
    }
  }
  std::ranges::sort(units_, {},
                    [](const Unit& unit) { return unit.listing.address; });
}

std::vector<SysfsTree::Unit> Program::ListUnits() const {
  std::vector<SysfsTree::Unit> list;
  list.reserve(units_.size());
  for (const Unit& unit : units_) list.push_back(unit.listing);
  return list;
}

uint32_t Program::IndexOf(const std::string& name) const {
  for (size_t i = 0; i < units_.size(); ++i) {
    if (units_[i].listing.name == name) return i;
  }
  Refuse(EINVAL);
}

const xclbin::Kernel& Program::KernelOf(uint32_t unit) const {
  return metadata().kernels[units_[unit].kernel];
}

void Program::OpenContext(Owner owner, uint32_t unit, bool exclusive) {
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

void Program::CloseContext(Owner owner, uint32_t unit) {
  if (!HasContext(owner, unit)) Refuse(EINVAL);
  std::multiset<Owner>& owners = contexts_[unit].owners;
  owners.erase(owners.find(owner));
  if (owners.empty()) contexts_.erase(unit);
}

void Program::CloseContexts(Owner owner) {
  for (auto& [unit, contexts] : contexts_) contexts.owners.erase(owner);
  std::erase_if(contexts_,
                [](const auto& entry) { return entry.second.owners.empty(); });
}

bool Program::HasContext(Owner owner, uint32_t unit) const {
  const auto found = contexts_.find(unit);
  return found != contexts_.end() && found->second.owners.contains(owner);
}

std::optional<server::Launch> Program::Decode(
    uint32_t unit, ByteSpan registers, const AddressMap& addresses) const {
  const xclbin::Kernel& kernel = KernelOf(unit);
  server::Launch launch{units_[unit].kernel, units_[unit].index, {}};
  for (size_t i = 0; i < kernel.parameters.size(); ++i) {
    const xclbin::Parameter& parameter = kernel.parameters[i];
    const bool buffer = parameter.kind == xclbin::Parameter::Kind::kBuffer;
    const uint64_t size = buffer ? sizeof(uint64_t) : parameter.size;
    if (parameter.offset + size > registers.size()) return std::nullopt;
    const auto* value =
        reinterpret_cast<const char*>(registers.data()) + parameter.offset;
    if (!buffer) {
      launch.arguments.push_back({nullptr, 0, {value, size}});
      continue;
    }
    uint64_t address = 0;
    std::memcpy(&address, value, size);
    auto pointer =
        DecodePointer(address, kernel.units[launch.unit].banks[i], addresses);
    if (!pointer) return std::nullopt;
    launch.arguments.push_back(*std::move(pointer));
  }
  return launch;
}

}  // namespace polaris::virtual_card
