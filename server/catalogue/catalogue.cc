#include "server/catalogue/catalogue.h"

#include <utility>

#include "base/status.h"

namespace polaris::server {

absl::StatusOr<Catalogue> Catalogue::Create(const xclbin::Metadata& xclbin,
                                            absl::string_view size_rules) {
  auto rules = SizeRule::ParseAll(size_rules, xclbin);
  if (!rules.ok()) return Prefixed(rules.status(), "bad size rules: ");
  Catalogue catalogue;
  for (const xclbin::Kernel& kernel : xclbin.kernels) {
    Entry entry{catalogue.entries_.size(), &kernel, std::nullopt};
    if (auto rule = rules->extract(kernel.name)) {
      entry.rule = std::move(rule.mapped());
    }
    catalogue.index_by_name_.emplace(kernel.name, entry.index);
    catalogue.entries_.push_back(std::move(entry));
  }
  return catalogue;
}

const Catalogue::Entry* Catalogue::Find(absl::string_view kernel) const {
  const auto found = index_by_name_.find(kernel);
  return found == index_by_name_.end() ? nullptr : &entries_[found->second];
}

}  // namespace polaris::server
