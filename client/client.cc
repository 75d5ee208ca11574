// Client, Device and Buffer.
#include "polaris/client.h"

#include <utility>

#include "absl/time/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "client/access.h"
#include "client/remote/dial.h"
#include "client/remote/lane.h"
#include "client/remote/process.h"

namespace polaris {
namespace {

using internal::Access;
using internal::Entry;
using internal::ThrowIfFailed;
using internal::ValueOrThrow;

// Queues leave these lanes to Malloc and to ~Buffer.
constexpr uint64_t kSpareLanes = 24;
constexpr absl::Duration kExitTime = absl::Seconds(10);

ErrorCode CodeOf(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kInvalidArgument:
      return ErrorCode::kInvalidArgument;
    case absl::StatusCode::kUnimplemented:
      return ErrorCode::kNotSupported;
    case absl::StatusCode::kResourceExhausted:
      return ErrorCode::kResourceExhausted;
    case absl::StatusCode::kUnavailable:
      return ErrorCode::kUnavailable;
    case absl::StatusCode::kNotFound:
      return ErrorCode::kSessionLost;
    default:
      return ErrorCode::kRuntime;
  }
}

// Null in an object that was moved from.
internal::Connection& Use(const std::shared_ptr<internal::Connection>& shared) {
  if (!shared) ThrowIfFailed(Invalid("this object was moved from"));
  return *shared;
}

}  // namespace

void internal::ThrowIfFailed(const absl::Status& status) {
  if (status.ok()) return;
  // Exit has closed the session under this thread. An exception that nobody
  // catches would turn that exit into an abort, so let the exit win.
  if (LeftBehindByExit()) absl::SleepFor(kExitTime);
  throw Error(CodeOf(status), Printable(status.message()));
}

Buffer::Buffer(Buffer&& other) noexcept
    : connection_(std::move(other.connection_)),
      handle_(std::exchange(other.handle_, 0)),
      size_(std::exchange(other.size_, 0)) {}

Buffer& Buffer::operator=(Buffer&& other) noexcept {
  Buffer taken(std::move(other));
  std::swap(connection_, taken.connection_);
  std::swap(handle_, taken.handle_);
  std::swap(size_, taken.size_);
  return *this;
}

Buffer::~Buffer() {
  if (!connection_) return;
  const Entry entry;
  // If this fails, the memory is freed when the session ends.
  try {
    const auto lane = ValueOrThrow(connection_->TakeLane(0));
    lane->Add(&v1::Command::mutable_free).set_handle(handle_);
    lane->Run().IgnoreError();
  } catch (const std::exception&) {
  }
}

Buffer Device::Malloc(uint64_t size, std::optional<int> bank) const {
  const Entry entry;
  if (bank && *bank < 0) ThrowIfFailed(Invalid("there is no bank ", *bank));
  const auto lane = ValueOrThrow(Use(connection_).TakeLane(0));
  v1::MallocRequest& request = lane->Add(&v1::Command::mutable_malloc);
  request.set_device(info_->id);
  request.set_size(size);
  if (bank) request.set_bank(*bank);
  const uint64_t handle = ValueOrThrow(lane->Run())->malloc().handle();
  return Access::MakeBuffer(connection_, handle, size);
}

Queue Device::CreateQueue() const {
  const Entry entry;
  auto lane = ValueOrThrow(Use(connection_).TakeLane(kSpareLanes));
  return Access::MakeQueue(connection_, std::move(lane), info_->id);
}

Client::Client(const ClientOptions& options) {
  const Entry entry;
  connection_ = ValueOrThrow(internal::Dial(options));
}

std::vector<DeviceInfo> Client::ListDevices() const {
  const Entry entry;
  return ValueOrThrow(Use(connection_).ListDevices(absl::InfiniteFuture()));
}

int Client::device_count() const {
  return static_cast<int>(Use(connection_).devices().size());
}

Device Client::OpenDevice(int id) const {
  if (id < 0 || id >= device_count()) {
    ThrowIfFailed(Invalid("there is no device ", id, "; the daemon has ",
                          device_count()));
  }
  Device device;
  device.connection_ = connection_;
  device.info_ = &connection_->devices()[id];
  return device;
}

bool Client::lost() const {
  const Entry entry;
  return !Use(connection_).Probe().ok();
}

}  // namespace polaris
