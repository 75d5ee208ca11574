#include "server/catalogue/folder.h"

#include <openssl/sha.h>

#include <set>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/files.h"
#include "base/status.h"
#include "base/text.h"
#include "xclbin/reader.h"

namespace polaris::server {
namespace {

namespace fs = std::filesystem;

constexpr absl::string_view kRuleExtensions[] = {".txtpb", ".textproto",
                                                 ".pbtxt"};

struct Listing {
  std::set<fs::path> xclbins;
  // By the lower-case name of their xclbin.
  std::map<std::string, std::set<fs::path>> rules;
  std::set<fs::path> other_files;
};

// A hidden file may be a copy in progress.
bool IsHidden(const fs::path& file) {
  return file.filename().string().starts_with('.');
}

bool IsXclbin(const fs::path& file) {
  const std::string extension = Normalized(file.extension().string());
  return extension == ".xclbin" || extension == ".awsxclbin";
}

std::string KeyOf(const fs::path& xclbin) {
  return Normalized(xclbin.stem().string());
}

absl::StatusOr<Listing> List(const fs::path& folder) {
  Listing listing;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error);
       !error && entry != fs::directory_iterator(); entry.increment(error)) {
    const fs::path& file = entry->path();
    if (IsHidden(file)) continue;
    if (IsXclbin(file)) {
      listing.xclbins.insert(file);
    } else if (absl::c_linear_search(kRuleExtensions,
                                     Normalized(file.extension().string()))) {
      listing.rules[KeyOf(IsXclbin(file.stem()) ? file.stem() : file)].insert(
          file);
    } else {
      listing.other_files.insert(file);
    }
  }
  if (!error) return listing;
  return Invalid("cannot list ", Quoted(folder.string()), ": ",
                 error.message());
}

// Such as vadd.txtpb.txt or vadd.textpb. Vitis's own vadd.xclbin.info is not.
bool LooksLikeRules(const fs::path& file) {
  const std::string name = Normalized(file.filename().string());
  constexpr absl::string_view kHints[] = {".txtpb",  ".textpb", ".pbtxt",
                                          ".pbtext", ".txt.pb", ".pb.txt",
                                          "proto",   "rules"};
  return absl::c_any_of(kHints, [&](absl::string_view hint) {
    return absl::StrContains(name, hint);
  });
}

std::string NotUsedAsRules(const fs::path& file) {
  return absl::StrCat(file.filename().string(),
                      " is not used: the size rules of NAME.xclbin go in "
                      "NAME.txtpb, NAME.textproto or NAME.pbtxt");
}

// Free-running kernels are left out, since they cannot be launched.
std::vector<std::string> KernelsWithoutRule(const ApprovedXclbin& xclbin) {
  std::vector<std::string> names;
  const std::vector<xclbin::Kernel>& kernels = xclbin.metadata().kernels;
  for (size_t i = 0; i < kernels.size(); ++i) {
    if (!xclbin.rules[i] && !kernels[i].free_running) {
      names.push_back(kernels[i].name);
    }
  }
  return names;
}

// Such as "vadd's size", for the kernels that have a rule.
std::vector<std::string> AmbiguousArguments(const ApprovedXclbin& xclbin) {
  std::vector<std::string> names;
  const std::vector<xclbin::Kernel>& kernels = xclbin.metadata().kernels;
  for (size_t i = 0; i < kernels.size(); ++i) {
    if (!xclbin.rules[i]) continue;
    for (size_t j = 0; j < kernels[i].parameters.size(); ++j) {
      if (!xclbin.signatures[i][j].is_ambiguous()) continue;
      names.push_back(
          absl::StrCat(kernels[i].name, "'s ", kernels[i].parameters[j].name));
    }
  }
  return names;
}

absl::StatusOr<std::shared_ptr<const ApprovedXclbin>> Approve(
    const std::string& name, std::shared_ptr<const xclbin::Image> image,
    const std::set<fs::path>& rules, std::optional<Digest> sha256) {
  if (rules.empty()) {
    return ApprovedXclbin::Create(name, std::move(image), {}, sha256);
  }
  const std::string file = rules.begin()->filename().string();
  if (rules.size() > 1) {
    return Invalid("it has size rules in both ", file, " and ",
                   rules.rbegin()->filename().string(), "; keep one");
  }
  const absl::StatusOr<std::string> text =
      ReadWholeFile(*rules.begin(), XclbinFolder::kMostRuleBytes);
  if (!text.ok()) return Prefixed(text.status(), file, ": ");
  auto approved = ApprovedXclbin::Create(name, std::move(image), *text, sha256);
  if (!approved.ok()) return Prefixed(approved.status(), file, ": ");
  return approved;
}

}  // namespace

