#include "base/user_folders.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <map>
#include <utility>

#include "base/bytes.h"
#include "base/descriptors.h"
#include "base/files.h"

namespace polaris {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kLargestCache = kGiB;

fs::path FolderInHome(const char* variable, const char* usual) {
  const char* const chosen = std::getenv(variable);
  if (chosen != nullptr && *chosen == '/') return fs::path(chosen) / "polaris";
  const char* const home = std::getenv("HOME");
  if (home == nullptr || *home != '/') return {};
  return fs::path(home) / usual / "polaris";
}

void RemoveOldFiles(const fs::path& folder) {
  std::error_code ignored;
  std::multimap<fs::file_time_type, fs::path, std::greater<>> newest_first;
  for (const auto& entry : fs::directory_iterator(folder, ignored)) {
    newest_first.emplace(entry.last_write_time(ignored), entry.path());
  }
  uint64_t total = 0;
  for (const auto& [time, path] : newest_first) {
    std::error_code gone;
    const uint64_t size = fs::file_size(path, gone);
    if (gone) continue;
    total += size;
    if (total > kLargestCache) fs::remove(path, ignored);
  }
}

}  // namespace

fs::path SettingsFolder() { return FolderInHome("XDG_CONFIG_HOME", ".config"); }

std::optional<CacheFolder> CacheFolder::Open(const std::string& name) {
  const fs::path parent = FolderInHome("XDG_CACHE_HOME", ".cache");
  if (parent.empty()) return std::nullopt;
  const fs::path path = parent / name;
  std::error_code ignored;
  fs::create_directories(parent, ignored);
  mkdir(path.c_str(), 0700);
  // What is kept here is run, so it must be this user's own.
  struct stat facts {};
  if (stat(path.c_str(), &facts) != 0 || facts.st_uid != geteuid() ||
      access(path.c_str(), W_OK) != 0) {
    return std::nullopt;
  }
  return CacheFolder(path);
}

std::optional<std::string> CacheFolder::Read(const std::string& file) const {
  const fs::path path = path_ / file;
  absl::StatusOr<std::string> bytes = ReadWholeFile(path, kLargestCache);
  if (!bytes.ok()) return std::nullopt;
  utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
  return *std::move(bytes);
}

bool CacheFolder::Write(const std::string& file,
                        const std::string& bytes) const {
  RemoveOldFiles(path_);
  std::string draft = path_ / "draft-XXXXXX";
  const Descriptor out(mkostemp(draft.data(), O_CLOEXEC));
  if (!out) return false;
  if (write(out.get(), bytes.data(), bytes.size()) == std::ssize(bytes) &&
      rename(draft.c_str(), (path_ / file).c_str()) == 0) {
    return true;
  }
  unlink(draft.c_str());
  return false;
}

}  // namespace polaris
