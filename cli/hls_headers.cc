// polarisctl hls-headers
#include <filesystem>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "base/text.h"
#include "cli/commands.h"
#include "pack/headers.h"

namespace polaris::cli {
namespace {

absl::StatusOr<int> RunHlsHeaders(const CommandLine& line) {
  if (line.operands.size() > 1) return Invalid("name one folder");
  ASSIGN_OR_RETURN(const std::filesystem::path folder,
                   line.operands.empty()
                       ? pack::FindAmdHeaders()
                       : pack::SaveAmdHeaders(line.operands[0]));
  if (folder.empty()) {
    return Invalid("AMD's HLS headers were not found: ",
                   pack::kHowToGetAmdHeaders);
  }
  absl::PrintF("%s\n", Printable(folder.string()));
  return 0;
}

}  // namespace

const Command kHlsHeaders = {
    "hls-headers",   "Say where AMD's ap_int.h and ap_fixed.h are, once.",
    R"([FOLDER]

Remembers FOLDER for `pack` and `run --xrt`. It is a clone of
https://github.com/Xilinx/hls-utilities, an install of Vitis, or the folder of
either that has ap_int.h. With no FOLDER, prints the one in use.
)",     {},
    Operands::kSome, RunHlsHeaders};

}  // namespace polaris::cli
