#include "virtual_card/sysfs_tree.h"

#include <sys/syscall.h>
#include <unistd.h>
#include <uuid/uuid.h>

#include <cerrno>
#include <fstream>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace polaris::virtual_card {
namespace {

namespace fs = std::filesystem;

// A reader sees the old text or the new, as in sysfs.
void Replace(const fs::path& path, const std::string& text) {
  fs::create_directories(path.parent_path());
  const fs::path draft =
      path.parent_path() / absl::StrCat(".draft", syscall(SYS_gettid));
  WriteFile(draft, text);
  fs::rename(draft, path);
}

void Link(const fs::path& link, const fs::path& target) {
  fs::create_directories(link.parent_path());
  fs::create_directory_symlink(target.lexically_relative(link.parent_path()),
                               link);
}

}  // namespace

void WriteFile(const fs::path& path, const std::string& text) {
  if (std::ofstream(path) << text << std::flush) return;
  throw fs::filesystem_error("cannot write", path,
                             std::error_code(errno, std::generic_category()));
}

std::string UuidText(const Uuid& uuid) {
  char text[UUID_STR_LEN];
  uuid_unparse_lower(uuid.data(), text);
  return absl::StrCat(text, "\n");
}

std::string SysfsTree::Bdf(int card) {
  return absl::StrFormat("0000:%02x:00.1", 0x3b + card);
}

void SysfsTree::AddToBus(int card) const {
  Set(card, "vendor", "0x10ee\n");
  Set(card, "device", "0x5005\n");
  Link(BusLink(card), DeviceFolder(card));
}

void SysfsTree::BindDriver(int card, const std::string& shell) const {
  Set(card, "ready", "0x1\n");
  Set(card, "dev_offline", "0\n");
  // The first and last address of the BAR that has the units' registers, and
  // flags.
  Set(card, "resource", "0x100000000 0x1ffffffff 0x200\n");
  Set(card, "userbar", "0\n");
  Set(card, "nodma", "0\n");
  Set(card, "kds_numcdmas", "0\n");
  Set(card, "kds_scustat_raw", "");
  Set(card, "rom.u.0/VBNV", shell + "\n");
  // In MHz. This is Vitis's default, and no measurement.
  Set(card, "icap.u.0/clock_freqs", "300\n");
  Set(card, kUuidAttribute, UuidText({}));
  Set(card, kUnitsAttribute, "");
  fs::create_directories(DeviceFolder(card) / "drm" /
                         RenderNode(card).filename());
  Replace(RenderNode(card), "");

  // Last, because programs find a card by this link.
  Link(DriverLink(card), DeviceFolder(card));
}

void SysfsTree::AddUnits(int card, const xclbin::Metadata& xclbin) const {
  int index = 0;
  for (const xclbin::Kernel& kernel : xclbin.kernels) {
    for (size_t i = 0; i < kernel.units.size(); ++i) {
      const std::string unit = absl::StrCat("CU[", index++, "].u/");
      Set(card, unit + "size", "65536\n");
      Set(card, unit + "read_range", "0x0 0x0\n");
    }
  }
}

void SysfsTree::Set(int card, const std::string& attribute,
                    const std::string& text) const {
  Replace(DeviceFolder(card) / attribute, text);
}

fs::path SysfsTree::DeviceFolder(int card) const {
  return folder_ / fs::path(kDevicesFolder).relative_path() / Bdf(card);
}

fs::path SysfsTree::BusLink(int card) const {
  return folder_ / "sys/bus/pci/devices" / Bdf(card);
}

fs::path SysfsTree::DriverLink(int card) const {
  return folder_ / "sys/bus/pci/drivers/xocl" / Bdf(card);
}

fs::path SysfsTree::RenderNode(int card) const {
  return folder_ / absl::StrCat("dev/dri/renderD", kFirstRenderNode + card);
}

}  // namespace polaris::virtual_card
