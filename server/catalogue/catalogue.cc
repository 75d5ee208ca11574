#include "server/catalogue/catalogue.h"

#include <utility>

#include "absl/algorithm/container.h"
#include "absl/container/inlined_vector.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"

namespace polaris::server {

Catalogue::Catalogue(
    const ApprovedXclbins& all,
    absl::FunctionRef<absl::Status(const xclbin::Metadata&)> accepts)
    : all_(all) {
  for (const std::shared_ptr<const ApprovedXclbin>& each : all) {
    if (absl::Status status = accepts(each->metadata()); !status.ok()) {
      refused_.emplace(each->name, std::move(status));
      continue;
    }
    xclbins_.push_back(each);
    const std::vector<xclbin::Kernel>& kernels = each->metadata().kernels;
    for (size_t i = 0; i < kernels.size(); ++i) {
      by_kernel_[kernels[i].name].push_back({each, i});
    }
  }
}

std::shared_ptr<const ApprovedXclbin> Catalogue::Find(
    const xclbin::Image* image) const {
  const auto found = absl::c_find_if(
      xclbins_, [&](const auto& each) { return each->image.get() == image; });
  return found == xclbins_.end() ? nullptr : *found;
}

std::shared_ptr<const ApprovedXclbin> Catalogue::FindContent(
    const Digest& sha256) const {
  const auto found = absl::c_find_if(
      all_, [&](const auto& each) { return each->sha256 == sha256; });
  return found == all_.end() ? nullptr : *found;
}

absl::StatusOr<Catalogue::KernelRef> Catalogue::Resolve(
    const Query& query) const {
  absl::InlinedVector<const KernelRef*, 4> matches;
  if (const auto all = by_kernel_.find(query.kernel); all != by_kernel_.end()) {
    for (const KernelRef& entry : all->second) {
      const std::string& name = entry.xclbin->name;
      if ((query.xclbin.empty() || query.xclbin == name) &&
          query.may_use(name)) {
        matches.push_back(&entry);
      }
    }
  }
  if (matches.size() == 1) return *matches[0];
  if (matches.empty()) {
    RETURN_IF_ERROR(CheckXclbin(query));
    return absl::UnimplementedError(absl::StrCat(
        "has no kernel ", Quoted(query.kernel),
        query.xclbin.empty() ? "" : " in xclbin " + Quoted(query.xclbin),
        "; `polarisctl devices` lists its kernels"));
  }
  const auto is_used = [&](const KernelRef* entry) {
    return query.has_used(entry->xclbin->name);
  };
  if (absl::c_count_if(matches, is_used) == 1) {
    return **absl::c_find_if(matches, is_used);
  }
  return Invalid("has kernel ", Quoted(query.kernel), " in several xclbins: ",
                 absl::StrJoin(matches, ", ",
                               [](std::string* out, const KernelRef* entry) {
                                 out->append(entry->xclbin->name);
                               }),
                 "; name one in the launch, or in POLARIS_XCLBIN");
}

absl::Status Catalogue::CheckXclbin(const Query& query) const {
  if (query.xclbin.empty()) return absl::OkStatus();
  const std::string name(query.xclbin);
  if (!query.may_use(name)) {
    return absl::PermissionDeniedError(absl::StrCat(
        "does not serve xclbin ", Quoted(name), " to this tenant"));
  }
  if (absl::c_any_of(xclbins_,
                     [&](const auto& each) { return each->name == name; })) {
    return absl::OkStatus();
  }
  const auto refusal = refused_.find(name);
  return absl::UnimplementedError(
      refusal == refused_.end()
          ? absl::StrCat("has no xclbin ", Quoted(name),
                         "; `polarisctl devices` lists them by name, without "
                         "folder or extension")
          : absl::StrCat("cannot load xclbin ", Quoted(name), ": ",
                         refusal->second.message()));
}

}  // namespace polaris::server
