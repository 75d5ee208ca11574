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
//
// All of it is inline code above polaris/c_api.h, so it suits any compiler and
// standard library. c_handle() gives an object's handle in that API, which the
// object still owns.
#ifndef POLARIS_CLIENT_H_
#define POLARIS_CLIENT_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "polaris/c_api.h"
#include "polaris/types.h"

#pragma GCC visibility push(default)

namespace polaris {

class Event;

// Not part of the API.
namespace internal {

struct Bridge;
template <typename T, void (*kDestroy)(T*)>
struct Destroyer {
  void operator()(T* handle) const { kDestroy(handle); }
};
template <typename T, void (*kDestroy)(T*)>
using Handle = std::unique_ptr<T, Destroyer<T, kDestroy>>;
}  // namespace internal

// Device memory, which starts as zeros. It can be moved. The destructor waits
// for the queued commands that use it, and frees it.
class Buffer {
 public:
  // Holds nothing, like one that was moved from.
  Buffer() = default;

  uint64_t size() const { return polaris_buffer_size(c_handle()); }

  Location At(uint64_t offset) const {
    return Location(polaris_buffer_at(c_handle(), offset));
  }
  operator Location() const { return At(0); }  // NOLINT(*-explicit-*)

  // As destroying it, but without waiting. It then holds nothing.
  Event FreeAsync();

  polaris_buffer_t* c_handle() const { return handle_.get(); }

 private:
  friend struct internal::Bridge;

  internal::Handle<polaris_buffer_t, polaris_buffer_destroy> handle_;
};

// Host memory that copies are fastest with, freed by the destructor. It starts
// as zeros, and stays valid whatever becomes of its session. It can be moved.
class HostBuffer {
 public:
  // Holds nothing, like one that was moved from.
  HostBuffer() = default;

  void* data() const { return polaris_host_buffer_data(c_handle()); }
  size_t size() const { return polaris_host_buffer_size(c_handle()); }

  polaris_host_buffer_t* c_handle() const { return handle_.get(); }

 private:
  friend struct internal::Bridge;

  internal::Handle<polaris_host_buffer_t, polaris_host_buffer_destroy> handle_;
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
  bool done() const { return polaris_event_wait_for(c_handle(), 0); }
  // As done(), but it waits up to `limit` for that.
  bool WaitFor(std::chrono::nanoseconds limit) const;
  // Has `callback` called once done() is true, as polaris_event_notify() does.
  // It must not throw.
  void Notify(std::function<void()> callback) const;
  // As Wait(). For a command that is no launch, the answer is empty.
  LaunchInfo launch() const;

  polaris_event_t* c_handle() const { return handle_.get(); }

 private:
  friend struct internal::Bridge;

  std::shared_ptr<polaris_event_t> handle_;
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
//
// It can be moved. Destroying it, or assigning to it, waits for queued commands
// and drops a failure.
class Queue {
 public:
  void Write(Location to, const void* from, size_t size) {
    Block(polaris_queue_write, to.c_value(), from, size);
  }
  void Read(void* to, Location from, size_t size) {
    Block(polaris_queue_read, to, from.c_value(), size);
  }
  // The ranges may overlap, as with memmove. A copy between two daemons passes
  // through this process, and then CopyAsync() waits too.
  void Copy(Location to, Location from, size_t size) {
    Block(polaris_queue_copy, to.c_value(), from.c_value(), size);
  }
  void Fill(Location to, uint8_t value, size_t size) {
    Block(polaris_queue_fill, to.c_value(), value, size);
  }

  // `height` rows of `width` bytes, each a pitch after the one before. Bytes
  // between rows are left alone.
  void Write2D(Location to, size_t to_pitch, const void* from,
               size_t from_pitch, size_t width, size_t height) {
    Block(polaris_queue_write_2d, to.c_value(), to_pitch, from, from_pitch,
          width, height);
  }
  void Read2D(void* to, size_t to_pitch, Location from, size_t from_pitch,
              size_t width, size_t height) {
    Block(polaris_queue_read_2d, to, to_pitch, from.c_value(), from_pitch,
          width, height);
  }
  // Overlapping rows behave as if copied through a temporary.
  void Copy2D(Location to, size_t to_pitch, Location from, size_t from_pitch,
              size_t width, size_t height) {
    Block(polaris_queue_copy_2d, to.c_value(), to_pitch, from.c_value(),
          from_pitch, width, height);
  }

