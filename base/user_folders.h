// The folders in the user's home that this product keeps files in.
#ifndef BASE_USER_FOLDERS_H_
#define BASE_USER_FOLDERS_H_

#include <filesystem>
#include <optional>
#include <string>

namespace polaris {

// $XDG_CONFIG_HOME/polaris or ~/.config/polaris, which may not exist. Empty if
// the user has no home.
std::filesystem::path SettingsFolder();

// A folder under $XDG_CACHE_HOME/polaris or ~/.cache/polaris, whose files can
// all be made again. Many processes may use it at once.
class CacheFolder {
 public:
  // Makes the folder. Returns nothing if the user has none that can be written.
  static std::optional<CacheFolder> Open(const std::string& name);

  const std::filesystem::path& path() const { return path_; }

  std::optional<std::string> Read(const std::string& file) const;
  // Returns whether the file is now there, whole. Removes the files that were
  // used longest ago, if the folder has more than 1 GiB.
  bool Write(const std::string& file, const std::string& bytes) const;

 private:
  explicit CacheFolder(std::filesystem::path path) : path_(std::move(path)) {}

  std::filesystem::path path_;
};

}  // namespace polaris

#endif  // BASE_USER_FOLDERS_H_
