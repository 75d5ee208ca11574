// The C++17 API of libpolaris: devices, buffers and queues of a polarisd.
//
//   polaris::Device device = polaris::Client().OpenDevice();
//   polaris::Buffer a = device.Malloc(bytes);
//   polaris::Queue queue = device.CreateQueue();
//   queue.Write(a, host, bytes);
//   queue.Run("krnl_arrayAdd", {a, a, a, count});
//   queue.Read(host, a, bytes);
//
// Failures throw polaris::Error; destructors never throw. Any thread may use
// any object, and objects may be destroyed in any order. Sizes, offsets and
// pitches are in bytes.
#ifndef POLARIS_CLIENT_H_
#define POLARIS_CLIENT_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#pragma GCC visibility push(default)

namespace polaris {

// Not part of the API.
namespace internal {
class Connection;
class HostHeap;
class Lane;
class Pool;
class QueueCall;
struct Access;
struct Task;
}  // namespace internal

enum class ErrorCode {
  // The call was refused, and changed nothing.
  kInvalidArgument,
  // The device has no such kernel, or a buffer is on another daemon.
  kNotSupported,
  // Out of memory, or past a limit.
  kResourceExhausted,
  // No daemon answers.
  kUnavailable,
  // The session and its buffers are gone. A new Client starts a new one.
  kSessionLost,
  // Any other failure.
  kRuntime,
  // The daemon does not know the caller, or the tenant may not do this.
  kPermissionDenied,
  // A launch ran past the operator's time limit.
  kDeadlineExceeded,
  // The buffer's contents went with a device that failed. It can only be freed.
  kDataLost,
  // No placement of the buffers suits the kernel, something is out of service,
  // or the daemon speaks another version of the protocol.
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
  Location operator+(uint64_t bytes) const {
    return {daemon_, handle_,
            bytes > UINT64_MAX - offset_ ? UINT64_MAX : offset_ + bytes};
  }

 private:
  friend class Buffer;
  friend struct internal::Access;
  Location(uint64_t daemon, uint64_t handle, uint64_t offset)
      : daemon_(daemon), handle_(handle), offset_(offset) {}

  uint64_t daemon_;
  uint64_t handle_;
  uint64_t offset_;
};

// Device memory, which starts as zeros. The destructor waits for the queued
// commands that use it, and frees it.
class Buffer {
 public:
  // Holds nothing, like one that was moved from.
  Buffer() = default;
  Buffer(Buffer&& other) noexcept;
  Buffer& operator=(Buffer&& other) noexcept;
  ~Buffer();

  uint64_t size() const { return size_; }

  Location At(uint64_t offset) const { return {daemon_, handle_, offset}; }
  operator Location() const { return At(0); }  // NOLINT(*-explicit-*)

 private:
  friend struct internal::Access;

  std::shared_ptr<internal::Connection> connection_;
  uint64_t daemon_ = 0;
  uint64_t handle_ = 0;
  uint64_t size_ = 0;
};

// Host memory that copies are fastest with, freed by the destructor. It starts
// as zeros, and stays valid whatever becomes of its session.
class HostBuffer {
 public:
  // Holds nothing, like one that was moved from.
  HostBuffer() = default;
  HostBuffer(HostBuffer&& other) noexcept;
  HostBuffer& operator=(HostBuffer&& other) noexcept;
  ~HostBuffer();

  void* data() const { return data_; }
  size_t size() const { return size_; }

 private:
  friend class Device;

  std::shared_ptr<internal::HostHeap> heap_;
  // It does not keep the session open.
  std::weak_ptr<internal::Connection> connection_;
  void* data_ = nullptr;
  size_t size_ = 0;
};

// One argument of a launch. The daemon converts a number to the type that the
// kernel declares, and refuses one that does not fit.
class Argument {
 public:
  // NOLINTBEGIN(*-explicit-*)
  Argument(Location location) : value_(location) {}
  Argument(const Buffer& buffer) : value_(buffer.At(0)) {}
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

 private:
  friend struct internal::Access;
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

// The end of a queued command. Copies are cheap, and refer to the same command.
// Dropping an event does not affect the command.
class Event {
 public:
  // One that has ended well.
  Event() = default;

  // Returns when the command and all before it in its queue have ended. If it
  // failed or was skipped, this throws the cause, each time that it is called.
  void Wait() const;
  // Whether Wait() would return or throw at once. It never waits.
  bool done() const;
  // As Wait(). For a command that is no launch, the answer is empty.
  LaunchInfo launch() const;

 private:
  friend struct internal::Access;
  friend class internal::QueueCall;
  friend class Queue;

  std::shared_ptr<internal::Task> task_;
};

// Runs commands one after another; different queues run side by side. A queue
// takes any buffer of its Client that is on the same daemon.
//
// A call without Async in its name returns when its work and all before it is
// done, however long that takes, and no longer uses the caller's memory by
// then.
//
// After a command fails, the queue skips all later ones until the failure has
// been thrown: by a call that waits, or by Wait() on the event of the failed
// command or of a skipped one.
class Queue {
 public:
  Queue(Queue&& other) noexcept;
  // These two wait for queued commands, and drop a failure.
  Queue& operator=(Queue&& other) noexcept;
  ~Queue();

  void Write(Location to, const void* from, size_t size);
  void Read(void* to, Location from, size_t size);
  // The ranges may overlap, as with memmove.
  void Copy(Location to, Location from, size_t size);
  void Fill(Location to, uint8_t value, size_t size);

