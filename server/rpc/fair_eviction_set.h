#ifndef SERVER_RPC_FAIR_EVICTION_SET_H_
#define SERVER_RPC_FAIR_EVICTION_SET_H_

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>

namespace polaris::server {

// A set of limited size, for what is held for unauthenticated callers. If it
// refused newcomers when full, anyone could lock others out by filling it.
// Instead it evicts the oldest member of the host that has the most.
template <typename Member>
class FairEvictionSet {
 public:
  explicit FairEvictionSet(size_t limit) : limit_(limit) {}

  // `id` is not in use for the host. Returns the member that must make room.
  std::optional<Member> Add(const std::string& host, uint64_t id,
                            Member member) {
    hosts_[host].emplace(id, std::pair(++arrivals_, std::move(member)));
    if (++size_ <= limit_) return std::nullopt;
    // Among equals, a newcomer must not be the one to go.
    auto worst = hosts_.end();
    std::pair<size_t, uint64_t> worst_rank;
    for (auto each = hosts_.begin(); each != hosts_.end(); ++each) {
      const std::pair rank(each->second.size(),
                           arrivals_ - Oldest(each->second)->second.first);
      if (rank > worst_rank) std::tie(worst, worst_rank) = std::tie(each, rank);
    }
    return Remove(worst->first, Oldest(worst->second)->first);
  }

  // Returns nothing if it is not here.
  std::optional<Member> Remove(const std::string& host, uint64_t id) {
    const auto members = hosts_.find(host);
    if (members == hosts_.end()) return std::nullopt;
    auto node = members->second.extract(id);
    if (!node) return std::nullopt;
    if (members->second.empty()) hosts_.erase(members);
    --size_;
    return std::move(node.mapped().second);
  }

 private:
  // By id, each with its number in the order of arrival.
  using Members = std::map<uint64_t, std::pair<uint64_t, Member>>;

  static auto Oldest(const Members& members) {
    return std::min_element(members.begin(), members.end(),
                            [](const auto& a, const auto& b) {
                              return a.second.first < b.second.first;
                            });
  }

  const size_t limit_;
  size_t size_ = 0;
  uint64_t arrivals_ = 0;
  std::map<std::string, Members> hosts_;
};

}  // namespace polaris::server

#endif  // SERVER_RPC_FAIR_EVICTION_SET_H_
