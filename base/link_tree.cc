#include "base/link_tree.h"

#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/user_folders.h"

namespace polaris {

void LinkTree::Link(const std::filesystem::path& path,
                    const std::filesystem::path& target) {
  Add(path, {true, std::filesystem::absolute(target)});
}

void LinkTree::LinkEntries(const std::filesystem::path& folder,
                           const std::filesystem::path& source) {
  std::error_code missing;
  for (const auto& entry :
       std::filesystem::directory_iterator(source, missing)) {
    Link(folder / entry.path().filename(), entry.path());
  }
}

void LinkTree::Write(const std::filesystem::path& path,
                     const std::string& text) {
  Add(path, {false, text});
}

void LinkTree::Add(const std::filesystem::path& path, Entry entry) {
  const std::string as_folder = path.string() + "/";
  const auto next = entries_.lower_bound(as_folder);
  if (next != entries_.end() && next->first.starts_with(as_folder)) return;
  for (auto above = path.parent_path(); !above.empty();
       above = above.parent_path()) {
    if (entries_.contains(above)) return;
  }
  entries_.emplace(path, std::move(entry));
}

std::filesystem::path LinkTree::Build(
    const std::string& name, const std::filesystem::path& temporary) const {
  std::string plan = name;
  for (const auto& [path, entry] : entries_) {
    absl::StrAppend(&plan, "\n", path, entry.is_link ? " -> " : ": ",
                    entry.content);
  }
  const std::optional<CacheFolder> cache = CacheFolder::Open("installs");
  // Neither PATH nor a Makefile can hold any other path.
  const bool usable = cache && cache->path().string().find_first_of(
                                   " :$#'\"") == std::string::npos;
  const std::filesystem::path folder =
      (usable ? cache->path() : temporary) /
      absl::StrCat(absl::Hex(std::hash<std::string>()(plan), absl::kZeroPad16));
  // Other runs may be making it too, and cleaners remove old files from caches.
  for (const auto& [path, entry] : entries_) {
    const std::filesystem::path place = folder / name / path;
    if (std::filesystem::exists(std::filesystem::symlink_status(place)))
      continue;
    std::filesystem::create_directories(place.parent_path());
    const std::filesystem::path draft =
        folder / absl::StrCat("draft-", getpid());
    std::filesystem::remove(draft);
    if (entry.is_link) {
      std::filesystem::create_symlink(entry.content, draft);
    } else if (!(std::ofstream(draft) << entry.content << std::flush)) {
      throw std::filesystem::filesystem_error(
          "cannot write", draft,
          std::error_code(errno, std::generic_category()));
    }
    std::filesystem::rename(draft, place);
  }
  return folder / name;
}

}  // namespace polaris
