// The private side of the classes in objects.h.
#ifndef CLIENT_ACCESS_H_
#define CLIENT_ACCESS_H_

#include <memory>
#include <utility>

#include "client/objects.h"
#include "client/remote/connection.h"

namespace polaris::internal {

// Throws a failure as a polaris::Error.
void ThrowIfFailed(const absl::Status& status);

template <typename T>
T ValueOrThrow(absl::StatusOr<T> result) {
  ThrowIfFailed(result.status());
  return *std::move(result);
}

// Protobuf would refuse a whole message with a name that is not UTF-8.
absl::Status CheckName(const char* what, std::string_view name);

// Fills in the fields that RunKernelRequest and KernelArgument share.
template <typename Message>
absl::Status NameKernel(const Connection& connection, std::string_view kernel,
                        const KernelOptions& options, Message& out) {
  out.set_kernel(kernel.data(), kernel.size());
  out.set_xclbin(options.xclbin.empty() ? connection.settings().xclbin
                                        : options.xclbin);
  absl::Status status = CheckName("kernel", kernel);
  status.Update(CheckName("xclbin", out.xclbin()));
  for (const std::string& unit : options.compute_units) {
    status.Update(CheckName("compute unit", unit));
    out.add_compute_units(unit);
  }
  return status;
}

// The failure to use `what`, which is on another daemon, through `connection`.
absl::Status OutOfReach(std::string_view what, const Connection& connection);

struct Access {
  static uint64_t Handle(Location location) {
    return location.c_value().handle;
  }
  static uint64_t Offset(Location location) {
    return location.c_value().offset;
  }
  // Refuses a place that is on another daemon of a pool.
  static absl::Status CheckReach(const Connection& connection,
                                 Location location) {
    if (location.c_value().daemon == connection.daemon() ||
        Handle(location) == 0) {
      return absl::OkStatus();
    }
    return OutOfReach("a buffer", connection);
  }
  static const auto& Value(const Argument& argument) { return argument.value_; }

  static Buffer MakeBuffer(std::shared_ptr<Connection> connection,
                           uint64_t handle, uint64_t size) {
    Buffer buffer;
    buffer.daemon_ = connection->daemon();
    buffer.connection_ = std::move(connection);
    buffer.handle_ = handle;
    buffer.size_ = size;
    return buffer;
  }

  static const Connection* ConnectionOf(const Buffer& buffer) {
    return buffer.connection_.get();
  }

  // The buffer no longer frees its handle, which is returned.
  static uint64_t Disown(Buffer& buffer) {
    buffer.connection_.reset();
    return buffer.handle_;
  }

  static Device MakeDevice(std::shared_ptr<Connection> connection,
                           std::shared_ptr<const DeviceInfo> info) {
    Device device;
    device.connection_ = std::move(connection);
    device.info_ = std::move(info);
    return device;
  }

  static const std::shared_ptr<Connection>& ConnectionOf(const Device& device) {
    return device.connection_;
  }

  static Queue MakeQueue(std::shared_ptr<Connection> connection,
                         Connection::LaneLease lane, uint32_t device);

  // Unless `last` is null, the queue's blocking calls that return no data only
  // queue their commands, and leave the event there. Their source is copied at
  // once, so a large write still waits. No other thread may be using the queue.
  static void Defer(Queue& queue, Event* last);
  // As WaitFor(), for a queue whose owner works out anew what each call depends
  // on: if the next call is skipped, later ones do not inherit the wait.
  static void OrderNextCallAfter(Queue& queue, const Event& event);
  // Frees a buffer of the queue's session once no queued command uses it.
  static Event FreeAsync(Queue& queue, Buffer buffer);
  // Whether it is known to have ended well.
  static bool Succeeded(const Event& event);
  // Whether it is known to have failed, or to have been skipped.
  static bool Failed(const Event& event);
  // Whether it has ended well, or its own queue has thrown its failure.
  static bool Settled(const Event& event);
  // The same, or that a call which depends on it has thrown.
  static bool Excused(const Event& event);
  // Notes such a call, for an event that has failed.
  static void Excuse(const Event& event);
  // Waits for the outcome. Its queue still has to throw a failure.
  static absl::Status Peek(const Event& event);
  // Whether it skips commands for a failure that only others have thrown.
  static bool HasKnownFailure(Queue& queue);
};

}  // namespace polaris::internal

#endif  // CLIENT_ACCESS_H_
