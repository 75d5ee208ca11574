// The one seam between the daemon and hardware. A back end moves bytes and
// starts kernels; callers have checked every range and argument.
//
// UNAVAILABLE from any function here means that the device is lost: its memory
// is gone, and it is of no use until it has been destroyed and opened again.
#ifndef SERVER_DEVICE_DEVICE_H_
#define SERVER_DEVICE_DEVICE_H_

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "base/bytes.h"
#include "base/clock.h"
#include "base/rect.h"
#include "xclbin/metadata.h"

namespace polaris::server {

// Memory in one bank of a device. It starts out with arbitrary bytes, and
// returns to the bank when destroyed. Thread-safe. No range is empty, and bytes
// between the rows of a Rect are never disturbed, even while a kernel writes
// them.
class Allocation {
 public:
  virtual ~Allocation() = default;

  // Consumes `to.size()` bytes. Returns once a kernel would see them.
  virtual absl::Status Write(const Rect& to, ByteReader& bytes) = 0;

  // Returns the rows with no gaps between them. The result may be a view that
  // later writes show through. It can outlive the allocation without holding
  // any of the bank's capacity, and never shows another allocation's bytes.
  virtual absl::StatusOr<SharedBytes> Read(const Rect& from) = 0;

  virtual absl::Status Fill(uint64_t offset, uint64_t size, uint8_t value) = 0;

  // `source` is in any bank of the same device, and may be this allocation. The
  // two ranges have the same width and height, and do not overlap.
  virtual absl::Status Copy(const Rect& to, Allocation& source,
                            const Rect& from) = 0;

  // Must be the last call. Leaves nothing for the memory's next owner to read.
  // Unlike Fill(), it does not change what Read() has returned.
  virtual absl::Status Wipe() = 0;

  // Where kernels see the memory, if Device::has_registers().
  virtual uint64_t address() const { return 0; }
};

// The work-group that a launch of an OpenCL C kernel runs. Sizes are positive,
// the group lies in the range, and dimensions not in use keep their defaults.
struct WorkGroup {
  using Numbers = std::array<uint64_t, 3>;

  uint32_t dimensions = 1;
  Numbers global_size = {1, 1, 1};
  Numbers local_size = {1, 1, 1};
  Numbers global_offset = {};
  Numbers group_id = {};
};

// What a device reports of itself.
struct Sensors {
  std::optional<double> temperature_celsius;
  std::optional<double> power_watts;
};

// Indices into a kernel's compute units.
using UnitList = absl::InlinedVector<size_t, 4>;

struct Launch {
  struct Argument {
    // For a buffer parameter; null for the null pointer. It is in a bank that
    // the unit reaches. `offset` may be as large as the allocation.
    std::shared_ptr<Allocation> allocation;
    uint64_t offset = 0;
    // For any other parameter: a value of its declared size.
    std::string value;
    // Where in the allocation the client's buffer lies, around `offset`.
    uint64_t buffer_begin = 0;
    uint64_t buffer_end = 0;
    // See `arguments`.
    uint64_t address = 0;
  };

  // Indices into the loaded xclbin's metadata.
  size_t kernel = 0;
  size_t unit = 0;
  // One for each of the kernel's parameters. If the device confines the kernel,
  // whole allocations may follow, which it is to reach at their `address`.
  std::vector<Argument> arguments;
  // The launch touches so little memory that a hand-over between threads would
  // cost more than the work.
  bool brief = false;
  WorkGroup work_group = {};
  // The session that made the launch. The number is positive, and never reused.
  uint64_t session = 0;
  // The units that its client would have accepted. Empty means `unit` alone.
  UnitList allowed_units = {};
  // The client's process id, if it came over a Unix socket; else 0.
  int client_process = 0;
};

// A run is a series of launches on one compute unit, of which the device starts
// each by itself when the one before has succeeded. It starts none after this
// time, which bounds how long a result is held back.
inline constexpr Span kRunTime = std::chrono::milliseconds(10);
inline constexpr size_t kLongestRun = 256;

// One access to a compute unit's registers.
struct RegisterAccess {
  // See AccessRegisterRequest in accelerator.proto.
  enum class Operation : uint32_t { kRead, kWrite, kTakeInterrupt };

  Operation operation = Operation::kRead;
  // Indices into the loaded xclbin's metadata.
  uint32_t kernel = 0;
  uint32_t unit = 0;
  // A multiple of 4.
  uint32_t offset = 0;
  uint32_t value = 0;
};

// One card. Thread-safe. It outlives its allocations. Its destructor ends the
// launches that have not ended, and does not wait for a hung one.
class Device {
 public:
  using Done = absl::AnyInvocable<void(absl::Status)>;
  // Takes the times at which launches of a run started, from the last that an
  // earlier call had. All but the last of those have succeeded, and the device
  // has released their allocations. `settled` means that no more will start.
  using Progress =
      absl::AnyInvocable<void(std::span<const Instant> starts, bool settled)>;

