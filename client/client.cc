// Client, Device and Buffer.
#include <bit>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "client/access.h"
#include "client/background.h"
#include "client/remote/lane.h"
#include "client/remote/pipeline.h"
#include "client/remote/pool.h"
#include "client/remote/process.h"

namespace polaris::internal {
namespace {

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
    case absl::StatusCode::kUnauthenticated:
    case absl::StatusCode::kPermissionDenied:
      return ErrorCode::kPermissionDenied;
    case absl::StatusCode::kDeadlineExceeded:
      return ErrorCode::kDeadlineExceeded;
    case absl::StatusCode::kDataLoss:
      return ErrorCode::kDataLost;
    case absl::StatusCode::kFailedPrecondition:
      return ErrorCode::kFailedPrecondition;
    default:
      return ErrorCode::kRuntime;
  }
}

bool IsUtf8(std::string_view text) {
  // The least code point of each length.
  constexpr uint32_t kLeast[] = {0, 0, 0x80, 0x800, 0x10000};
  for (size_t at = 0; at < text.size();) {
    const auto lead = static_cast<uint8_t>(text[at++]);
    const int length = std::countl_one(lead);
    if (length == 0) continue;
    if (length == 1 || length > 4) return false;
    uint32_t point = lead & (0x7f >> length);
    for (int i = 1; i < length; ++i, ++at) {
      if (at == text.size() || (text[at] & 0xc0) != 0x80) return false;
      point = point << 6 | (text[at] & 0x3f);
    }
    const bool surrogate = point >= 0xd800 && point < 0xe000;
    if (point < kLeast[length] || point > 0x10ffff || surrogate) return false;
  }
  return true;
}

v1::InjectFaultRequest::Fault ToWire(Fault fault) {
  switch (fault) {
    case Fault::kHang:
      return v1::InjectFaultRequest::FAULT_HANG;
    case Fault::kReset:
      return v1::InjectFaultRequest::FAULT_RESET;
    case Fault::kUnplug:
      return v1::InjectFaultRequest::FAULT_UNPLUG;
    case Fault::kPlug:
      return v1::InjectFaultRequest::FAULT_PLUG;
    case Fault::kFailLoad:
      return v1::InjectFaultRequest::FAULT_FAIL_LOAD;
  }
  return v1::InjectFaultRequest::FAULT_UNSPECIFIED;
}

// `describe` fills in the device and the placement.
Buffer Allocate(const std::shared_ptr<Connection>& connection, uint64_t size,
                absl::FunctionRef<void(v1::MallocRequest&)> describe) {
  const Entry entry;
  const auto allocate = [&]() -> absl::StatusOr<uint64_t> {
    ASSIGN_OR_RETURN(const auto lane, connection->TakeLane(0));
    v1::MallocRequest& request = lane->Add(&v1::Command::mutable_malloc);
    request.set_size(size);
    describe(request);
    ASSIGN_OR_RETURN(const auto result, lane->Run());
    return result->malloc().handle();
  };
  ThrowIfFailed(RefuseIfUnusable());
  PendingFrees& frees = connection->pending_frees();
  const std::optional<uint64_t> last_free = frees.Last();
  absl::StatusOr<uint64_t> handle = allocate();
  if (absl::IsResourceExhausted(handle.status()) && last_free) {
    frees.AwaitUpTo(*last_free);
    handle = allocate();
  }
  return Access::MakeBuffer(connection, ValueOrThrow(std::move(handle)), size);
}

}  // namespace

absl::Status CheckName(const char* what, std::string_view name) {
  if (IsUtf8(name)) return absl::OkStatus();
  return Invalid("the ", what, " name ", Quoted(std::string(name)),
                 " is not UTF-8");
}

absl::Status OutOfReach(std::string_view what, const Connection& connection) {
  return absl::UnimplementedError(
      absl::StrCat(std::string(what), " is on another daemon than ",
                   connection.link().server(),
                   "; copy between daemons through host memory"));
}

void ThrowIfFailed(const absl::Status& status) {
  if (status.ok()) return;
  // Exit has closed the session under this thread. An exception that nobody
  // catches would turn that exit into an abort, so let the exit win.
  if (LeftBehindByExit()) absl::SleepFor(kExitTime);
  throw Error(CodeOf(status), status.message().empty()
                                  ? status.ToString()
                                  : Printable(status.message()));
}

