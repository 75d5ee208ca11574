#include "virtual_card/sysfs_tree.h"

#include <sys/syscall.h>
#include <unistd.h>
#include <uuid/uuid.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/bytes.h"
#include "virtual_card/write_file.h"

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

std::string SysfsTree::Bdf(int card) {
  return absl::StrFormat("0000:%02x:00.1", 0x3b + card);
}

void SysfsTree::Plug(int card, const Shell& shell, bool copy_engine,
                     bool bound) const {
  Set(card, "vendor", "0x10ee\n");
  Set(card, "device", "0x5005\n");
  Link(BusLink(card), DeviceFolder(card));
  if (!bound) return;

  Set(card, "ready", "0x1\n");
  Set(card, "dev_offline", "0\n");
  Set(card, "nodma", "0\n");
  Set(card, "kds_numcdmas", "0\n");
  Set(card, "kds_scustat_raw", "");
  Set(card, "rom.u.0/VBNV", shell.name + "\n");
  Set(card, "interface_uuids",
      shell.interface_uuid.empty() ? "" : shell.interface_uuid + "\n");
  // In MHz. This is Vitis's default, and no measurement.
  Set(card, "icap.u.0/clock_freqs", "300\n");
  if (copy_engine) fs::create_directory(DeviceFolder(card) / "m2m.u.0");
  Set(card, kUuidAttribute, UuidText({}));
  Set(card, kUnitsAttribute, UnitsText({}));
  fs::create_directories(DeviceFolder(card) / "drm" /
                         RenderNode(card).filename());
  Replace(RenderNode(card), "");

  // Last, because programs find a card by this link.
  Link(DriverLink(card), DeviceFolder(card));
}

void SysfsTree::Unplug(int card) const {
  // The folder first, so that nobody sees a card that has lost only its driver.
  const fs::path removed = folder_ / "removed";
  if (fs::exists(DeviceFolder(card))) fs::rename(DeviceFolder(card), removed);
  fs::remove(BusLink(card));
  fs::remove(DriverLink(card));
  fs::remove(RenderNode(card));
  fs::remove_all(removed);
}

std::string SysfsTree::UuidText(const Uuid& uuid) {
  char text[UUID_STR_LEN];
  uuid_unparse_lower(uuid.data(), text);
  return absl::StrCat(text, "\n");
}

std::string SysfsTree::UnitsText(const std::vector<Unit>& units) {
  std::string table;
  for (size_t i = 0; i < units.size(); ++i) {
    // Slot, index, name, address, status (idle) and uses.
    absl::StrAppendFormat(&table, "0,%d,%s,0x%x,0x4,0\n", i, units[i].name,
                          units[i].address);
  }
  return table;
}

void SysfsTree::ShowMemory(int card, uint64_t bytes) const {
  Set(card, "rom.u.0/ddr_bank_count_max", "1\n");
  Set(card, "rom.u.0/ddr_bank_size",
      absl::StrCat(RoundUp(bytes, kGiB) / kGiB, "\n"));
}

void SysfsTree::ShowRegisters(int card, size_t units) const {
  for (size_t i = 0; i < units; ++i) {
    Set(card, absl::StrCat("CU[", i, "].u/size"), "65536\n");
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