XclbinFolder::XclbinFolder(std::filesystem::path path, ApprovedXclbins built_in)
    : path_(std::move(path)), built_in_(std::move(built_in)) {}

bool XclbinFolder::Concerns(const std::filesystem::path& file) {
  return !IsHidden(file) && (IsXclbin(file) || LooksLikeRules(file));
}

absl::StatusOr<std::shared_ptr<const ApprovedXclbin>>
XclbinFolder::WithRulesBeside(const std::filesystem::path& file,
                              std::shared_ptr<const xclbin::Image> image) {
  ASSIGN_OR_RETURN(Listing listing,
                   List(file.has_parent_path() ? file.parent_path() : "."));
  return Approve(file.stem().string(), std::move(image),
                 listing.rules[KeyOf(file)], std::nullopt);
}

absl::StatusOr<XclbinFolder::Contents> XclbinFolder::Read() {
  ASSIGN_OR_RETURN(Listing listing, List(path_));
  Contents contents{built_in_, {}};
  std::map<std::string, std::set<Path>> orphans = listing.rules;
  for (const Path& file : listing.xclbins) {
    orphans.erase(KeyOf(file));
    const std::string name = file.filename().string();
    const absl::Status status =
        Add(file, listing.rules[KeyOf(file)], contents.xclbins);
    if (!status.ok()) {
      contents.complaints.push_back(
          absl::StrCat(name, " is not served: ", status.message()));
      continue;
    }
    const ApprovedXclbin& served = *contents.xclbins.back();
    if (const auto unchecked = KernelsWithoutRule(served); !unchecked.empty()) {
      contents.complaints.push_back(absl::StrCat(
          name, " has no size rule for ", absl::StrJoin(unchecked, ", "),
          ", so launches are not checked against their buffers"));
    }
    if (const auto untyped = AmbiguousArguments(served); !untyped.empty()) {
      contents.complaints.push_back(absl::StrCat(
          name, " has size rules that do not state the type of ",
          absl::StrJoin(untyped, ", "),
          "; add `scalar` entries, since Vitis does not keep types"));
    }
  }
  for (const auto& [key, files] : orphans) {
    for (const Path& file : files) {
      contents.complaints.push_back(NotUsedAsRules(file));
    }
  }
  for (const Path& file : listing.other_files) {
    if (LooksLikeRules(file))
      contents.complaints.push_back(NotUsedAsRules(file));
  }
  return contents;
}

absl::Status XclbinFolder::Add(const Path& file, const std::set<Path>& rules,
                               ApprovedXclbins& to) {
  const std::string name = file.stem().string();
  if (!absl::c_all_of(name, absl::ascii_isprint)) {
    return Invalid("its name must be printable ASCII");
  }
  if (to.size() == built_in_.size() + kMostXclbins) {
    return Exhausted("past the limit of ", kMostXclbins, " xclbins");
  }
  ASSIGN_OR_RETURN(auto image, ReadImage(file));
  uint64_t bytes = image->bytes.size();
  for (const auto& other : to) {
    if (other->name == name) return Invalid("another xclbin has its name");
    if (other->image == image) {
      return Invalid("it is the same as xclbin ", other->name);
    }
    bytes += other->image->bytes.size();
  }
  if (bytes > kMostBytes) {
    return Exhausted("past the limit of ", FormatByteSize(kMostBytes),
                     " for all xclbins together");
  }
  const Digest& sha256 = by_uuid_.at(image->metadata.uuid).sha256;
  // With bad rules the xclbin is not served at all, or it would run unchecked.
  ASSIGN_OR_RETURN(auto approved, Approve(name, image, rules, sha256));
  to.push_back(std::move(approved));
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const xclbin::Image>> XclbinFolder::ReadImage(
    const Path& file) {
  ASSIGN_OR_RETURN(xclbin::Image read, xclbin::ReadFile(file));
  Digest sha256;
  SHA256(reinterpret_cast<const uint8_t*>(read.bytes.data()), read.bytes.size(),
         sha256.data());
  KnownImage& known =
      by_uuid_.try_emplace(read.metadata.uuid, KnownImage{sha256, {}})
          .first->second;
  if (known.sha256 != sha256) {
    return Invalid(
        "an xclbin with other content has had its UUID since the daemon "
        "started, and XRT tells xclbins apart by that alone; link it again");
  }
  std::shared_ptr<const xclbin::Image> image = known.image.lock();
  if (!image) image = std::make_shared<const xclbin::Image>(std::move(read));
  known.image = image;
  return image;
}

}  // namespace polaris::server
