// The plain values of polaris/client.h, which includes this.
#ifndef POLARIS_TYPES_H_
#define POLARIS_TYPES_H_

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <variant>
#include <vector>

#include "polaris/c_api.h"

#pragma GCC visibility push(default)

namespace polaris {

class Buffer;

enum class ErrorCode {
  // The call was refused, and changed nothing.
  kInvalidArgument,
  // The device has no such kernel, or a launch's buffer is on another daemon.
  kNotSupported,
  // Out of memory, or past a limit.
  kResourceExhausted,
  // No daemon answers.
  kUnavailable,
  // The session and its buffers are gone. Client::OpenDevice() starts another.
  kSessionLost,
  // Any other failure.
  kRuntime,
  // The daemon does not know the caller, or the tenant may not do this.
  kPermissionDenied,
  // A launch ran past the operator's time limit, or no card came in time.
  kDeadlineExceeded,
  // The buffer's contents went with a device that failed. It can only be freed.
  kDataLost,
  // No placement of the buffers suits the kernel, something is out of service,
  // the device is reserved by another or must be reserved, or the daemon speaks
  // another version of the protocol.
  kFailedPrecondition,
};

class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message)
      : std::runtime_error(message), code_(code) {}

  ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

struct BankInfo {
  int index = 0;
  std::string tag;
  uint64_t size = 0;
  // By all sessions together.
  uint64_t used = 0;
};

struct ParameterInfo {
  enum class Kind { kBuffer, kInt, kUint, kFloat, kRaw };

  std::string name;
  Kind kind = Kind::kRaw;
  // Of a value; 0 for a buffer.
  uint32_t size = 0;
  // As in the kernel's source.
  std::string type;
  // The size rule says that the kernel never writes this buffer.
  bool read_only = false;
};

struct KernelInfo {
  std::string name;
  std::vector<ParameterInfo> parameters;
  std::vector<std::string> compute_units;
  bool has_size_rule = false;
  // The xclbin that holds it.
  std::string xclbin;
  // It runs by itself, and cannot be launched.
  bool free_running = false;
  // Its xclbin keeps state between launches, and serves one session at a time.
  bool stateful = false;
};

struct DeviceInfo {
  // For Client::OpenDevice().
  int id = 0;
  std::string name;
  std::string platform;
  // The address and the release of the daemon that serves it.
  std::string server;
  std::string server_version;
  std::vector<BankInfo> banks;
  std::vector<KernelInfo> kernels;
  // Empty if there is none, or if it is an upload or one that the caller may
  // not use.
  std::string loaded_xclbin;
  // Of all sessions' buffers that are on the host until a launch needs them.
  uint64_t saved_bytes = 0;
  // Why the device does not work; empty if it does.
  std::string problem;
  // Set aside, because a launch on them has not ended.
  std::vector<std::string> hung_compute_units;
  // Its number among the devices of its own daemon.
  int index = 0;
  // Of all tenants: its daemon's sessions, and the launches on this device.
  int sessions = 0;
  int running_launches = 0;
  int waiting_launches = 0;
  // If the device reports them.
  std::optional<double> temperature_celsius{};
  std::optional<double> power_watts{};
  // Whether its daemon is there, and has a session or would give one.
  bool available = true;
  // Whether the caller may use its registers and addresses: it is the device of
  // the caller's reservation, or of a private daemon.
  bool own = false;
  // The tenant that has reserved it, if any; the session that holds that
  // reservation; and the time left, which is 0 while the card is wiped.
  std::string reserved_by{};
  uint64_t reserving_session = 0;
  std::chrono::milliseconds reserved_for{0};
  // The tenant of each request to reserve it that waits, in order.
  std::vector<std::string> waiting_tenants{};
};

// The one work-group that a launch of an OpenCL C kernel runs. Each list has a
// number for each of one, two or three dimensions.
struct WorkGroup {
  std::vector<uint64_t> global_size;
  std::vector<uint64_t> local_size;
  // Empty means zeros.
  std::vector<uint64_t> global_offset{};
  std::vector<uint64_t> group_id{};
};

// An xclbin that a Client can use.
struct XclbinInfo {
  // For KernelOptions::xclbin.
  std::string name;
  std::vector<KernelInfo> kernels;
};

// Says which copy of a kernel is meant, and how to run it.
struct KernelOptions {
  // If empty: $POLARIS_XCLBIN as it was when the Client connected, or else the
  // only one that holds the kernel, or the only such one that the session has
  // used. A kernel's name then keeps that meaning for the session.
  std::string xclbin;
  // One of these runs it. Empty means any.
  std::vector<std::string> compute_units;
  // Without one, a kernel in OpenCL C runs as a single work-item.
  std::optional<WorkGroup> work_group{};
};

