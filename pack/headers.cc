#include "pack/headers.h"

#include <glob.h>

#include <cstdlib>
#include <vector>

#include "absl/strings/match.h"
#include "base/status.h"
#include "base/text.h"
#include "base/user_folders.h"
#include "subprocess/private_daemon.h"

namespace polaris::pack {
namespace {

namespace fs = std::filesystem;

// In SettingsFolder(), a link to the saved folder.
constexpr char kSavedHeaders[] = "hls-headers";

// Vitis 2024.2 moved the headers, and 2025.1 the version in the path.
constexpr const char* kVitisFolders[] = {
    "/{tools,opt}/[Xx]ilinx/20*/Vitis",
    "/{tools,opt}/[Xx]ilinx/{Vitis,Vitis_HLS,Vivado}/20*",
};

// The folder with ap_int.h that `root` stands for, or an empty path.
fs::path HeadersUnder(const fs::path& root) {
  for (const char* below : {".", "include", "simulation_headers/include"}) {
    std::error_code missing;
    // The stand-in for a Vitis install has a link to the true folder.
    const fs::path folder = fs::canonical(root / below, missing);
    if (missing || fs::exists(folder / "polaris_hls", missing)) continue;
    if (fs::exists(folder / "ap_int.h", missing)) return folder;
  }
  return {};
}

absl::Status LacksHeaders(absl::string_view folder) {
  return Invalid(Quoted(folder), " does not have AMD's ap_int.h; ",
                 kHowToGetAmdHeaders);
}

}  // namespace

absl::StatusOr<fs::path> OwnHeaders() {
  const fs::path installed =
      ProgramFolder().parent_path() / "share/polaris/hls";
  std::error_code missing;
  // The second is where Bazel leaves them.
  for (const fs::path& folder : {installed, ProgramFolder() / "hls"}) {
    if (fs::exists(folder / "hls_stream.h", missing)) return folder;
  }
  return absl::NotFoundError(absl::StrCat(
      installed.string(), " is missing; install the whole package"));
}

absl::StatusOr<fs::path> FindAmdHeaders() {
  const char* const named = std::getenv(kAmdHeadersVariable);
  if (named != nullptr && *named != '\0') {
    if (fs::path folder = HeadersUnder(named); !folder.empty()) return folder;
    return Prefixed(LacksHeaders(named), kAmdHeadersVariable, ": ");
  }
  std::vector<fs::path> roots;
  if (!SettingsFolder().empty())
    roots.push_back(SettingsFolder() / kSavedHeaders);
  for (const char* variable : {"XILINX_HLS", "XILINX_VITIS", "XILINX_VIVADO"}) {
    const char* const root = std::getenv(variable);
    if (root != nullptr && *root != '\0') roots.emplace_back(root);
  }
  for (const char* pattern : kVitisFolders) {
    glob_t found{};
    glob(pattern, GLOB_BRACE, nullptr, &found);
    // The newest comes last.
    for (size_t i = found.gl_pathc; i-- > 0;)
      roots.emplace_back(found.gl_pathv[i]);
    globfree(&found);
  }
  for (const fs::path& root : roots) {
    if (fs::path folder = HeadersUnder(root); !folder.empty()) return folder;
  }
  return fs::path();
}

absl::StatusOr<fs::path> SaveAmdHeaders(const std::string& folder) {
  fs::path headers = HeadersUnder(folder);
  if (headers.empty()) return LacksHeaders(folder);
  if (SettingsFolder().empty()) {
    return Invalid("HOME is not set; name the folder in ", kAmdHeadersVariable);
  }
  const fs::path link = SettingsFolder() / kSavedHeaders;
  fs::create_directories(SettingsFolder());
  fs::remove(link);
  fs::create_directory_symlink(headers, link);
  return headers;
}

std::string AdviseOnHeader(absl::string_view header, bool has_amd_headers) {
  const bool is_amds =
      (absl::StartsWith(header, "ap_") || absl::StartsWith(header, "hls_")) &&
      absl::EndsWith(header, ".h");
  if (!is_amds) return "";
  if (absl::StartsWith(header, "hls_video") || header == "hls_opencv.h") {
    return absl::StrCat(header,
                        " is of Vivado HLS's video library, which Vitis "
                        "replaced by its Vision library; name the include "
                        "folder of Vivado 2019.2 or older with -I");
  }
  if (has_amd_headers) {
    return absl::StrCat(header,
                        " is not among the AMD headers that were found; if a "
                        "version of Vitis has it, name its folder with -I");
  }
  return absl::StrCat(header,
                      " is one of AMD's HLS headers: ", kHowToGetAmdHeaders);
}

}  // namespace polaris::pack