  // `height` rows of `width` bytes, each a pitch after the one before. Bytes
  // between rows are left alone.
  void Write2D(Location to, size_t to_pitch, const void* from,
               size_t from_pitch, size_t width, size_t height);
  void Read2D(void* to, size_t to_pitch, Location from, size_t from_pitch,
              size_t width, size_t height);
  // Overlapping rows behave as if copied through a temporary.
  void Copy2D(Location to, size_t to_pitch, Location from, size_t from_pitch,
              size_t width, size_t height);

  // As the 2D forms, with a pointer for each row on the host.
  void WriteRows(Location to, size_t to_pitch, const void* const* from,
                 size_t width, size_t height);
  void ReadRows(void* const* to, Location from, size_t from_pitch, size_t width,
                size_t height);

  // Runs a kernel on this queue's device. Returns the compute unit's name.
  std::string Run(std::string_view kernel,
                  const std::vector<Argument>& arguments,
                  const KernelOptions& options = {});

  // These queue the command and return. They wait only while too much is queued
  // already. What the daemon refuses is a failure of the command, not of the
  // call.
  //
  // HOST MEMORY must stay valid until the command has ended, which an event or
  // any later call that waits on this queue shows. Until then, do not change
  // the source of a write, and do not touch the destination of a read. Kernel
  // arguments and options are copied at once.
  Event WriteAsync(Location to, const void* from, size_t size);
  Event ReadAsync(void* to, Location from, size_t size);
  Event CopyAsync(Location to, Location from, size_t size);
  Event FillAsync(Location to, uint8_t value, size_t size);
  Event Write2DAsync(Location to, size_t to_pitch, const void* from,
                     size_t from_pitch, size_t width, size_t height);
  Event Read2DAsync(void* to, size_t to_pitch, Location from, size_t from_pitch,
                    size_t width, size_t height);
  Event Copy2DAsync(Location to, size_t to_pitch, Location from,
                    size_t from_pitch, size_t width, size_t height);
  Event RunAsync(std::string_view kernel,
                 const std::vector<Argument>& arguments,
                 const KernelOptions& options = {});

  // Later commands of this queue start only after `event`, which may be of any
  // queue. If its command fails, so does the next one here. This does not wait.
  void WaitFor(const Event& event);

  // As destroying the buffers, but in one round trip, and failures are thrown.
  void Free(std::vector<Buffer> buffers);

  // Returns when all work of the queue is done and the daemon has answered.
  void Finish();

 private:
  friend struct internal::Access;
  friend class internal::QueueCall;
  struct State;
  explicit Queue(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

// One device of a Client. Copies are cheap, and refer to the same device.
class Device {
 public:
  // As the Client last knew it when this device was opened.
  const DeviceInfo& info() const { return *info_; }

  // With no `bank`, the daemon chooses.
  Buffer Malloc(uint64_t size, std::optional<int> bank = std::nullopt) const;

  // In a bank that the kernel's argument is wired to, which saves moving the
  // buffer at its first launch. Arguments count from 0.
  Buffer MallocFor(uint64_t size, std::string_view kernel, int argument,
                   const KernelOptions& options = {}) const;

  // Over a Unix socket the daemon shares this memory, so this Client's copies
  // to and from it skip the socket. Otherwise it is only prefaulted.
  HostBuffer MallocHost(size_t size) const;

  // Makes the content of an xclbin file usable for as long as the session. It
  // is sent only if the daemon lacks it, and then the tenant must be allowed to
  // upload. The card is programmed at the first launch that names it.
  XclbinInfo AddXclbin(const void* data, size_t size) const;

  // Needs no round trip.
  Queue CreateQueue() const;

  // For testing programs; only an administrator may. Unless `at_launch` is 0, a
  // hang, a reset or an unplugging strikes at the start of that launch,
  // counting the next one as 1.
  void InjectFault(Fault fault, int at_launch = 0) const;

 private:
  friend struct internal::Access;
  Device() = default;

  std::shared_ptr<internal::Connection> connection_;
  std::shared_ptr<const DeviceInfo> info_;
};

struct ClientOptions {
  // HOST:PORT or unix:PATH. Several, separated by commas, or a name with many
  // addresses, make a pool. If empty: $POLARIS_SERVER, or else localhost:7410.
  std::string server;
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
};

// The devices of a daemon or of a pool, and a session with each daemon in use.
// Copies share them. A session ends when the last Client, Device, Buffer and
// Queue of it are gone, or when the process exits. In a forked child of a
// process that has connected, every call fails.
//
// A Client numbers a pool's devices for itself, healthy and lightly loaded ones
// first. An ID changes its device only when that daemon can give no session.
//
// When a connection breaks or stalls, calls wait while it is replaced, for as
// long as the lease lasts, and each command still runs exactly once.
class Client {
 public:
  // Fails within a few seconds if no daemon answers.
  explicit Client(const ClientOptions& options = {});

  // In order of ID. Asks the daemons, since devices and kernels can come. A
  // pool's device whose daemon has gone keeps its place, with a `problem`.
  std::vector<DeviceInfo> ListDevices() const;

  // As of the last ListDevices(), or else of connecting.
  int device_count() const;
  // Opens a session with the device's daemon, if there is none or it is lost.
  Device OpenDevice(int id = 0) const;
  // Whether a session is known to be lost, and OpenDevice() has not replaced
  // it. It needs no round trip, but while a broken connection is being
  // replaced, it waits for the outcome.
  bool lost() const;

 private:
  std::shared_ptr<internal::Pool> pool_;
};

}  // namespace polaris

#pragma GCC visibility pop

#endif  // POLARIS_CLIENT_H_
