#include "server/memory/banks.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "absl/algorithm/container.h"
#include "base/bytes.h"
#include "base/status.h"

namespace polaris::server {
namespace {

// No card comes near this, and sums of such sizes cannot overflow.
constexpr uint64_t kLargestBank = uint64_t{1} << 48;

uint64_t SizeOf(const xclbin::Bank& bank) {
  return std::min(bank.size, kLargestBank) / kPageSize * kPageSize;
}

}  // namespace

BankSet UsableBanks(const xclbin::Metadata& xclbin,
                    const std::vector<uint32_t>& wired) {
  BankSet banks;
  for (const uint32_t bank : wired) banks[bank] = xclbin.banks[bank].usable();
  return banks;
}

BankSet WithoutGroups(const xclbin::Metadata& xclbin, const BankSet& banks) {
  BankSet plain;
  for (size_t i = 0; i < xclbin.banks.size(); ++i) {
    if (!banks[i]) continue;
    if (xclbin.banks[i].members.empty()) plain.set(i);
    for (const uint32_t member : xclbin.banks[i].members) plain.set(member);
  }
  return plain;
}

std::string NameBanks(const xclbin::Metadata& xclbin, const BankSet& banks) {
  std::string names;
  for (size_t i = 0; i < xclbin.banks.size(); ++i) {
    if (!banks[i]) continue;
    absl::StrAppend(&names, names.empty() ? "" : " or ", xclbin.banks[i].tag);
  }
  return names;
}

Capacity CapacityOf(const xclbin::Metadata& xclbin, const BankSet& banks) {
  Capacity capacity;
  BankSet usable;
  for (size_t i = 0; i < xclbin.banks.size(); ++i) {
    if (!banks[i] || !xclbin.banks[i].usable()) continue;
    usable.set(i);
    capacity.largest = std::max(capacity.largest, SizeOf(xclbin.banks[i]));
  }
  const BankSet counted = WithoutGroups(xclbin, usable);
  for (size_t i = 0; i < xclbin.banks.size(); ++i) {
    if (counted[i]) capacity.total += SizeOf(xclbin.banks[i]);
  }
  return capacity;
}

BankLedger::BankLedger(std::shared_ptr<const xclbin::Image> xclbin)
    : xclbin_(std::move(xclbin)),
      arguments_reaching_(banks().size()),
      used_(banks().size()) {
  for (size_t i = 0; i < banks().size(); ++i) {
    usable_[i] = banks()[i].usable();
    extents_.push_back(WithoutGroups(xclbin_->metadata, BankSet().set(i)));
    outermost_.push_back(i);
  }
  for (uint32_t group = 0; group < banks().size(); ++group) {
    if (!usable_[group]) continue;
    for (const uint32_t member : banks()[group].members) {
      uint32_t& outermost = outermost_[member];
      if (banks()[group].size > banks()[outermost].size) outermost = group;
    }
  }
  for (const xclbin::Kernel& kernel : xclbin_->metadata.kernels) {
    for (const xclbin::ComputeUnit& unit : kernel.units) {
      for (const std::vector<uint32_t>& wired : unit.banks) {
        for (const uint32_t bank : wired) ++arguments_reaching_[bank];
      }
    }
  }
}

bool BankLedger::Spans(uint32_t group, uint32_t bank) const {
  return group == bank || absl::c_linear_search(banks()[group].members, bank);
}

bool BankLedger::IsUsedAsAWhole(uint32_t bank) const {
  const std::vector<uint32_t>& members = banks()[bank].members;
  const size_t arguments = arguments_reaching_[bank];
  return !members.empty() && arguments > 0 &&
         absl::c_all_of(members, [&](uint32_t member) {
           return arguments_reaching_[member] <= arguments;
         });
}

uint64_t BankLedger::Room(uint32_t bank) const {
  uint64_t room = UINT64_MAX;
  for (uint32_t i = 0; i < banks().size(); ++i) {
    if (!Spans(i, bank)) continue;
    const uint64_t size = SizeOf(banks()[i]);
    room = std::min(room, size - std::min(size, used_[i]));
  }
  return room;
}

BankSet BankLedger::Overlapping(const BankSet& banks) const {
  if (banks.none()) return {};
  const BankSet plain = WithoutGroups(xclbin_->metadata, banks);
  BankSet overlapping;
  for (size_t i = 0; i < extents_.size(); ++i) {
    overlapping[i] = (extents_[i] & plain).any();
  }
  return overlapping;
}

bool BankLedger::HasOthersIn(const BankSet& banks, TenantId tenant) const {
  return absl::c_any_of(used_by_tenant_, [&](const auto& each) {
    const auto& [owner, bank] = each.first;
    return owner != tenant && (extents_[bank] & banks).any();
  });
}

std::optional<uint32_t> BankLedger::Choose(uint64_t size,
                                           const BankSet& among) const {
  std::optional<uint32_t> chosen;
  std::tuple<bool, bool, size_t, bool, uint64_t, uint64_t> best;
  for (uint32_t i = 0; i < banks().size(); ++i) {
    if (!among[i] || !usable_[i]) continue;
    const uint64_t room = Room(i);
    if (room < size) continue;
    const xclbin::Bank& bank = banks()[i];
    const bool whole = IsUsedAsAWhole(i);
    // The members of a group count as equally empty, so their address decides.
    const bool member = outermost_[i] != i;
    const std::tuple merit(
        bank.kind != xclbin::Bank::Kind::kPlram, bank.members.empty() || whole,
        arguments_reaching_[i], whole, member ? Room(outermost_[i]) : room,
        UINT64_MAX - (member ? bank.address : 0));
    if (!chosen || merit > best) {
      chosen = i;
      best = merit;
    }
  }
  return chosen;
}

absl::Status BankLedger::ExplainNoRoom(uint64_t size,
                                       const BankSet& among) const {
  uint64_t room = 0;
  for (uint32_t i = 0; i < banks().size(); ++i) {
    if (among[i]) room = std::max(room, Room(i));
  }
  return Exhausted("bank ", NameBanks(xclbin_->metadata, among), " has ", room,
                   " bytes free",
                   room >= size ? ", but the driver gave no such range" : "");
}

void BankLedger::Add(uint32_t bank, uint64_t size, TenantId tenant) {
  for (uint32_t i = 0; i < banks().size(); ++i) {
    if (Spans(i, bank)) used_[i] += size;
  }
  total_ += size;
  uint64_t& of_tenant = used_by_tenant_[{tenant, bank}];
  of_tenant += size;
  if (of_tenant == 0) used_by_tenant_.erase({tenant, bank});
}

}  // namespace polaris::server
