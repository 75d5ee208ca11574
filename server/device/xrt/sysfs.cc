#include "server/device/xrt/sysfs.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iterator>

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

bool AttributeIs(const std::string& bdf, const char* name, const char* word) {
  return ReadAttribute(bdf, name) == std::vector<std::string>{word};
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
  std::erase_if(unbound, [](const std::string& bdf) {
    return !AttributeIs(bdf, "vendor", kXilinx);
  });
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
    if (AttributeIs(bdf, "vendor", kXilinx)) return NoDriver(bdf);
    return Unavailable("there is no card at ", bdf,
                       "; check with `lspci -D -d 10ee:`");
  }
  if (AttributeIs(bdf, "dev_offline", "1")) {
    return Unavailable("card ", bdf, " is offline, as during a reset");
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

std::string RenderNode(const std::string& bdf) {
  for (const std::string& name : List(kDevices + bdf + "/drm")) {
    if (absl::StartsWith(name, "renderD")) return "/dev/dri/" + name;
  }
  return "";
}

std::vector<std::string> ReadAttribute(const std::string& bdf,
                                       const char* name) {
  std::ifstream file(absl::StrCat(kDevices, bdf, "/", name));
  return {std::istream_iterator<std::string>(file), {}};
}

Sensors ReadCardSensors(const std::string& bdf) {
  for (const std::string& folder : List(kDevices + bdf)) {
    if (!absl::StartsWith(folder, "xmc.")) continue;
    // The driver gives 0 for a sensor that the card lacks.
    const auto read = [&](const char* name,
                          double scale) -> std::optional<double> {
      const std::vector<std::string> words =
          ReadAttribute(bdf, absl::StrCat(folder, "/", name).c_str());
      uint64_t value = 0;
      if (words.empty() || !absl::SimpleAtoi(words[0], &value) || value == 0) {
        return std::nullopt;
      }
      return static_cast<double>(value) / scale;
    };
    return {read("xmc_fpga_temp", 1), read("xmc_power", 1e6)};
  }
  return {};
}

}  // namespace polaris::server::xrt_backend
