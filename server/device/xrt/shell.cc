#include "server/device/xrt/shell.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/text.h"

namespace polaris::server::xrt_backend {
namespace {

std::vector<std::string> Words(const std::string& name) {
  std::vector<std::string> words = absl::StrSplit(
      absl::AsciiStrToLower(name), absl::ByAnyChar("_:.-"), absl::SkipEmpty());
  std::erase(words, "base");
  std::erase(words, "shell");
  return words;
}

// The shell xilinx_u250_gen3x16_xdma_shell_4_1 runs what was built for the
// platform xilinx_u250_gen3x16_xdma_4_1_202210_1, whose last two numbers are a
// release of the tools. Old shells have the name of their platform.
bool NamesMatch(const std::string& shell, const std::string& platform) {
  constexpr size_t kReleaseDigits = 6;
  const std::vector<std::string> wanted = Words(shell);
  std::vector<std::string> words = Words(platform);
  if (words.size() == wanted.size() + 2 &&
      words[wanted.size()].size() == kReleaseDigits) {
    words.resize(wanted.size());
  }
  return !words.empty() && words == wanted;
}

}  // namespace

absl::Status Shell::Accepts(const xclbin::Metadata& xclbin) const {
  if (xclbin.target != xclbin::Target::kHardware) {
    return absl::FailedPreconditionError(
        "it was built for emulation, which a card cannot run; link it with "
        "`v++ --target hw`");
  }
  // The driver model can pose as a card of that platform.
  if (xclbin.packed_version > 0 && name != xclbin::kEmulatedPlatform) {
    return absl::FailedPreconditionError(
        "it was made by `polarisctl pack`, and holds code for a CPU and no "
        "bitstream, so only an emulated device runs it; build the kernel with "
        "Vitis for this card");
  }
  std::string interfaces;
  if (xclbin.interface_uuid.empty() || interface_uuids.empty()) {
    if (NamesMatch(name, xclbin.platform)) return absl::OkStatus();
  } else {
    for (const std::string& uuid : interface_uuids) {
      if (absl::EqualsIgnoreCase(uuid, xclbin.interface_uuid)) {
        return absl::OkStatus();
      }
    }
    interfaces = absl::StrCat(" (interface ", xclbin.interface_uuid, ", not ",
                              absl::StrJoin(interface_uuids, " or "), ")");
  }
  return absl::FailedPreconditionError(
      absl::StrCat("it was built for the platform ", Quoted(xclbin.platform),
                   ", but the card has the shell ", Quoted(name), interfaces,
                   "; link it for the card's platform"));
}

}  // namespace polaris::server::xrt_backend
