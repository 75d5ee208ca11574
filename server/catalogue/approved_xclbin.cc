#include "server/catalogue/approved_xclbin.h"

#include <map>
#include <utility>

#include "base/status.h"
#include "xclbin/reader.h"

namespace polaris::server {

absl::StatusOr<std::shared_ptr<const ApprovedXclbin>> ApprovedXclbin::Create(
    std::string name, std::shared_ptr<const xclbin::Image> image,
    std::optional<absl::string_view> size_rules, std::optional<Digest> sha256) {
  auto approved = std::make_shared<ApprovedXclbin>();
  approved->name = std::move(name);
  approved->image = std::move(image);
  approved->sha256 = sha256;
  const xclbin::Metadata& metadata = approved->metadata();
  std::map<std::string, SizeRule> rules;
  if (size_rules) {
    ASSIGN_OR_RETURN(
        rules, SizeRule::ParseAll(*size_rules, metadata, &approved->stateful));
  }
  approved->stateful |= xclbin::HasStreams(metadata);
  for (const xclbin::Kernel& kernel : metadata.kernels) {
    std::optional<SizeRule>& rule = approved->rules.emplace_back();
    if (auto found = rules.extract(kernel.name))
      rule = std::move(found.mapped());
    approved->signatures.push_back(rule ? rule->signature()
                                        : SignatureInXclbin(metadata, kernel));
    if (rule && rule->only_states_types()) rule.reset();
  }
  return approved;
}

}  // namespace polaris::server
