#ifndef SERVER_CATALOGUE_CATALOGUE_H_
#define SERVER_CATALOGUE_CATALOGUE_H_

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/catalogue/approved_xclbin.h"

namespace polaris::server {

// The kernels that clients may run on one device. Immutable.
class Catalogue {
 public:
  struct Entry {
    const xclbin::Kernel& kernel() const {
      return xclbin->metadata().kernels[index];
    }
    const std::optional<SizeRule>& rule() const { return xclbin->rules[index]; }

    std::shared_ptr<const ApprovedXclbin> xclbin;
    // In the xclbin's list of kernels.
    size_t index = 0;
  };

  struct Query {
    absl::string_view kernel;
    // Empty for any.
    absl::string_view xclbin;
    absl::FunctionRef<bool(const std::string&)> may_use;
    // Whether the caller has used this xclbin before. Of several that hold the
    // kernel, one is taken only if it is the only such one.
    absl::FunctionRef<bool(const std::string&)> has_used;
  };

  Catalogue() = default;
  // It keeps those that the device accepts.
  Catalogue(const ApprovedXclbins& all,
            absl::FunctionRef<absl::Status(const xclbin::Metadata&)> accepts);

  const ApprovedXclbins& xclbins() const { return xclbins_; }
  // Why each of the others is left out, by name.
  const std::map<std::string, absl::Status>& refused() const {
    return refused_;
  }
  // Null if there is none with this content.
  std::shared_ptr<const ApprovedXclbin> Find(const xclbin::Image* image) const;
  // The same, by its hash, and also among those that are left out.
  std::shared_ptr<const ApprovedXclbin> FindContent(const Digest& sha256) const;

  // A message reads on from the device's name.
  absl::StatusOr<Entry> Resolve(const Query& query) const;

 private:
  absl::Status CheckXclbin(const Query& query) const;

  ApprovedXclbins all_;
  ApprovedXclbins xclbins_;
  std::map<std::string, absl::Status> refused_;
  absl::flat_hash_map<absl::string_view, std::vector<Entry>> by_kernel_;
};

}  // namespace polaris::server

#endif  // SERVER_CATALOGUE_CATALOGUE_H_
