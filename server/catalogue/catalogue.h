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
  // One kernel of an xclbin.
  struct KernelRef {
    const xclbin::Kernel& kernel() const {
      return xclbin->metadata().kernels[index];
    }
    const std::optional<SizeRule>& rule() const { return xclbin->rules[index]; }
    const Signature& signature() const { return xclbin->signatures[index]; }

    std::shared_ptr<const ApprovedXclbin> xclbin;
    // In the xclbin's list of kernels.
    size_t index = 0;
  };

  struct Query {
    absl::string_view kernel;
    // Empty for any.
    absl::string_view xclbin;
    absl::FunctionRef<bool(const std::string&)> may_use;
    // Whether the caller has used this xclbin before. If several hold the
    // kernel, the query fails unless exactly one of them has been used.
    absl::FunctionRef<bool(const std::string&)> has_used;
  };

  Catalogue() = default;
  // Keeps the xclbins that the device accepts.
  Catalogue(const ApprovedXclbins& all,
            absl::FunctionRef<absl::Status(const xclbin::Metadata&)> accepts);

  const ApprovedXclbins& xclbins() const { return xclbins_; }
  // The device's reason for refusing each of the other xclbins, by name.
  const std::map<std::string, absl::Status>& refused() const {
    return refused_;
  }
  // Returns the accepted xclbin with this image, or null.
  std::shared_ptr<const ApprovedXclbin> Find(const xclbin::Image* image) const;
  // Returns the xclbin with this hash, even if it was refused, or null.
  std::shared_ptr<const ApprovedXclbin> FindContent(const Digest& sha256) const;

  // An error's message is worded to follow the device's name.
  absl::StatusOr<KernelRef> Resolve(const Query& query) const;

 private:
  absl::Status CheckXclbin(const Query& query) const;

  ApprovedXclbins all_;
  ApprovedXclbins xclbins_;
  std::map<std::string, absl::Status> refused_;
  absl::flat_hash_map<absl::string_view, std::vector<KernelRef>> by_kernel_;
};

}  // namespace polaris::server

#endif  // SERVER_CATALOGUE_CATALOGUE_H_
