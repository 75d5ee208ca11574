#include "server/device/xrt/launcher.h"

#include <sys/socket.h>

#include <utility>

#include "base/status.h"

namespace polaris::server::xrt_backend {
namespace {

void Finish(Launcher::Request request, absl::Status status) {
  request.launches.clear();
  if (request.settled) request.settled(std::array{SteadyNow()});
  request.done(std::move(status));
}

// Returns false, and adds nothing, if the message has no room.
bool AddLaunch(const Launcher::Arguments& launch, std::string& message) {
  const size_t before = message.size();
  message += wire::BytesOf(static_cast<uint32_t>(launch.values.size()));
  for (const std::string& value : launch.values) {
    message += wire::BytesOf(static_cast<uint32_t>(value.size()));
    message += value;
  }
  if (message.size() <= wire::kLargestLaunch) return true;
  message.resize(before);
  return false;
}

}  // namespace

Launcher::Launcher(CardProcess& process)
    : process_(process), listener_([this] { Listen(); }) {}

Launcher::~Launcher() {
  process_.EndBecause("was closed").IgnoreError();
  listener_.join();
}

bool Launcher::idle() const {
  MutexLock lock(mutex_);
  return running_.empty();
}

void Launcher::Start(Request request) {
  MutexLock lock(mutex_);
  const absl::Status status = Submit(request, /*helper=*/false);
  lock.Unlock();
  if (!status.ok()) Finish(std::move(request), status);
}

bool Launcher::TryStartHelper(Request& request) {
  MutexLock lock(mutex_);
  if (running_.contains({request.kernel, request.unit, false}) ||
      running_.contains({request.kernel, request.unit, true}) ||
      std::this_thread::get_id() == listener_.get_id()) {
    return false;
  }
  const absl::Status status = Submit(request, /*helper=*/true);
  lock.Unlock();
  if (!status.ok()) Finish(std::move(request), status);
  return true;
}

absl::Status Launcher::Submit(Request& request, bool helper) {
  // The listener ends all that run once it has seen this fail, under the lock.
  RETURN_IF_ERROR(process_.status());
  const wire::Slot slot{request.kernel, request.unit, helper};
  std::string message(wire::BytesOf(slot));
  const auto left_out = std::ranges::find_if_not(
      request.launches,
      [&](const Arguments& each) { return AddLaunch(each, message); });
  if (left_out == request.launches.begin()) {
    return Invalid("its arguments are past the limit of ", wire::kLargestLaunch,
                   " bytes");
  }
  running_.emplace(slot, std::move(request));
  unsent_.push_back(std::move(message));
  SendWaitingLocked();
  return absl::OkStatus();
}

void Launcher::SendWaiting() {
  MutexLock lock(mutex_);
  SendWaitingLocked();
}

void Launcher::SendWaitingLocked() {
  while (!unsent_.empty() &&
         SendWithDescriptors(process_.launch_socket(), unsent_.front())) {
    unsent_.pop_front();
  }
}

void Launcher::Settle(const wire::Slot& slot, std::span<const Instant> starts) {
  MutexLock lock(mutex_);
  Request& request = running_.at(slot);
  Device::Settled settled = std::exchange(request.settled, nullptr);
  std::vector<Arguments> others = std::exchange(request.launches, {});
  request.launches.push_back(std::move(others[starts.size() - 1]));
  lock.Unlock();
  others.clear();
  settled(starts);
}

void Launcher::Listen() {
  wire::LaunchNews news;
  while (TEMP_FAILURE_RETRY(recv(process_.launch_socket(), &news, sizeof(news),
                                 0)) == sizeof(news)) {
    if (news.started > 0)
      Settle(news.slot, std::span(news.starts).first(news.started));
    if (news.has_ended == 0) continue;
    absl::Status status = news.outcome.status();
    if (absl::IsUnavailable(status)) status = process_.End(status);
    MutexLock lock(mutex_);
    SendWaitingLocked();
    auto request = running_.extract(news.slot);
    lock.Unlock();
    if (request) Finish(std::move(request.mapped()), std::move(status));
  }
  const absl::Status loss = process_.OnHangUp();
  MutexLock lock(mutex_);
  auto abandoned = std::exchange(running_, {});
  lock.Unlock();
  for (auto& [slot, request] : abandoned) Finish(std::move(request), loss);
}

}  // namespace polaris::server::xrt_backend
