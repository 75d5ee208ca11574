// What is the same in every version of XRT: the names of its libraries, and the
// packet that it hands the driver to start a compute unit. This header needs no
// C++ runtime, because the preloaded library includes it.
#ifndef SERVER_DEVICE_XRT_ABI_H_
#define SERVER_DEVICE_XRT_ABI_H_

#include <cstdint>

namespace polaris::server::xrt_backend {

// XRT's API, and the part of XRT that talks to the driver.
inline constexpr char kApiLibrary[] = "libxrt_coreutil.so.2";
inline constexpr char kShimLibrary[] = "libxrt_core.so.2";

enum PacketState : uint32_t {
  kStateCompleted = 4,
  kStateError = 5,
  kStateSubmitted = 7,
};

enum Opcode : uint32_t {
  kOpStartUnit = 0,
  kOpConfigure = 2,
  kOpAbort = 4,
  kOpWriteRegisters = 5,
  kOpUnitStatistics = 6,
  kOpInitialiseUnit = 11,
  kOpStartFastAdapter = 12,
};

// A packet's first word. Then come masks of the units that may run it, and then
// the unit's registers.
struct PacketHeader {
  // States below kStateCompleted mean that the command has not ended.
  uint32_t state : 4;
  uint32_t unused : 6;
  // The number of unit masks, less one.
  uint32_t extra_masks : 2;
  // The number of words that follow this header.
  uint32_t words : 11;
  uint32_t opcode : 5;
  uint32_t type : 4;
};
static_assert(sizeof(PacketHeader) == sizeof(uint32_t));

}  // namespace polaris::server::xrt_backend

#endif  // SERVER_DEVICE_XRT_ABI_H_
