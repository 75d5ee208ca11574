#ifndef SERVER_CATALOGUE_APPROVED_XCLBIN_H_
#define SERVER_CATALOGUE_APPROVED_XCLBIN_H_

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/catalogue/size_rule.h"
#include "xclbin/metadata.h"

namespace polaris::server {

// The SHA-256 of a file.
using Digest = std::array<uint8_t, 32>;

// An xclbin that the operator serves, with its size rules, or one that a tenant
// was allowed to upload.
struct ApprovedXclbin {
  // `size_rules` is a SizeRules message in text format, if there is one.
  static absl::StatusOr<std::shared_ptr<const ApprovedXclbin>> Create(
      std::string name, std::shared_ptr<const xclbin::Image> image,
      std::optional<absl::string_view> size_rules,
      std::optional<Digest> sha256 = std::nullopt);

  const xclbin::Metadata& metadata() const { return image->metadata; }

  std::string name;
  // The same object for as long as the content is the same.
  std::shared_ptr<const xclbin::Image> image;
  // By kernel index. None for a kernel that has no rule.
  std::vector<std::optional<SizeRule>> rules;
  // By kernel index. Launches go by these, not by the types in the metadata.
  std::vector<Signature> signatures;
  // Whether its kernels keep state, so that sessions cannot share it.
  bool stateful = false;
  // Of the file as it arrived. None if the xclbin is built in.
  std::optional<Digest> sha256;
  // Whether a tenant uploaded it. If so, no other tenant may learn of it.
  bool uploaded = false;
};

using ApprovedXclbins = std::vector<std::shared_ptr<const ApprovedXclbin>>;

}  // namespace polaris::server

#endif  // SERVER_CATALOGUE_APPROVED_XCLBIN_H_
