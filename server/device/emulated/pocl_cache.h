#ifndef SERVER_DEVICE_EMULATED_POCL_CACHE_H_
#define SERVER_DEVICE_EMULATED_POCL_CACHE_H_

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <list>
#include <string>
#include <system_error>

#include "absl/status/statusor.h"
#include "base/descriptors.h"

namespace polaris::server::emulated {

// Temporary folders where PoCL keeps what it has compiled, so that xclbins
// which take turns are not compiled at each turn. Not thread-safe.
class PoclCache {
 public:
  PoclCache() = default;
  PoclCache(const PoclCache&) = delete;
  ~PoclCache() {
    for (const CachedFolder& each : folders_) Remove(each);
  }

  // Returns the folder for all the sources of an xclbin. It lasts until several
  // other folders have been used. A kernel can write in it, so no other sources
  // share it.
  absl::StatusOr<std::string> FolderFor(const std::string& key) {
    const auto found = std::ranges::find(folders_, key, &CachedFolder::key);
    if (found != folders_.end()) {
      folders_.splice(folders_.end(), folders_, found);
      return found->folder;
    }
    std::error_code error;
    const auto parent = std::filesystem::temp_directory_path(error);
    std::string folder;
    if (!error)
      folder = std::filesystem::absolute(parent / "polaris-pocl-XXXXXX", error);
    if (error || mkdtemp(folder.data()) == nullptr) {
      return CouldNot("make a temporary folder for PoCL",
                      error ? error.value() : errno);
    }
    folders_.push_back({key, folder});
    if (folders_.size() > kKept) {
      Remove(folders_.front());
      folders_.pop_front();
    }
    return folder;
  }

 private:
  static constexpr size_t kKept = 8;

  struct CachedFolder {
    std::string key;
    std::string folder;
  };

  static void Remove(const CachedFolder& each) {
    std::error_code ignored;
    std::filesystem::remove_all(each.folder, ignored);
  }

  // The least recently used comes first.
  std::list<CachedFolder> folders_;
};

}  // namespace polaris::server::emulated

#endif  // SERVER_DEVICE_EMULATED_POCL_CACHE_H_