Buffer::Buffer(Buffer&& other) noexcept
    : connection_(std::move(other.connection_)),
      daemon_(other.daemon_),
      handle_(std::exchange(other.handle_, 0)),
      size_(std::exchange(other.size_, 0)) {}

Buffer& Buffer::operator=(Buffer&& other) noexcept {
  Buffer taken(std::move(other));
  std::swap(connection_, taken.connection_);
  std::swap(daemon_, taken.daemon_);
  std::swap(handle_, taken.handle_);
  std::swap(size_, taken.size_);
  return *this;
}

Buffer::~Buffer() {
  if (!connection_) return;
  const Entry entry;
  // If this fails, the memory is freed when the session ends.
  try {
    connection_->Free(handle_).IgnoreError();
  } catch (const std::exception&) {
  }
}

void Buffer::FreeAsync() {
  const Entry entry;
  if (!connection_ || Unusable()) return;
  // A free waits for the daemon, so it does not share a thread with callbacks.
  static ThreadPool& thread = StartBackgroundThread();
  struct Pending {
    ~Pending() {
      thread.Post([buffer = std::move(buffer), number = number]() mutable {
        const std::shared_ptr<Connection> connection = buffer.connection_;
        buffer = {};
        connection->pending_frees().End(number);
      });
    }

    uint64_t number;
    Buffer buffer;
  };
  const std::vector<TaskPtr> uses = connection_->LastUses({handle_});
  const std::shared_ptr<Pending> pending(
      new Pending{connection_->pending_frees().Begin(), std::move(*this)});
  // The last of these to go has the buffer freed.
  for (const TaskPtr& use : uses) Pipeline::OnEnd(*use, [pending] {});
}

Buffer Device::Malloc(uint64_t size, std::optional<int> bank) const {
  return Allocate(connection_, size, [&](v1::MallocRequest& request) {
    if (bank && *bank < 0) ThrowIfFailed(Invalid("there is no bank ", *bank));
    request.set_device(info_->index);
    if (bank) request.set_bank(*bank);
  });
}

Buffer Device::MallocFor(uint64_t size, std::string_view kernel, int argument,
                         const KernelOptions& options) const {
  return Allocate(connection_, size, [&](v1::MallocRequest& request) {
    if (argument < 0) ThrowIfFailed(Invalid("there is no argument ", argument));
    request.set_device(info_->index);
    v1::KernelArgument& place = *request.mutable_for_argument();
    place.set_index(argument);
    ThrowIfFailed(NameKernel(*connection_, kernel, options, place));
  });
}

void Device::InjectFault(Fault fault, int at_launch) const {
  const Entry entry;
  if (at_launch < 0) ThrowIfFailed(Invalid("there is no launch ", at_launch));
  v1::InjectFaultRequest request;
  request.set_device(info_->index);
  request.set_fault(ToWire(fault));
  request.set_at_launch(at_launch);
  ThrowIfFailed(connection_->InjectFault(request));
}

Queue Device::CreateQueue() const {
  const Entry entry;
  auto lane = ValueOrThrow(connection_->TakeLane(kSpareLanes));
  return Access::MakeQueue(connection_, std::move(lane), info_->index);
}

Client::Client(const ClientOptions& options) {
  const Entry entry;
  pool_ = ValueOrThrow(Pool::Open(options));
}

std::vector<DeviceInfo> Client::ListDevices() const {
  const Entry entry;
  const Pool::Seats seats = ValueOrThrow(pool_->List());
  std::vector<DeviceInfo> devices;
  devices.reserve(seats->size());
  for (const Seat& seat : *seats) devices.push_back(*seat.info);
  return devices;
}

int Client::device_count() const {
  const Entry entry;
  return static_cast<int>(pool_->seats()->size());
}

Device Client::OpenDevice(int id) const {
  const Entry entry;
  Seat seat = ValueOrThrow(pool_->OpenDevice(id));
  return Access::MakeDevice(std::move(seat.connection), std::move(seat.info));
}

bool Client::lost() const {
  const Entry entry;
  return pool_->Lost();
}

}  // namespace polaris::internal
