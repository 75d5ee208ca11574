#ifndef SERVER_CATALOGUE_CATALOGUE_H_
#define SERVER_CATALOGUE_CATALOGUE_H_

#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "server/catalogue/size_rule.h"
#include "xclbin/metadata.h"

namespace polaris::server {

// The kernels that clients may run on a device, with their size rules.
// Immutable.
class Catalogue {
 public:
  struct Entry {
    // In the xclbin's list of kernels.
    size_t index;
    const xclbin::Kernel* kernel;
    std::optional<SizeRule> rule;
  };

  // `xclbin` must outlive the catalogue.
  static absl::StatusOr<Catalogue> Create(const xclbin::Metadata& xclbin,
                                          absl::string_view size_rules);

  // Null if there is no such kernel.
  const Entry* Find(absl::string_view kernel) const;

  const std::vector<Entry>& entries() const { return entries_; }

 private:
  std::vector<Entry> entries_;
  absl::flat_hash_map<absl::string_view, size_t> index_by_name_;
};

}  // namespace polaris::server

#endif  // SERVER_CATALOGUE_CATALOGUE_H_
