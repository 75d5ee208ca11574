#include "server/device/xrt/launcher.h"

#include <sys/socket.h>

#include <algorithm>
#include <iterator>
#include <span>
#include <utility>

#include "base/status.h"

namespace polaris::server::xrt_backend {
namespace {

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

void Launcher::Request::Finish(absl::Status status) && {
  launches.clear();
  if (progress)
    std::exchange(progress, nullptr)(std::array{SteadyNow()}, /*settled=*/true);
  std::exchange(done, nullptr)(std::move(status));
}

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
  if (!status.ok()) std::move(request).Finish(status);
}

void Launcher::ShortenRun(uint32_t kernel, uint32_t unit) {
  const wire::Slot slot{kernel, unit, false};
  MutexLock lock(mutex_);
  const auto found = running_.find(slot);
  if (found == running_.end() || !found->second.progress) return;
  unsent_.emplace_back(wire::BytesOf(slot));
  SendWaitingLocked();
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
  if (!status.ok()) std::move(request).Finish(status);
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

void Launcher::ReportProgress(const wire::LaunchNews& news) {
  const bool settled = news.has_settled != 0;
  MutexLock lock(mutex_);
  // Only this thread changes or removes a request that has been sent.
  Request& request = running_.at(news.slot);
  std::vector<Arguments> released = std::exchange(request.launches, {});
  const auto last_started = released.begin() + (news.started - 1);
  std::move(last_started, settled ? last_started + 1 : released.end(),
            std::back_inserter(request.launches));
  Device::Progress last_report =
      settled ? std::exchange(request.progress, nullptr) : nullptr;
  lock.Unlock();
  released.clear();
  (settled ? last_report : request.progress)(
      std::span(news.starts).first(news.started), settled);
}

void Launcher::Listen() {
  wire::LaunchNews news;
  while (TEMP_FAILURE_RETRY(
             recv(process_.launch_socket(), &news, sizeof(news), 0)) > 0) {
    if (news.started > 0) ReportProgress(news);
    if (news.has_ended == 0) continue;
    absl::Status status = news.outcome.status();
    if (absl::IsUnavailable(status)) status = process_.End(status);
    MutexLock lock(mutex_);
    SendWaitingLocked();
    auto request = running_.extract(news.slot);
    lock.Unlock();
    if (request) std::move(request.mapped()).Finish(std::move(status));
  }
  const absl::Status loss = process_.OnHangUp();
  MutexLock lock(mutex_);
  auto abandoned = std::exchange(running_, {});
  lock.Unlock();
  for (auto& [slot, request] : abandoned) std::move(request).Finish(loss);
}

}  // namespace polaris::server::xrt_backend
