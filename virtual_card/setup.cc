#include "virtual_card/setup.h"

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/bytes.h"
#include "base/files.h"
#include "base/link_tree.h"
#include "base/status.h"
#include "virtual_card/driver_api.h"
#include "virtual_card/sysfs_tree.h"
#include "virtual_card/xocl.h"

namespace polaris::virtual_card {
namespace {

namespace fs = std::filesystem;
using server::xrt_backend::InstalledXrt;

constexpr char kPreloadLibrary[] = "libpolaris_preload.so";
constexpr char kDriverLibrary[] = "libpolaris_card.so";
constexpr char kOpenClLibrary[] = "libxilinxopencl.so";
// Shown for a device that holds no xclbin yet, and so has no banks.
constexpr uint64_t kAssumedMemory = 16 * kGiB;

// XRT's reports fail if one of these attributes is missing. A virtual card has
// no chip, PCIe link or host-memory bank for them to describe.
constexpr std::pair<const char*, const char*> kReportedAttributes[] = {
    {"revision", "0x00\n"},
    {"subsystem_vendor", "0x10ee\n"},
    {"subsystem_device", "0x0000\n"},
    {"link_speed", "0\n"},
    {"link_speed_max", "0\n"},
    {"link_width", "0\n"},
    {"link_width_max", "0\n"},
    {"local_cpulist", ""},
    {"host_mem_size", "0\n"},
    {"interface_uuids", ""},
    {"mig_calibration", "1\n"},
    {"mig_cache_update", ""},
    {"xocl_errors", ""},
    {"dma.u.0/channel_stat_raw", ""},
    {"icap.u.0/clock_freq_topology", ""},
    {"icap.u.0/idcode", "0x0\n"},
    {"icap.u.0/max_host_mem_aperture", "0\n"},
    {"icap.u.0/ps_kernel", ""},
    {"rom.u.0/FPGA", "virtual\n"},
    {"rom.u.0/timestamp", "0\n"},
    // A process that has opened the card sees its own.
    {"icap.u.0/mem_topology", ""},
    {"icap.u.0/group_topology", ""},
    {"memstat_raw", ""},
};

std::string Variable(const char* name) {
  return std::string(absl::NullSafeStringView(std::getenv(name)));
}

std::string Appended(const char* variable, const std::string& item) {
  const std::string old = Variable(variable);
  return absl::StrCat(old, old.empty() ? "" : ":", item);
}

bool Present(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

// The folder of XRT's headers, or an empty path.
fs::path HeadersOf(const InstalledXrt& xrt) {
  // Debian keeps them in a folder of their own, and libraries one level deeper.
  const fs::path parent = xrt.libraries.parent_path();
  for (const fs::path& root :
       {parent, parent.parent_path(), fs::path("/usr")}) {
    for (const char* folder : {"include", "include/xrt"}) {
      // Debian's 2.25 has no xrt.h.
      if (Present(root / folder / "xrt.h") ||
          Present(root / folder / "xrt_bo.h"))
        return root / folder;
    }
  }
  return {};
}

// A value for XILINX_XRT, under which XRT finds its own parts, and builds find
// include/ and lib/.
fs::path RootOf(const InstalledXrt& xrt, const fs::path& folder) {
  const fs::path headers = HeadersOf(xrt);
  if (!xrt.root.empty() &&
      (headers.empty() || headers == xrt.root / "include")) {
    return xrt.root;
  }
  LinkTree tree;
  if (xrt.root.empty()) {
    tree.Link("lib", xrt.libraries);
  } else {
    tree.Link(xrt.libraries.lexically_relative(xrt.root), xrt.libraries);
    for (const auto& entry : fs::directory_iterator(xrt.libraries)) {
      const std::string name = entry.path().filename();
      if (name.starts_with("libxrt") || name.starts_with(kOpenClLibrary)) {
        tree.Link(fs::path("lib") / name, entry.path());
      }
    }
  }
  if (!headers.empty()) {
    tree.LinkEntries("include", headers);
    tree.Link("include/xrt", headers);
  }
  // Scripts source this.
  tree.Write("setup.sh", "");
  if (!xrt.root.empty()) tree.LinkEntries("", xrt.root);
  return tree.Build("xrt", folder);
}

// The files that name this machine's OpenCL platforms, but for XRT's.
std::vector<fs::path> OtherPlatforms() {
  const std::string chosen = Variable("OCL_ICD_VENDORS");
  const fs::path place = chosen.empty() ? "/etc/OpenCL/vendors" : chosen;
  std::error_code not_a_folder;
  std::vector<fs::path> files(fs::directory_iterator(place, not_a_folder), {});
  if (not_a_folder) files = {place};
  std::erase_if(files, [](const fs::path& file) {
    const auto text = ReadWholeFile(file, PATH_MAX);
    return file.extension() != ".icd" || !text.ok() ||
           absl::StrContains(*text, kOpenClLibrary);
  });
  return files;
}

// XRT's platform comes first, since some hosts just take the first. The loader
// goes by the order of the folder, which only reading it can tell.
fs::path ListPlatforms(const fs::path& folder, const InstalledXrt& xrt) {
  fs::path vendors = folder / "vendors";
  fs::create_directory(vendors);
  const std::vector<fs::path> others = OtherPlatforms();
  for (size_t i = 0; i <= others.size(); ++i) {
    WriteFile(vendors / absl::StrCat(i, ".icd"), "");
  }
  const std::vector<fs::path> files(fs::directory_iterator(vendors), {});
  WriteFile(files.at(0), (xrt.libraries / kOpenClLibrary).string() + ".2\n");
  for (size_t i = 0; i < others.size(); ++i) {
    WriteFile(files.at(i + 1), ReadWholeFile(others[i], PATH_MAX).value_or(""));
  }
  return vendors;
}

}  // namespace

void PlugRemoteCards(const fs::path& folder,
                     std::span<const RemoteDevice> devices) {
  const SysfsTree tree(folder);
  const int count = std::min<int>(devices.size(), kMaxCards);
  // Up to 2.14, XRT counts in reverse PCI order.
  const absl::StatusOr<InstalledXrt> xrt = server::xrt_backend::FindXrt();
  const bool reversed = xrt.ok() && !xrt->IsAtLeast(15);
  for (int card = 0; card < count; ++card) {
    const int index = reversed ? count - 1 - card : card;
    const RemoteDevice& device = devices[index];
    const auto rank = std::ranges::count(devices.first(index), device.platform,
                                         &RemoteDevice::platform);
    tree.AddToBus(card);
    tree.Set(card, kRemoteDeviceAttribute,
             absl::StrCat(rank, " ", device.platform));
    for (const auto& [name, text] : kReportedAttributes) {
      tree.Set(card, name, text);
    }
    // XRT takes this folder to mean that the card has a copy engine.
    fs::create_directory(tree.DeviceFolder(card) / "m2m.u.0");
    // OpenCL reports the product of these two as the card's memory.
    const uint64_t memory = device.memory > 0 ? device.memory : kAssumedMemory;
    tree.Set(card, "rom.u.0/ddr_bank_count_max", "1\n");
    tree.Set(card, "rom.u.0/ddr_bank_size",
             absl::StrCat(RoundUp(memory, kGiB) / kGiB, "\n"));
    tree.BindDriver(card, device.platform);
  }
}

absl::StatusOr<std::map<std::string, std::string>> PrepareEnvironment(
    const fs::path& folder, const fs::path& libraries) {
  for (const char* name : {kPreloadLibrary, kDriverLibrary}) {
    if (Present(libraries / name)) continue;
    return absl::NotFoundError(absl::StrCat(
        (libraries / name).string(),
        " is missing; --xrt needs the polarisctl of a whole package"));
  }
  ASSIGN_OR_RETURN(const InstalledXrt installed,
                   server::xrt_backend::FindXrt());
  RETURN_IF_ERROR(xocl::GenerationOf(installed).status());
  fs::create_symlink(libraries / kDriverLibrary, folder / kDriverLink);
  std::string preload = libraries / kPreloadLibrary;
  // LD_PRELOAD has no quoting. A link would not do for every path, because a
  // process that outlives the folder would complain at each exec.
  if (preload.find_first_of(" :") != std::string::npos) {
    fs::create_symlink(preload, folder / kPreloadLibrary);
    preload = folder / kPreloadLibrary;
  }
  return std::map<std::string, std::string>{
      {kFolderVariable, folder},
      {"XILINX_XRT", RootOf(installed, folder)},
      {"OCL_ICD_VENDORS", ListPlatforms(folder, installed)},
      {"OCL_ICD_PLATFORM_SORT", "none"},
      {"LD_PRELOAD", Appended("LD_PRELOAD", preload)},
      // Or a sanitized program would refuse to start after a preloaded library.
      {"ASAN_OPTIONS", Appended("ASAN_OPTIONS", "verify_asan_link_order=0")},
  };
}

}  // namespace polaris::virtual_card
