#ifndef VIRTUAL_CARD_SYSFS_TREE_H_
#define VIRTUAL_CARD_SYSFS_TREE_H_

#include <array>
#include <cstdint>
#include <filesystem>
#include <string>
#include <utility>

#include "virtual_card/driver_api.h"
#include "xclbin/metadata.h"

namespace polaris::virtual_card {

inline constexpr int kMaxCards = 64;

// The attributes that show what is loaded.
inline constexpr char kUuidAttribute[] = "xclbinuuid";
inline constexpr char kUnitsAttribute[] = "kds_custat_raw";
inline constexpr char kBanksAttribute[] = "mem_topology";
inline constexpr char kGroupedBanksAttribute[] = "group_topology";
inline constexpr char kBankUsageAttribute[] = "memstat_raw";
inline constexpr const char* kXclbinAttributes[] = {
    kUuidAttribute, kUnitsAttribute, kBanksAttribute, kGroupedBanksAttribute,
    kBankUsageAttribute};

using Uuid = std::array<uint8_t, 16>;

// For a card that stands for a device of a daemon: "RANK PLATFORM". Each
// process numbers a pool's devices for itself, so the device is the one that
// has RANK others of its platform before it.
inline constexpr char kRemoteDeviceAttribute[] = "polaris_device";

// The text of kUuidAttribute.
std::string UuidText(const Uuid& uuid);

// Throws as std::filesystem does, with the cause, such as a full disk.
void WriteFile(const std::filesystem::path& path, const std::string& text);

// A folder that stands in for /sys/bus/pci and /dev/dri, with the files that
// XRT reads. Functions throw std::system_error if they cannot write to it.
class SysfsTree {
 public:
  explicit SysfsTree(std::filesystem::path folder)
      : folder_(std::move(folder)) {}

  // The PCI address of the card's user function. Cards are in PCI order.
  static std::string Bdf(int card);

  // Puts a card on the bus, with no driver yet.
  void AddToBus(int card) const;
  // Lets programs find the card, so Set() any other attributes first. `shell`
  // names the platform that is flashed on it.
  void BindDriver(int card, const std::string& shell) const;

  // Without these attributes, XRT gives up on the registers of an xclbin's
  // units before it asks the driver.
  void AddUnits(int card, const xclbin::Metadata& xclbin) const;

  // Sets one of the card's attributes, such as "ready".
  void Set(int card, const std::string& attribute,
           const std::string& text) const;

  // The paths in the folder that belong to a card.
  std::filesystem::path RenderNode(int card) const;
  std::filesystem::path DeviceFolder(int card) const;
  std::filesystem::path BusLink(int card) const;
  std::filesystem::path DriverLink(int card) const;

 private:
  std::filesystem::path folder_;
};

}  // namespace polaris::virtual_card

#endif  // VIRTUAL_CARD_SYSFS_TREE_H_