  // As the 2D forms, with a pointer for each row on the host.
  void WriteRows(Location to, size_t to_pitch, const void* const* from,
                 size_t width, size_t height) {
    Block(polaris_queue_write_rows, to.c_value(), to_pitch, from, width,
          height);
  }
  void ReadRows(void* const* to, Location from, size_t from_pitch, size_t width,
                size_t height) {
    Block(polaris_queue_read_rows, to, from.c_value(), from_pitch, width,
          height);
  }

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
  Event WriteAsync(Location to, const void* from, size_t size) {
    return Enqueue(polaris_queue_write, to.c_value(), from, size);
  }
  Event ReadAsync(void* to, Location from, size_t size) {
    return Enqueue(polaris_queue_read, to, from.c_value(), size);
  }
  Event CopyAsync(Location to, Location from, size_t size) {
    return Enqueue(polaris_queue_copy, to.c_value(), from.c_value(), size);
  }
  Event FillAsync(Location to, uint8_t value, size_t size) {
    return Enqueue(polaris_queue_fill, to.c_value(), value, size);
  }
  Event Write2DAsync(Location to, size_t to_pitch, const void* from,
                     size_t from_pitch, size_t width, size_t height) {
    return Enqueue(polaris_queue_write_2d, to.c_value(), to_pitch, from,
                   from_pitch, width, height);
  }
  Event Read2DAsync(void* to, size_t to_pitch, Location from, size_t from_pitch,
                    size_t width, size_t height) {
    return Enqueue(polaris_queue_read_2d, to, to_pitch, from.c_value(),
                   from_pitch, width, height);
  }
  Event Copy2DAsync(Location to, size_t to_pitch, Location from,
                    size_t from_pitch, size_t width, size_t height) {
    return Enqueue(polaris_queue_copy_2d, to.c_value(), to_pitch,
                   from.c_value(), from_pitch, width, height);
  }
  Event RunAsync(std::string_view kernel,
                 const std::vector<Argument>& arguments,
                 const KernelOptions& options = {});

  // The registers of one compute unit, on a device that is DeviceInfo::own.
  // `offset` counts from the unit's first register; if `kernel` is empty, it is
  // an address on the card.
  uint32_t ReadRegister(std::string_view kernel, uint64_t offset,
                        const KernelOptions& options = {});
  void WriteRegister(std::string_view kernel, uint64_t offset, uint32_t value,
                     const KernelOptions& options = {});
  Event WriteRegisterAsync(std::string_view kernel, uint64_t offset,
                           uint32_t value, const KernelOptions& options = {});
  // Returns false if the unit has not interrupted within `limit`.
  bool WaitForInterrupt(std::string_view kernel, std::chrono::nanoseconds limit,
                        const KernelOptions& options = {});

  // Later commands of this queue start only after `event`, which may be of any
  // queue. If its command fails, so does the next one here. This does not wait.
  void WaitFor(const Event& event);

  // As destroying the buffers, but in one round trip, and failures are thrown.
  void Free(std::vector<Buffer> buffers);

  // Returns when all work of the queue is done and the daemon has answered.
  void Finish() { Block(polaris_queue_finish); }

  polaris_queue_t* c_handle() const { return handle_.get(); }

 private:
  friend struct internal::Bridge;
  Queue() = default;

  // These call a function of the C API for this queue, in its two modes.
  template <typename Function, typename... Arguments>
  void Block(Function function, const Arguments&... arguments);
  template <typename Function, typename... Arguments>
  Event Enqueue(Function function, const Arguments&... arguments);

  internal::Handle<polaris_queue_t, polaris_queue_destroy> handle_;
};

// One device of a Client. Copies are cheap, and refer to the same device.
class Device {
 public:
  // As the Client last knew it when this device was opened.
  const DeviceInfo& info() const { return *info_; }
  // Asks the daemon.
  DeviceInfo FetchInfo() const;

  // Devices that share a session have the same number.
  uint64_t session_id() const { return polaris_device_session_id(c_handle()); }
  // Throws if the session is known to be lost. Never waits.
  void CheckSession() const;

  // With no `bank`, the daemon chooses.
  Buffer Malloc(uint64_t size, std::optional<int> bank = std::nullopt) const;

  // In a bank that the kernel's argument is wired to, which saves moving the
  // buffer at its first launch. Arguments count from 0.
  Buffer MallocFor(uint64_t size, std::string_view kernel, int argument,
                   const KernelOptions& options = {}) const;

  // An address of the place that kernels can use until its buffer is freed, on
  // a device that is DeviceInfo::own. The buffer first moves to a bank that the
  // kernel's argument is wired to; with no kernel, any loaded bank will do.
  uint64_t AddressOf(Location place, std::string_view kernel = {},
                     int argument = 0, const KernelOptions& options = {}) const;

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

  polaris_device_t* c_handle() const { return handle_.get(); }

 private:
  friend struct internal::Bridge;
  Device() = default;

  std::shared_ptr<polaris_device_t> handle_;
  std::shared_ptr<const DeviceInfo> info_;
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

  // As ListDevices(), but up to a second old. It does not fix which of several
  // like devices of a pool an ID names; opening the ID does.
  std::vector<DeviceInfo> PeekDevices() const;
  // Whether the servers could lead to more than one daemon.
  bool is_pool() const { return polaris_client_is_pool(c_handle()); }
  // As of the last ListDevices(), or else of connecting.
  int device_count() const;
  // Opens a session with the device's daemon, if there is none or it is lost.
  Device OpenDevice(int id = 0) const;
  // Whether a session is known to be lost, and OpenDevice() has not replaced
  // it. It needs no round trip, but while a broken connection is being
  // replaced, it waits for the outcome.
  bool lost() const;

  polaris_client_t* c_handle() const { return handle_.get(); }

 private:
  std::shared_ptr<polaris_client_t> handle_;
};

}  // namespace polaris

#pragma GCC visibility pop

#include "polaris/internal/client_inline.h"

#endif  // POLARIS_CLIENT_H_
