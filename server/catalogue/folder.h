#ifndef SERVER_CATALOGUE_FOLDER_H_
#define SERVER_CATALOGUE_FOLDER_H_

#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "server/catalogue/approved_xclbin.h"

namespace polaris::server {

// The operator's folder of xclbins. Each NAME.xclbin or NAME.awsxclbin may have
// size rules in NAME.txtpb, NAME.textproto or NAME.pbtxt. Their bytes are kept
// in memory, so that what is loaded is what was approved. Not thread-safe.
class XclbinFolder {
 public:
  static constexpr size_t kMostXclbins = 256;
  static constexpr uint64_t kMostBytes = 16 * kGiB;
  static constexpr uint64_t kMostRuleBytes = kMiB;

  struct Contents {
    ApprovedXclbins xclbins;
    // For the log: each file that is left out or looks like misnamed rules, and
    // the kernels that have no rule.
    std::vector<std::string> complaints;
  };

  // No file may have the name of one of `built_in`, which every Read() returns
  // first.
  XclbinFolder(std::filesystem::path path, ApprovedXclbins built_in);

  // Whether Read() would serve a file of this name, or complain of it.
  static bool Concerns(const std::filesystem::path& file);

  // The xclbin with the size rules that lie beside its file, if any, as Read()
  // would serve it.
  static absl::StatusOr<std::shared_ptr<const ApprovedXclbin>> WithRulesBeside(
      const std::filesystem::path& file,
      std::shared_ptr<const xclbin::Image> image);

  // Fails only if the folder itself cannot be listed.
  absl::StatusOr<Contents> Read();

 private:
  using Path = std::filesystem::path;
  struct KnownImage {
    Digest sha256;
    std::weak_ptr<const xclbin::Image> image;
  };

  absl::Status Add(const Path& file, const std::set<Path>& rules,
                   ApprovedXclbins& to);
  absl::StatusOr<std::shared_ptr<const xclbin::Image>> ReadImage(
      const Path& file);

  const Path path_;
  const ApprovedXclbins built_in_;
  // Every xclbin that was ever read, so that no UUID gets other content.
  std::map<std::array<uint8_t, 16>, KnownImage> by_uuid_;
};

}  // namespace polaris::server

#endif  // SERVER_CATALOGUE_FOLDER_H_