// What Device::InjectFault() makes an emulated device do.
enum class Fault {
  // The next launch never ends, until the device is reset or unplugged.
  kHang,
  // The device loses its memory and its hangs, and comes back by itself.
  kReset,
  // As kReset, but the device stays away until kPlug.
  kUnplug,
  // The device is back, and faults that have not happened yet are called off.
  kPlug,
  // The next attempt to load an xclbin fails. These add up.
  kFailLoad,
};

// A place in a Buffer. It does not keep the buffer alive: a call that uses it
// after the buffer was freed is refused.
class Location {
 public:
  explicit Location(const polaris_location_t& value) : value_(value) {}

  Location operator+(uint64_t bytes) const {
    Location moved = *this;
    moved.value_.offset += std::min(bytes, UINT64_MAX - value_.offset);
    return moved;
  }

  // For polaris/c_api.h.
  const polaris_location_t& c_value() const { return value_; }

 private:
  polaris_location_t value_;
};

// One argument of a launch. The daemon converts a number to the type that the
// kernel declares, and refuses one that does not fit.
class Argument {
 public:
  // NOLINTBEGIN(*-explicit-*)
  Argument(Location location) : value_(location) {}
  inline Argument(const Buffer& buffer);
  Argument(std::nullptr_t) : value_(nullptr) {}
  template <typename T, std::enable_if_t<std::is_arithmetic_v<T>, int> = 0>
  Argument(T number) : value_(static_cast<Widened<T>>(number)) {}
  // NOLINTEND(*-explicit-*)

  // A copy of `size` bytes, for a struct that is passed by value.
  static Argument Bytes(const void* data, size_t size) {
    Argument argument(nullptr);
    argument.value_ = std::string(static_cast<const char*>(data), size);
    return argument;
  }

  // For polaris/c_api.h. It points into this object.
  polaris_argument_t c_value() const {
    polaris_argument_t out{};
    const auto* const held = &value_;
    if (const auto* const location = std::get_if<Location>(held)) {
      out.kind = POLARIS_ARGUMENT_BUFFER;
      out.value.buffer = location->c_value();
    } else if (const auto* const integer = std::get_if<int64_t>(held)) {
      out.kind = POLARIS_ARGUMENT_INT;
      out.value.int_value = *integer;
    } else if (const auto* const natural = std::get_if<uint64_t>(held)) {
      out.kind = POLARIS_ARGUMENT_UINT;
      out.value.uint_value = *natural;
    } else if (const auto* const real = std::get_if<double>(held)) {
      out.kind = POLARIS_ARGUMENT_FLOAT;
      out.value.float_value = *real;
    } else if (const auto* const bytes = std::get_if<std::string>(held)) {
      out.kind = POLARIS_ARGUMENT_BYTES;
      out.value.bytes = {bytes->data(), bytes->size()};
    }
    return out;
  }

 private:
  template <typename T>
  using Widened = std::conditional_t<
      std::is_floating_point_v<T>, double,
      std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>>;

  std::variant<std::nullptr_t, Location, int64_t, uint64_t, double, std::string>
      value_;
};

// Where a launch ran, and for how long, by the daemon's clock.
struct LaunchInfo {
  std::string compute_unit;
  // From its turn in its queue to its start: the wait for a compute unit, with
  // any reprogramming and moving of buffers.
  std::chrono::nanoseconds queue_time{0};
  std::chrono::nanoseconds device_time{0};
};

struct ClientOptions {
  // HOST:PORT or unix:PATH. Several, separated by commas, or a name with many
  // addresses, make a pool. If empty: $POLARIS_SERVER, or else localhost:7410.
  std::string server{};
  // How long the daemon is sure to keep the session while this process is
  // silent or cut off. If 0: $POLARIS_LEASE, or else the daemon's default.
  std::chrono::milliseconds lease{0};

  // Paths of files, which are read again at each reconnection. An empty one is
  // taken from $POLARIS_TOKEN_FILE, $POLARIS_TLS_CA and so on.
  //
  // A bearer token. Without TLS it is sent only to loopback or a Unix socket.
  std::string token_file{};
  // Turns TLS on: the PEM certificates that the daemon's must be signed by.
  std::string tls_ca{};
  // For mutual TLS, in PEM.
  std::string tls_cert{};
  std::string tls_key{};

  // A Reservation::token(), whose card is then the only device. If empty:
  // $POLARIS_RESERVATION.
  std::string reservation{};

  // Takes no setting from the environment, such as those for another daemon.
  bool ignore_environment = false;
};

}  // namespace polaris

#pragma GCC visibility pop

#endif  // POLARIS_TYPES_H_