  virtual ~Device() = default;

  virtual const std::string& platform() const = 0;

  // Whether calls on its allocations, and Allocate(), wait for hardware. If so,
  // they are kept off the network thread.
  virtual bool may_block() const = 0;

  // Fails, saying why, if the xclbin was not built for this device. Does not
  // block.
  virtual absl::Status Accepts(const xclbin::Metadata& xclbin) const = 0;

  // Whether a kernel of this xclbin can reach only the buffers of its launch,
  // and keeps its state apart for each session and across loads. A card can do
  // neither.
  virtual bool Confines(const xclbin::Metadata& /*xclbin*/) const {
    return false;
  }

  // Programs the card, which resets all kernels that it does not confine, even
  // if it held this xclbin already. Called only while no allocation lives and
  // no launch runs. A device that was just opened, or whose last Load() failed,
  // counts as holding no xclbin.
  virtual absl::Status Load(std::shared_ptr<const xclbin::Image> xclbin) = 0;

  // `bank` is a usable bank of the loaded xclbin, and `size` a positive
  // multiple of kPageSize. Fails with RESOURCE_EXHAUSTED when the bank has no
  // room.
  virtual absl::StatusOr<std::shared_ptr<Allocation>> Allocate(
      uint32_t bank, uint64_t size) = 0;

  // As Allocate(). If the device confines kernels, those that get this memory
  // cannot reach that of another owner, even by intent.
  virtual absl::StatusOr<std::shared_ptr<Allocation>> AllocateFor(
      uint64_t /*owner*/, uint32_t bank, uint64_t size) {
    return Allocate(bank, size);
  }

  // Starts a kernel on a compute unit that has no other launch, and returns
  // soon. When the kernel has ended, releases the launch's allocations and
  // calls `done`, on any thread, perhaps before this returns. `done` may call
  // Start(). A hung kernel never ends, unless the device is lost.
  virtual void Start(Launch launch, Done done) = 0;

  // Whether StartRun() gains anything for a run that begins with this launch.
  virtual bool CanBeginRun(const Launch& /*first*/) const { return false; }

  // As Start(), for a run of at least two launches. The device may end the run
  // early. It may report progress at any time, one call after another. Soon
  // after kRunTime at the latest, it releases the allocations of the launches
  // that will not start, and reports that the run has settled. `done` comes
  // after that, and is for the last launch that has started.
  virtual void StartRun(std::vector<Launch> run, Progress progress, Done done) {
    run.resize(1);
    progress(std::array{SteadyNow()}, /*settled=*/true);
    Start(std::move(run.front()), std::move(done));
  }

  // Makes the run on a unit, if it has one, end with the launch that is then
  // running. Does not block, and calls no `progress` or `done` itself.
  virtual void ShortenRun(size_t /*kernel*/, size_t /*unit*/) {}

  // Ends the session's launches soon, as CANCELLED, and drops what was kept
  // for the session. Does not block, and calls no `done` itself. On a card it
  // does nothing.
  virtual void Forget(uint64_t /*session*/) {}

  // Makes the launch on a unit fail soon. Returns false if that is impossible,
  // as on a card. Does not block, and calls no `done` itself.
  virtual bool Interrupt(size_t /*kernel*/, size_t /*unit*/) { return false; }

  // Whether compute units have registers, and memory has addresses, as on a
  // card. If not, sessions emulate both above this interface.
  virtual bool has_registers() const { return false; }

  // Returns what was read. Waits for hardware.
  virtual absl::StatusOr<uint32_t> AccessRegister(const RegisterAccess&) {
    return absl::UnimplementedError("the device has no registers");
  }

  // Kernels of the loaded xclbin may write anywhere in its banks. So the next
  // Load() wipes all of them, even if the device has been opened again.
  virtual void ExpectStrayWrites() {}

  // May wait for hardware.
  virtual Sensors ReadSensors() { return {}; }

  // Fails if the device is lost. Once this has failed, all launches end
  // soon, hung ones too.
  virtual absl::Status Check() = 0;
};

// Opens a device, or fails with a message that says what is missing, and what
// to do about it.
using DeviceOpener = std::function<absl::StatusOr<std::unique_ptr<Device>>()>;

}  // namespace polaris::server

#endif  // SERVER_DEVICE_DEVICE_H_
