// The driver model speaks the xocl driver's protocol, and leaves device memory,
// loading and launches to a CardBackend. The shipped backend is a device of a
// daemon; the tests' is an emulated device in the same process. The message of
// each failure is a line for the user.
#ifndef VIRTUAL_CARD_CARD_BACKEND_H_
#define VIRTUAL_CARD_CARD_BACKEND_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/bytes.h"
#include "server/device/device.h"
#include "virtual_card/xocl.h"
#include "xclbin/metadata.h"

namespace polaris::virtual_card {

// Device memory. Thread-safe. No range is empty, and all lie within the
// memory's size rounded up to whole pages. A transfer that fails does not
// return.
class BackendMemory {
 public:
  virtual ~BackendMemory() = default;

  virtual void Write(uint64_t offset, ByteSpan bytes) = 0;
  virtual void Zero(uint64_t offset, uint64_t size) = 0;
  virtual void Read(uint64_t offset, std::span<std::byte> bytes) = 0;
  // `source` belongs to the same backend.
  virtual void Copy(uint64_t to, BackendMemory& source, uint64_t from,
                    uint64_t size) = 0;

  // See CardBackend::Addressing for both.
  virtual std::optional<uint64_t> chosen_address() const {
    return std::nullopt;
  }
  virtual void SetAddress(uint64_t /*address*/) {}
};

class AddressMap;
class HostBankMemory;

// The launch that a command packet asks for.
struct DecodedLaunch {
  struct Argument {
    // For a buffer parameter; null for the null pointer.
    std::shared_ptr<BackendMemory> memory;
    uint64_t offset = 0;
    // For any other parameter.
    std::string value;
    // Set if the buffer is host-only.
    std::shared_ptr<HostBankMemory> host_only = nullptr;
  };

  // Indices into the loaded xclbin's metadata. The first unit has no other
  // launch of this process, and the packet allows the rest as well.
  size_t kernel = 0;
  std::vector<size_t> units;
  std::vector<Argument> arguments;
  std::optional<server::WorkGroup> work_group;
  // Where a kernel that Vitis built from OpenCL C prints to, if it does.
  Argument printf_buffer = {};
};

// Thread-safe. A backend outlives its memory.
class CardBackend {
 public:
  // Who gives buffers their addresses, and whether kernels can use those other
  // than in a pointer argument.
  enum class Addressing {
    // The driver model does, within the xclbin's banks, and kernels can.
    kAsTheDriver,
    // The memory has a chosen_address(), and kernels can.
    kChosenByDevice,
    // The driver model does, and kernels can after SetAddress(). That turns off
    // the checks for overruns, so with kSetOnDemand it waits for a need.
    kSetAtOnce,
    kSetOnDemand,
    // The driver model does, and kernels cannot. Registers are out of reach
    // too.
    kMadeUp,
  };

  virtual ~CardBackend() = default;

  // Valid after Load().
  virtual Addressing addressing() const = 0;

  // Called only while no memory is allocated and no launch runs.
  virtual absl::Status Load(std::shared_ptr<const xclbin::Image> xclbin) = 0;

  // `bank` is a usable bank of the loaded xclbin. `size` is what the program
  // asked for, not rounded up.
  virtual absl::StatusOr<std::shared_ptr<BackendMemory>> Allocate(
      uint32_t bank, uint64_t size) = 0;

  // Has the contract of server::Device::Start().
  virtual void Start(DecodedLaunch launch, server::Device::Done done) = 0;

  // A write may return before it is done, but comes before all later calls. A
  // failure does not return. Called by one thread at a time.
  virtual uint32_t AccessRegister(const server::RegisterAccess& access,
                                  const AddressMap& addresses) = 0;

  // The rest is the seam through which tests inject faults and count calls.

  // These may call Refuse(), which then leaves the card as it was.
  virtual void BeforeDriverCall(xocl::Call /*call*/, void* /*argument*/) {}
  virtual void BeforeLoad(const xclbin::Metadata& /*xclbin*/) {}
  // Once this is true, the next open() of the card makes a new backend.
  virtual bool unplugged() const { return false; }
  // By default the driver suits whichever XRT the process has.
  virtual std::optional<xocl::Generation> driver_generation() const {
    return std::nullopt;
  }
  // Whether a buffer may get address 0, and a copy between sub-buffers loses
  // their offsets, as with the real driver.
  virtual bool has_driver_traps() const { return false; }
};

// Makes the backend of a card in `folder`. Each driver library defines this.
std::unique_ptr<CardBackend> OpenBackend(const char* folder, int card);

}  // namespace polaris::virtual_card

#endif  // VIRTUAL_CARD_CARD_BACKEND_H_
