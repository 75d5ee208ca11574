#include "server/device/xrt/shell.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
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

// The driver keeps each name in 64 bytes. XRT refuses a longer one, with only
// EINVAL, and cuts the last byte off one that fills them. That is harmless for
// an argument, but the driver finds a kernel by its name.
constexpr size_t kLongestArgumentName = 64;
constexpr size_t kLongestKernelName = 63;

absl::Status CheckNameLengths(const xclbin::Kernel& kernel) {
  absl::Status status;
  const auto check = [&](absl::string_view what, const std::string& name,
                         size_t limit) {
    if (name.size() <= limit) return;
    status.Update(absl::FailedPreconditionError(absl::StrCat(
        "the name of ", what, " ", Quoted(name), " has ", name.size(),
        " bytes, but the card's driver takes at most ", limit,
        "; shorten it and build the xclbin again")));
  };
  check("kernel", kernel.name, kLongestKernelName);
  const std::string argument = absl::StrCat(kernel.name, "'s argument");
  const auto check_arguments = [&](const auto& arguments) {
    for (const auto& each : arguments) {
      check(argument, each.name, kLongestArgumentName);
    }
  };
  check_arguments(kernel.parameters);
  check_arguments(kernel.streams);
  check_arguments(kernel.hidden);
  return status;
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
  for (const xclbin::Kernel& kernel : xclbin.kernels) {
    RETURN_IF_ERROR(CheckNameLengths(kernel));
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
