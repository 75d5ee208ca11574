// The calls of the xocl driver that XRT makes. They are declared here because
// their numbers depend on the XRT that runs, not on the one that built us.
#ifndef VIRTUAL_CARD_XOCL_H_
#define VIRTUAL_CARD_XOCL_H_

#include <array>
#include <cstdint>

#include "absl/status/statusor.h"
#include "server/device/xrt/installation.h"
#include "xclbin/format.h"

namespace polaris::virtual_card::xocl {

// XRT 2.15 added hardware contexts, in the middle of the list of calls.
enum class Generation { kUpTo2_14, kFrom2_15 };

// Fails, naming the version, if the virtual card cannot serve that XRT.
absl::StatusOr<Generation> GenerationOf(
    const server::xrt_backend::InstalledXrt& xrt);

enum class Call {
  kUnsupported,
  // The calls that every DRM driver has.
  kVersion,
  kFreeBuffer,
  kShareBuffer,

  kCreateBuffer,
  kWrapUserMemory,
  kMapBuffer,
  kSyncBuffer,
  kDescribeBuffer,
  kWriteBuffer,
  kReadBuffer,
  kCopyBuffer,
  kLoadXclbin,
  kChangeContext,
  kExecute,
  kCreateHardwareContext,
  kDestroyHardwareContext,
  kOpenUnit,
  kCloseUnit,

  // poll(), which is no ioctl and so has no number.
  kPoll,
};

// What the number in an ioctl's request stands for.
Call CallNumbered(uint32_t number, Generation generation);

// A buffer's flags.
inline constexpr uint32_t kBankMask = 0xffff;
inline constexpr uint32_t kDeviceOnly = 1U << 28;
inline constexpr uint32_t kHostOnly = 1U << 29;
inline constexpr uint32_t kPeerToPeer = 1U << 30;
inline constexpr uint32_t kHoldsCommand = 1U << 31;

// The calls' arguments, as far as the last field that is used.

struct CreateBuffer {
  uint64_t size;
  uint32_t handle;
  uint32_t flags;
};

struct WrapUserMemory {
  std::byte* memory;
  uint64_t size;
  uint32_t handle;
  uint32_t flags;
};

struct MapBuffer {
  uint32_t handle;
  uint64_t offset;
};

struct SyncBuffer {
  uint32_t handle;
  uint64_t size;
  uint64_t offset;
  uint32_t from_device;
};

struct DescribeBuffer {
  uint32_t handle;
  uint32_t flags;
  uint64_t size;
  uint64_t address;
};

// For kWriteBuffer and kReadBuffer.
struct AccessBuffer {
  uint32_t handle;
  uint64_t offset;
  uint64_t size;
  std::byte* data;
};

struct CopyBuffer {
  uint32_t to_handle;
  uint32_t from_handle;
  uint64_t size;
  uint64_t to_offset;
  uint64_t from_offset;
};

struct LoadXclbin {
  // Reprograms the card even if it holds this xclbin.
  static constexpr uint32_t kForce = 1;

  const xclbin::FileHeader* file;
  uint8_t unused[24];
  uint32_t flags;
};

struct ChangeContext {
  enum Operation : uint32_t { kOpen = 0, kClose = 1, kOpenInterrupt = 2 };

  Operation operation;
  std::array<uint8_t, 16> xclbin_uuid;
  uint32_t unit;
  uint32_t exclusive;
};

struct Execute {
  uint32_t context;
  uint32_t handle;
};

struct CreateHardwareContext {
  const LoadXclbin* load;
  uint32_t unused;
  uint32_t context;
};

struct OpenUnit {
  uint32_t context;
  char name[64];
  uint32_t exclusive;
  uint32_t unit;
};

struct CloseUnit {
  uint32_t context;
  uint32_t unit;
};

// The opcode of a packet that lists other packets, for an xrt::runlist.
inline constexpr uint32_t kOpChain = 19;

// What follows the header of that packet. Then come the handles of the listed
// packets' buffers, of 64 bits each.
struct Chain {
  uint32_t length;
  uint32_t unused_1;
  // If the chain fails, the index of the packet that failed.
  uint32_t failed;
  uint32_t unused_2[3];
};

}  // namespace polaris::virtual_card::xocl

#endif  // VIRTUAL_CARD_XOCL_H_
