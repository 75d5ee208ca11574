#include "server/device/xrt/sysfs.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <functional>
#include <iterator>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text.h"

namespace polaris::server::xrt_backend {
namespace {

constexpr char kDevices[] = "/sys/bus/pci/devices/";
constexpr char kDriver[] = "/sys/bus/pci/drivers/xocl/";
constexpr char kXilinx[] = "0x10ee";

template <typename... Parts>
absl::Status Unavailable(const Parts&... parts) {
  return absl::UnavailableError(absl::StrCat(parts...));
}

bool Exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

// Sorted; none if the folder cannot be read.
std::vector<std::string> List(const std::string& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end;
       entry != end; entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  std::ranges::sort(names);
  return names;
}

std::vector<std::string> ReadWords(const std::string& path) {
  std::ifstream file(path);
  return {std::istream_iterator<std::string>(file), {}};
}

bool AttributeIs(const std::string& bdf, const char* name, const char* word) {
  return ReadAttribute(bdf, name) == std::vector<std::string>{word};
}

bool IsXilinxDevice(const std::string& bdf) {
  return ReadWords(kDevices + bdf + "/vendor") ==
         std::vector<std::string>{kXilinx};
}

// Returns the name of the base, if that is all that the card holds of a shell
// with two stages. Such a card counts as ready, but has no DMA engine. The base
// of a shell with one stage has its engine in its name, as in "xdma_base_3".
std::optional<std::string> BaseWithoutShell(const std::string& bdf) {
  std::optional<std::string> base;
  for (const std::string& part : ListAttributes(bdf)) {
    if (absl::StartsWith(part, "dma.")) return std::nullopt;
    if (!absl::StartsWith(part, "rom.")) continue;
    for (const std::string& name : ReadAttribute(bdf, part + "/VBNV")) {
      if (absl::StrContains(name, "_base_") && !absl::StrContains(name, "dma"))
        base = name;
    }
  }
  return base;
}

// 2.15 put five calls in the middle of the driver's list.
std::optional<bool> IsSecondGeneration(absl::string_view version) {
  const std::vector<absl::string_view> parts = absl::StrSplit(version, '.');
  std::pair<int, int> numbers;
  if (parts.size() != 2 || !absl::SimpleAtoi(parts[0], &numbers.first) ||
      !absl::SimpleAtoi(parts[1], &numbers.second)) {
    return std::nullopt;
  }
  return numbers >= std::pair(2, 15);
}

std::vector<std::string> BoundCards() {
  std::vector<std::string> names = List(kDriver);
  std::erase_if(names, [](const std::string& name) {
    return !ParseBdf(name).ok() || !Exists(kDriver + name);
  });
  return names;
}

absl::Status NoDriver(const std::string& cards) {
  return Unavailable("the xocl driver does not hold the Xilinx device at ",
                     cards,
                     "; install XRT's kernel drivers and the card's platform "
                     "package, and run `modprobe xocl`");
}

bool ParseHex(absl::string_view text, uint32_t most, uint32_t& value) {
  return std::ranges::all_of(text, absl::ascii_isxdigit) &&
         absl::SimpleHexAtoi(text, &value) && value <= most;
}

}  // namespace

absl::StatusOr<std::string> ParseBdf(absl::string_view text) {
  const std::vector<absl::string_view> halves =
      absl::StrSplit(absl::StripAsciiWhitespace(text), '.');
  std::vector<absl::string_view> fields = absl::StrSplit(halves[0], ':');
  if (fields.size() == 2) fields.insert(fields.begin(), "0");
  uint32_t domain = 0;
  uint32_t bus = 0;
  uint32_t device = 0;
  uint32_t function = 0;
  if (halves.size() != 2 || fields.size() != 3 ||
      !ParseHex(fields[0], UINT32_MAX, domain) ||
      !ParseHex(fields[1], 0xff, bus) || !ParseHex(fields[2], 0x1f, device) ||
      !ParseHex(halves[1], 7, function)) {
    return Invalid(Quoted(text),
                   " is not a PCI address such as 0000:3b:00.1; `lspci -D -d "
                   "10ee:` lists those of Xilinx cards");
  }
  return absl::StrFormat("%04x:%02x:%02x.%x", domain, bus, device, function);
}

absl::StatusOr<std::vector<std::string>> FindCards() {
  if (std::vector<std::string> cards = BoundCards(); !cards.empty()) {
    // A container sees all cards in sysfs, but has nodes only for its own. With
    // none at all, CheckReady() says so for each.
    const auto foreign = [](const std::string& bdf) {
      return !Exists(RenderNode(bdf));
    };
    if (!std::ranges::all_of(cards, foreign)) std::erase_if(cards, foreign);
    return cards;
  }
  std::vector<std::string> unbound = List(kDevices);
  std::erase_if(unbound, std::not_fn(IsXilinxDevice));
  if (!unbound.empty()) return NoDriver(absl::StrJoin(unbound, ", "));
  return Unavailable(
      "there is no Xilinx card on the PCI bus; check with `lspci -d 10ee:`, "
      "or use --device=emulated");
}

absl::Status CheckOnline(const std::string& bdf) {
  if (!Exists(kDriver + bdf)) {
    const std::vector<std::string> cards = BoundCards();
    if (!cards.empty()) {
      return Unavailable("there is no card at ", bdf,
                         "; the xocl driver holds ",
                         absl::StrJoin(cards, ", "));
    }
    if (IsXilinxDevice(bdf)) return NoDriver(bdf);
    return Unavailable("there is no card at ", bdf,
                       "; check with `lspci -D -d 10ee:`");
  }
  if (AttributeIs(bdf, "dev_offline", "1")) {
    return Unavailable(
        "card ", bdf,
        " is offline, as after a firewall trip or during a reset");
  }
  return absl::OkStatus();
}

absl::Status CheckReady(const std::string& bdf) {
  RETURN_IF_ERROR(CheckOnline(bdf));
  if (AttributeIs(bdf, "ready", "0x0")) {
    return Unavailable("card ", bdf,
                       " is not ready; check that the xclmgmt driver is "
                       "loaded, and what `xbmgmt examine` says of its shell");
  }
  if (AttributeIs(bdf, "nodma", "1")) {
    return Unavailable("card ", bdf,
                       " has a shell without DMA, which polarisd cannot use; "
                       "flash an XDMA shell");
  }
  if (const std::optional<std::string> base = BaseWithoutShell(bdf)) {
    const std::string management = bdf.substr(0, bdf.size() - 1) + "0";
    return Unavailable(
        "card ", bdf, " holds only ", Printable(*base),
        ", the first stage of its shell; after each boot, run `sudo xbmgmt "
        "program --device ",
        management,
        " --shell FILE` with the partition.xsabin of the card's shell package");
  }
  const std::string node = RenderNode(bdf);
  if (node.empty()) {
    return Unavailable("card ", bdf, " has no device node; see dmesg");
  }
  if (access(node.c_str(), R_OK | W_OK) != 0) {
    const int error = errno;
    return Unavailable(
        "cannot use ", node, " of card ", bdf, ": ", std::strerror(error),
        error == ENOENT ? "; in a container, pass that device in"
                        : "; add the daemon's user to its group");
  }
  return absl::OkStatus();
}

std::string DriverVersion() {
  // Such as 2.13.466,f5505e402c2c.
  const std::vector<std::string> words = ReadWords("/sys/module/xocl/version");
  if (words.empty()) return "";
  const std::vector<std::string> parts =
      absl::StrSplit(words[0], absl::ByAnyChar(".,"));
  return parts.size() < 2 ? "" : absl::StrCat(parts[0], ".", parts[1]);
}

absl::Status CheckDriverSuits(const std::string& libraries_version) {
  const std::string version = DriverVersion();
  const std::optional<bool> driver = IsSecondGeneration(version);
  const std::optional<bool> libraries = IsSecondGeneration(libraries_version);
  if (!driver || !libraries || driver == libraries) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "the xocl driver is of XRT ", version, ", and the libraries are of ",
      libraries_version,
      ", whose calls it would misread; install both from one release of XRT"));
}

std::string RenderNode(const std::string& bdf) {
  for (const std::string& name : ListAttributes(bdf, "drm")) {
    if (absl::StartsWith(name, "renderD")) return "/dev/dri/" + name;
  }
  return "";
}

std::vector<std::string> ReadAttribute(const std::string& bdf,
                                       const std::string& name) {
  return ReadWords(absl::StrCat(kDriver, bdf, "/", name));
}

std::vector<std::string> ListAttributes(const std::string& bdf,
                                        const std::string& folder) {
  return List(absl::StrCat(kDriver, bdf, "/", folder));
}

}  // namespace polaris::server::xrt_backend
