#ifndef SERVER_MEMORY_BANKS_H_
#define SERVER_MEMORY_BANKS_H_

#include <bitset>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "server/memory/tenant_id.h"
#include "xclbin/metadata.h"

namespace polaris::server {

inline constexpr size_t kMostBanks = 256;
// Indices into an xclbin's banks. A group, such as HBM[0:3], is a bank whose
// memory is that of several others, its members.
using BankSet = std::bitset<kMostBanks>;

// The banks of `wired` that can hold buffers.
BankSet UsableBanks(const xclbin::Metadata& xclbin,
                    const std::vector<uint32_t>& wired);

// The same memory, with each group replaced by its members. Two sets in this
// form have memory in common only if they have a bank in common.
BankSet WithoutGroups(const xclbin::Metadata& xclbin, const BankSet& banks);

// Such as "DDR[0] or DDR[1]".
std::string NameBanks(const xclbin::Metadata& xclbin, const BankSet& banks);

// What some banks hold: together, and in one buffer.
struct Capacity {
  uint64_t total = 0;
  uint64_t largest = 0;
};
Capacity CapacityOf(const xclbin::Metadata& xclbin, const BankSet& banks);

// Counts the use of one xclbin's banks, and chooses among them. Not
// thread-safe.
class BankLedger {
 public:
  explicit BankLedger(std::shared_ptr<const xclbin::Image> xclbin);

  const std::shared_ptr<const xclbin::Image>& xclbin() const { return xclbin_; }
  const BankSet& usable() const { return usable_; }
  const std::vector<uint64_t>& used() const { return used_; }
  uint64_t total() const { return total_; }

  // The free bytes, at most: the driver decides where in a group memory lies.
  uint64_t Room(uint32_t bank) const;

  // Picks a bank with room: the one that most arguments reach, and then the
  // emptiest. On-chip memory comes last.
  //
  // A buffer in a group needs one contiguous range, so buffers must not be
  // scattered over its members. If no argument is wired to only a part of the
  // group, the group itself is picked, and the driver packs it. Otherwise its
  // members are picked before it, and fill from the lowest address.
  std::optional<uint32_t> Choose(uint64_t size, const BankSet& among) const;
  absl::Status ExplainNoRoom(uint64_t size, const BankSet& among) const;

  // The banks that have memory in common with `banks`.
  BankSet Overlapping(const BankSet& banks) const;
  // Whether a tenant other than this one has memory that may lie in `banks`,
  // which holds no group.
  bool HasOthersIn(const BankSet& banks, TenantId tenant) const;

  void Add(uint32_t bank, uint64_t size, TenantId tenant);
  void Remove(uint32_t bank, uint64_t size, TenantId tenant) {
    Add(bank, -size, tenant);
  }

 private:
  const std::vector<xclbin::Bank>& banks() const {
    return xclbin_->metadata.banks;
  }
  bool Spans(uint32_t group, uint32_t bank) const;
  // Whether this is a group that as many arguments reach as any of its members.
  bool IsUsedAsAWhole(uint32_t bank) const;

  std::shared_ptr<const xclbin::Image> xclbin_;
  BankSet usable_;
  std::vector<size_t> arguments_reaching_;
  // For each bank: the largest usable group that it is a member of, or itself.
  std::vector<uint32_t> outermost_;
  // Bytes by bank. A group's count includes those of its members.
  std::vector<uint64_t> used_;
  // For each bank: its members if it is a group, and otherwise itself.
  std::vector<BankSet> extents_;
  // Bytes by tenant and bank. An entry is erased when it reaches zero.
  std::map<std::pair<TenantId, uint32_t>, uint64_t> used_by_tenant_;
  uint64_t total_ = 0;
};

}  // namespace polaris::server

#endif  // SERVER_MEMORY_BANKS_H_
