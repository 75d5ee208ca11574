// The command that XRT hands the driver to start a compute unit. It is the same
// in every version of XRT.
#ifndef SERVER_DEVICE_XRT_PACKET_H_
#define SERVER_DEVICE_XRT_PACKET_H_

#include <cstdint>

namespace polaris::server::xrt_backend {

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
  // States below kStateCompleted mean that it has not ended.
  uint32_t state : 4;
  uint32_t unused : 6;
  // There is always one mask more.
  uint32_t extra_masks : 2;
  // Not counting this one.
  uint32_t words : 11;
  uint32_t opcode : 5;
  uint32_t type : 4;
};
static_assert(sizeof(PacketHeader) == sizeof(uint32_t));

}  // namespace polaris::server::xrt_backend

#endif  // SERVER_DEVICE_XRT_PACKET_H_
