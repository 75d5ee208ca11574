// Where the HLS headers are: ours, and AMD's for ap_int and the rest.
#ifndef PACK_HEADERS_H_
#define PACK_HEADERS_H_

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace polaris::pack {

// Names a folder of AMD's headers, in place of the saved one.
inline constexpr char kAmdHeadersVariable[] = "POLARIS_HLS_INCLUDE";

// The folder of our hls_stream.h and its kin.
absl::StatusOr<std::filesystem::path> OwnHeaders();

// The folder that has AMD's ap_int.h: the one that the variable names, the one
// that was saved, or that of an installed Vitis. Empty if there is none. Fails
// if the variable names another folder.
absl::StatusOr<std::filesystem::path> FindAmdHeaders();

// Saves the folder for later runs, and returns it. It may also be a clone of
// AMD's repository, or a Vitis install.
absl::StatusOr<std::filesystem::path> SaveAmdHeaders(const std::string& folder);

// How to get AMD's headers, as the end of a sentence.
inline constexpr char kHowToGetAmdHeaders[] =
    "they come with Vitis, or else run `git clone "
    "https://github.com/Xilinx/hls-utilities` and then, once, `polarisctl "
    "hls-headers hls-utilities`";

// What to tell a user whose source includes a header that is not found. Empty
// unless it is named as AMD's are.
std::string AdviseOnHeader(absl::string_view header, bool has_amd_headers);

}  // namespace polaris::pack

#endif  // PACK_HEADERS_H_
