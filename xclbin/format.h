// The binary layout of an xclbin file. It is declared here so that building
// needs no XRT.
#ifndef XCLBIN_FORMAT_H_
#define XCLBIN_FORMAT_H_

#include <array>
#include <cstddef>
#include <cstdint>

namespace polaris::xclbin {

// A file begins with this, and then `section_count` of SectionEntry.
struct FileHeader {
  char magic[8];
  // -1 if the file is not signed.
  int32_t signature_length;
  uint8_t unused_1[292];
  uint64_t file_length;
  uint64_t build_time;
  uint64_t rom_time;
  uint16_t patch_version;
  uint8_t major_version;
  uint8_t minor_version;
  uint16_t mode;
  uint16_t unused_2;
  std::array<uint8_t, 16> shell_uuid;
  char platform[64];
  std::array<uint8_t, 16> uuid;
  uint8_t unused_3[16];
  uint32_t section_count;
  uint32_t unused_4;
};
static_assert(sizeof(FileHeader) == 456);

enum Mode : uint16_t {
  kModeHardware = 1,
  kModeHardwareEmulation = 4,
  kModeSoftwareEmulation = 5,
  kModePartialHardwareEmulation = 6,
};

struct SectionEntry {
  uint32_t kind;
  char name[16];
  uint32_t unused;
  uint64_t offset;
  uint64_t size;
};
static_assert(sizeof(SectionEntry) == 40);

enum SectionKind : uint32_t {
  kBitstreamSection = 0,
  kKernelXmlSection = 2,
  kBanksSection = 6,
  kConnectionsSection = 7,
  kIpBlocksSection = 8,
  kBuildSection = 14,
  kUserSection = 16,
  kDeviceTreeSection = 20,
  // These two also have the groups of banks, such as HBM[0:3].
  kGroupedBanksSection = 26,
  kGroupedConnectionsSection = 27,
};

enum MemoryType : uint8_t {
  kMemoryDdr3 = 0,
  kMemoryDdr4 = 1,
  kMemoryDram = 2,
  kMemoryStream = 3,
  kMemoryHbm = 6,
  kMemoryBlockRam = 7,
  kMemoryUltraRam = 8,
  kMemoryStreamConnection = 9,
  kMemoryHost = 10,
};

struct BankRow {
  uint8_t type;
  uint8_t used;
  uint8_t unused[6];
  uint64_t size_in_kib;
  uint64_t address;
  char tag[16];
};
static_assert(sizeof(BankRow) == 40);

enum IpType : uint32_t { kIpKernel = 1, kIpHbmController = 5 };

// How a compute unit is started.
enum Control : uint8_t { kControlHandshake = 0, kControlNone = 2 };

struct IpBlockRow {
  uint32_t type;
  // The lowest bit is set if the block can interrupt.
  uint8_t interrupt;
  uint8_t control;
  uint16_t unused;
  uint64_t address;
  // For a compute unit, "kernel:unit".
  char name[64];
};
static_assert(sizeof(IpBlockRow) == 80);

// An argument of an IP block can reach a bank. All three are indices.
struct ConnectionRow {
  int32_t argument;
  int32_t ip_block;
  int32_t bank;
};

}  // namespace polaris::xclbin

#endif  // XCLBIN_FORMAT_H_
