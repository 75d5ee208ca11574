#include "client/session/session.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/status.h"
#include "client/boundary/process.h"

namespace polaris::internal {
namespace {

// The sessions to close at exit. Never destroyed.
struct OpenSessions {
  static OpenSessions& Get() {
    static auto* const all = new OpenSessions;
    return *all;
  }
  Mutex mutex;
  std::map<Session*, std::weak_ptr<Session>> sessions ABSL_GUARDED_BY(mutex);
};

std::atomic<uint64_t> sessions_opened = 0;

}  // namespace

absl::StatusOr<std::shared_ptr<Session>> Session::Open(
    const std::vector<Endpoint>& endpoints, const Settings& settings,
    absl::Time deadline) {
  RETURN_IF_ERROR(RefuseIfUnusable());
  ASSIGN_OR_RETURN(
      std::unique_ptr<Link> link,
      Link::Open(endpoints, settings, SessionTrace::IsWanted(), deadline));
  std::shared_ptr<Session> session(new Session(std::move(link)),
                                   [](Session* ending) {
                                     const ApiCallScope scope;
                                     if (!Unusable()) delete ending;
                                   });
  RETURN_IF_ERROR(session->ListDevices().status());
  SetLastAction(CloseAll);
  OpenSessions& all = OpenSessions::Get();
  MutexLock lock(all.mutex);
  all.sessions.emplace(session.get(), session);
  return session;
}

Session::Session(std::unique_ptr<Link> link)
    : link_(std::move(link)),
      trace_(SessionTrace::Open(link_->server())),
      host_heap_(std::make_shared<HostHeap>(link_->server())),
      id_(++sessions_opened),
      daemon_(std::hash<std::string>()(link_->server()) << 32 |
              static_cast<uint32_t>(id_)),
      context_{*link_,
               link_->granted().limits(),
               std::ranges::count(link_->granted().capabilities(),
                                  v1::CAPABILITY_CANCEL) > 0,
               link_->round_trip(),
               trace_.get(),
               link_->settings().copy_connections} {}

Session::~Session() {
  OpenSessions& all = OpenSessions::Get();
  MutexLock lock(all.mutex);
  all.sessions.erase(this);
  lock.Unlock();
  // This frees all buffers, so the queue of frees need not be waited for.
  link_->Close();
}

std::shared_ptr<Session> Session::Find(uint64_t daemon) {
  OpenSessions& all = OpenSessions::Get();
  MutexLock lock(all.mutex);
  for (const auto& [session, weak] : all.sessions) {
    if (session->daemon() == daemon) return weak.lock();
  }
  return nullptr;
}

absl::Status Session::CheckCanReserve() const {
  if (std::ranges::count(link_->granted().capabilities(),
                         v1::CAPABILITY_RESERVE) > 0) {
    return absl::OkStatus();
  }
  return absl::UnimplementedError(absl::StrCat(
      link_->server(),
      " has no reservations, registers or addresses; update polarisd"));
}

Session::Devices Session::devices() {
  MutexLock lock(mutex_);
  return devices_;
}

absl::StatusOr<Session::Devices> Session::ListDevices() {
  v1::ListDevicesResponse response;
  RETURN_IF_ERROR(CallWithRetries(*link_, "ListDevices",
                                  v1::ListDevicesRequest(), response));
  auto devices = std::make_shared<const std::vector<ListedDevice>>(
      ListedDevice::AllOf(response, link_->server()));
  MutexLock lock(mutex_);
  absence_ = response.problem();
  return devices_ = std::move(devices);
}

absl::Status Session::NoSuchDevice(int id) {
  MutexLock lock(mutex_);
  if (devices_->empty()) {
    return absl::FailedPreconditionError(
        absl::StrCat(link_->server(), " has no device: ", absence_));
  }
  return Invalid("there is no device ", id, "; the daemon has ",
                 devices_->size());
}

absl::Status Session::InjectFault(const v1::InjectFaultRequest& request) {
  // It has no order, so it cannot be repeated. This mends an old break first.
  RETURN_IF_ERROR(ListDevices().status());
  ASSIGN_OR_RETURN(const auto channel, link_->GetChannel(Route::kCommands));
  v1::InjectFaultResponse response;
  absl::Status status = channel->Call("InjectFault", {}, request, response);
  if (!IsConnectionFailure(status)) return status;
  RETURN_IF_ERROR(link_->Report(*channel, status));
  return absl::UnavailableError(
      "the connection broke, so the fault may or may not have been injected");
}

absl::StatusOr<uint64_t> Session::Malloc(const v1::MallocRequest& request) {
  RETURN_IF_ERROR(RefuseIfUnusable());
  MutexLock lock(mutex_);
  QueueDriver* const frees = frees_.get();
  lock.Unlock();
  CommandPtr last_free =
      frees ? frees->FindLast([](const Command&) { return true; }) : nullptr;
  while (true) {
    const CommandPtr malloc =
        Command::Make("Malloc", v1::Command::kMalloc, request);
    absl::Status status = Run(malloc);
    if (status.ok()) return malloc->outcome.number;
    if (!absl::IsResourceExhausted(status) || !last_free) return status;
    QueueDriver::Await(*std::exchange(last_free, nullptr));
  }
}

absl::StatusOr<uint64_t> Session::FixAddress(
    const v1::FixAddressRequest& request) {
  RETURN_IF_ERROR(RefuseIfUnusable());
  RETURN_IF_ERROR(CheckCanReserve());
  const CommandPtr command =
      Command::Make("FixAddress", v1::Command::kFixAddress, request);
  RETURN_IF_ERROR(Run(command));
  return command->outcome.number;
}

std::vector<CommandPtr> Session::MakeFrees(std::vector<uint64_t> handles) {
  std::vector<CommandPtr> frees;
  frees.reserve(handles.size());
  v1::FreeRequest request;
  for (const uint64_t handle : handles) {
    request.set_handle(handle);
    frees.push_back(Command::Make("Free", v1::Command::kFree, request));
  }
  frees.front()->waits.barriers = queues_.LastUses(std::move(handles));
  return frees;
}

absl::Status Session::Free(uint64_t handle) {
  RETURN_IF_ERROR(RefuseIfUnusable());
  return Run(MakeFrees({handle}).front());
}

absl::StatusOr<CommandPtr> Session::FreeAsync(uint64_t handle) {
  RETURN_IF_ERROR(RefuseIfUnusable());
  MutexLock lock(mutex_);
  if (!frees_) {
    ASSIGN_OR_RETURN(frees_, queues_.Take(/*spare=*/0));
  }
  QueueDriver& frees = *frees_;
  lock.Unlock();
  CommandPtr free = MakeFrees({handle}).front();
  RETURN_IF_ERROR(frees.Enqueue(free));
  return free;
}

absl::Status Session::Run(const CommandPtr& command) {
  if (trace_) command->trace.called = SteadyNow();
  ASSIGN_OR_RETURN(const QueuePool::Queue queue, queues_.Take(/*spare=*/0));
  return queue->Run({&command, 1});
}

void Session::CloseAll() {
  std::vector<std::shared_ptr<Session>> open;
  OpenSessions& all = OpenSessions::Get();
  MutexLock lock(all.mutex);
  for (const auto& [key, weak] : all.sessions) {
    if (auto session = weak.lock()) open.push_back(std::move(session));
  }
  lock.Unlock();
  // A command may wait for one in another session, so none is closed before
  // that.
  for (const auto& session : open) session->queues_.FinishQueuedWork();
  for (const auto& session : open) session->link_->Close();
}

}  // namespace polaris::internal
