#include "client/remote/connection.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "client/remote/device_info.h"
#include "client/remote/lane.h"
#include "client/remote/process.h"
#include "proto/protocol.h"

namespace polaris::internal {
namespace {

constexpr absl::Duration kLongestBeat = absl::Seconds(2);
constexpr absl::Duration kBeatTimeout = absl::Seconds(4);
// One miss can be this process's own fault, if it was stopped meanwhile.
constexpr int kMissesUntilLost = 2;
constexpr absl::Duration kCloseTimeout = absl::Seconds(3);

// The connections to close at exit. Never destroyed.
struct Registry {
  static Registry& Get() {
    static auto* const registry = new Registry;
    return *registry;
  }
  std::mutex mutex;
  std::map<Connection*, std::weak_ptr<Connection>> open;
};

}  // namespace

absl::StatusOr<std::shared_ptr<Connection>> Connection::Open(
    const Address& address, const Settings& settings, absl::Time deadline) {
  RETURN_IF_ERROR(RefuseIfUnusable());
  const std::shared_ptr<Connection> connection(
      new Connection(address.ToString(), settings), [](Connection* ending) {
        const Entry entry;
        if (!Unusable()) delete ending;
      });
  RETURN_IF_ERROR(connection->Start(address, settings.lease, deadline));
  SetLastAction(CloseAll);
  std::lock_guard lock(Registry::Get().mutex);
  Registry::Get().open.emplace(connection.get(), connection);
  return connection;
}

Connection::Connection(std::string server, Settings settings)
    : server_(std::move(server)), settings_(std::move(settings)) {}

Connection::~Connection() {
  {
    std::lock_guard lock(Registry::Get().mutex);
    Registry::Get().open.erase(this);
  }
  Close();
}

absl::Status Connection::Start(const Address& address, absl::Duration lease,
                               absl::Time deadline) {
  ASSIGN_OR_RETURN(Socket first, Socket::Connect(address, deadline));
  ASSIGN_OR_RETURN(Socket second, first.ConnectAgain(deadline));
  const std::string authority = address.is_unix() ? "localhost" : server_;
  ASSIGN_OR_RETURN(bulk_, Channel::Create(std::move(second), authority));
  ASSIGN_OR_RETURN(control_, Channel::Create(std::move(first), authority));
  v1::OpenSessionRequest request;
  request.set_min_version(kProtocolVersion);
  request.set_lease_ms(absl::ToInt64Milliseconds(lease));
  RETURN_IF_ERROR(
      control_->Call("OpenSession", "", deadline, request, granted_));
  WithSignalsBlocked([this] { heartbeat_ = std::thread([this] { Beat(); }); });
  return ListDevices(deadline).status();
}

Connection::Devices Connection::devices() {
  // Then no thread can change them, and the lock may be held for good.
  if (Unusable()) return devices_;
  std::lock_guard lock(mutex_);
  return devices_;
}

absl::StatusOr<Connection::Devices> Connection::ListDevices(
    absl::Time deadline) {
  RETURN_IF_ERROR(Check());
  v1::ListDevicesResponse response;
  RETURN_IF_ERROR(Explain(control_->Call("ListDevices", "", deadline,
                                         v1::ListDevicesRequest(), response)));
  auto devices = std::make_shared<const std::vector<DeviceInfo>>(
      ToDeviceInfo(response, server_));
  std::lock_guard lock(mutex_);
  return devices_ = std::move(devices);
}

absl::Status Connection::InjectFault(const v1::InjectFaultRequest& request) {
  RETURN_IF_ERROR(Check());
  v1::InjectFaultResponse response;
  return Explain(control_->Call("InjectFault", "", absl::InfiniteFuture(),
                                request, response));
}

absl::Status Connection::Check() {
  RETURN_IF_ERROR(RefuseIfUnusable());
  std::lock_guard lock(mutex_);
  return lost_;
}

absl::Status Connection::Probe() {
  RETURN_IF_ERROR(Check());
  return control_->socket().PeerHasClosed() ? Lose("the daemon hung up")
                                            : absl::OkStatus();
}

absl::Status Connection::Explain(const absl::Status& status) {
  if (status.ok()) return status;
  if (absl::IsNotFound(status)) {
    // The daemon's own message ends with the reason.
    const absl::string_view message = status.message();
    return Lose(absl::StrCat(message.substr(message.rfind(':') + 1),
                             absl::StrContains(message, "lease")
                                 ? "; under a debugger, set POLARIS_LEASE=1h"
                                 : ""));
  }
  if (absl::IsUnavailable(status) || absl::IsCancelled(status) ||
      control_->socket().PeerHasClosed() || bulk_->socket().PeerHasClosed()) {
    return Lose("the connection broke; has the daemon stopped?");
  }
  return status;
}

absl::StatusOr<Connection::LaneLease> Connection::TakeLane(uint64_t spare) {
  RETURN_IF_ERROR(RefuseIfUnusable());
  std::lock_guard lock(mutex_);
  RETURN_IF_ERROR(lost_);
  if (lanes_ - idle_lanes_.size() + spare >= limits().max_queues()) {
    return Exhausted("past the limit of ", limits().max_queues() - spare,
                     " queues in use at once");
  }
  if (idle_lanes_.empty()) {
    // So that giving a lane back cannot fail.
    idle_lanes_.reserve(lanes_ + 1);
    idle_lanes_.push_back(std::make_unique<Lane>(*this));
    ++lanes_;
  }
  LaneLease lease(idle_lanes_.back().release(), {this});
  idle_lanes_.pop_back();
  return lease;
}

void Connection::LaneReturner::operator()(Lane* lane) const {
  const Entry entry;
  if (Unusable()) return;
  lane->Discard();
  std::lock_guard lock(connection->mutex_);
  connection->idle_lanes_.emplace_back(lane);
}

std::unique_ptr<Stream> Connection::OpenSubmit() {
  return control_->Open("Submit", granted_.session());
}

absl::Status Connection::WithBulkStream(
    absl::string_view method, absl::FunctionRef<absl::Status(Stream&)> use) {
  RETURN_IF_ERROR(Check());
  {
    std::unique_lock lock(mutex_);
    bulk_stream_ended_.wait(lock,
                            [this] { return bulk_streams_ < kBulkStreams; });
    ++bulk_streams_;
  }
  const absl::Cleanup make_room = [this] {
    std::lock_guard lock(mutex_);
    --bulk_streams_;
    bulk_stream_ended_.notify_one();
  };
  return Explain(use(*bulk_->Open(method, granted_.session())));
}

void Connection::Beat() {
  const absl::Duration interval =
      std::min(absl::Milliseconds(granted_.lease_ms()) / 4, kLongestBeat);
  for (int misses = 0; misses < kMissesUntilLost;) {
    {
      std::unique_lock lock(mutex_);
      if (became_lost_.wait_for(
              lock,
              absl::ToChronoMilliseconds(misses > 0 ? absl::ZeroDuration()
                                                    : interval),
              [this] { return !lost_.ok(); })) {
        return;
      }
    }
    v1::RenewSessionResponse response;
    const absl::Status status = Explain(control_->Call(
        "RenewSession", granted_.session(), absl::Now() + kBeatTimeout,
        v1::RenewSessionRequest(), response));
    misses = status.ok() ? 0 : misses + 1;
  }
  Lose(absl::StrCat("the daemon has not answered for ",
                    absl::FormatDuration(kMissesUntilLost * kBeatTimeout)))
      .IgnoreError();
}

absl::Status Connection::Lose(absl::string_view reason) {
  std::lock_guard lock(mutex_);
  lost_.Update(absl::NotFoundError(absl::StrCat(
      "the session with ", server_, " is lost, with all its buffers: ",
      Printable(absl::StripAsciiWhitespace(reason)))));
  became_lost_.notify_all();
  control_->socket().Cut();
  bulk_->socket().Cut();
  return lost_;
}

void Connection::Close() {
  if (!heartbeat_.joinable()) return;
  if (Check().ok()) {
    // If this fails, the lease ends the session instead.
    v1::CloseSessionResponse response;
    control_
        ->Call("CloseSession", granted_.session(), absl::Now() + kCloseTimeout,
               v1::CloseSessionRequest(), response)
        .IgnoreError();
  }
  Lose("it was closed").IgnoreError();
  heartbeat_.join();
}

void Connection::CloseAll() {
  std::vector<std::shared_ptr<Connection>> open;
  {
    std::lock_guard lock(Registry::Get().mutex);
    for (const auto& [key, weak] : Registry::Get().open) {
      open.push_back(weak.lock());
    }
  }
  for (const std::shared_ptr<Connection>& connection : open) {
    if (connection) connection->Close();
  }
}

}  // namespace polaris::internal
