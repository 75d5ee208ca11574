#include "server/device/xrt/card/launch_server.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace polaris::server::xrt_backend {
namespace {

template <typename Value>
Value TakeFront(std::string_view& bytes) {
  Value value{};
  bytes.remove_prefix(
      bytes.copy(reinterpret_cast<char*>(&value), sizeof(value)));
  return value;
}

std::vector<std::string> TakeValues(std::string_view& bytes) {
  std::vector<std::string> values(TakeFront<uint32_t>(bytes));
  for (std::string& value : values) {
    const auto size = TakeFront<uint32_t>(bytes);
    value = bytes.substr(0, size);
    bytes.remove_prefix(value.size());
  }
  return values;
}

}  // namespace

absl::Status LaunchServer::Run::StartNext() {
  starts.push_back(SteadyNow());
  return command.Start(launches[starts.size() - 1]);
}

LaunchServer::LaunchServer(const XrtDesign& design, CardHealth& health)
    : design_(design), health_(health) {
  std::thread(&LaunchServer::StartLaunches, this).detach();
  std::thread(&LaunchServer::WatchLaunches, this).detach();
}

void LaunchServer::StartLaunches() {
  std::vector<char> message(wire::kLargestLaunch);
  while (true) {
    const ssize_t size = TEMP_FAILURE_RETRY(
        recv(wire::kLaunchSocket, message.data(), message.size(), 0));
    if (size <= 0) _exit(0);
    std::string_view rest(message.data(), size);
    const auto slot = TakeFront<wire::Slot>(rest);
    std::vector<std::vector<std::string>> launches;
    while (!rest.empty()) launches.push_back(TakeValues(rest));

    // Holding the lock keeps the watcher from mistaking the end of the
    // command's previous run for the end of this one.
    MutexLock lock(mutex_);
    XrtCommand& command =
        commands_.try_emplace(slot, design_.NewCommand(slot.kernel, slot.unit))
            .first->second;
    Run run{command, std::move(launches)};
    run.settled = run.launches.size() == 1;
    if (const absl::Status status = run.StartNext(); !status.ok()) {
      lock.Unlock();
      Report(Settle(slot, run, status));
      continue;
    }
    running_.emplace(slot, std::move(run));
    newest_ = slot;
    lock.Unlock();
    started_.Signal();
  }
}

void LaunchServer::WatchLaunches() {
  using std::chrono::milliseconds;
  while (true) {
    MutexLock lock(mutex_);
    while (running_.empty()) started_.Wait(mutex_);
    std::vector<Change> changes;
    milliseconds limit(100);
    for (auto& [slot, run] : running_) {
      if (std::optional<Change> change = Advance(slot, run))
        changes.push_back(*std::move(change));
      if (!run.settled) limit = milliseconds(1);
    }
    // The newest is the likeliest to be brief.
    XrtCommand& awaited = commands_.at(
        running_.contains(newest_) ? newest_ : running_.begin()->first);
    for (const Change& change : changes) {
      if (change.news.has_ended != 0) running_.erase(change.news.slot);
    }
    lock.Unlock();
    if (changes.empty()) awaited.Await(limit);
    for (Change& change : changes) Report(std::move(change));
  }
}

std::optional<LaunchServer::Change> LaunchServer::Advance(
    const wire::Slot& slot, Run& run) {
  std::optional<absl::Status> result = run.command.Result();
  const bool in_time =
      !run.settled && SteadyNow() < run.starts.front() + kRunTime;
  if (!result && (in_time || run.settled)) return std::nullopt;
  if (result && result->ok() && in_time &&
      run.starts.size() < run.launches.size()) {
    result = run.StartNext();
    if (result->ok()) return std::nullopt;
  }
  return Settle(slot, run, result);
}

LaunchServer::Change LaunchServer::Settle(
    const wire::Slot& slot, Run& run,
    const std::optional<absl::Status>& result) {
  Change change{{slot, result.has_value()}, result.value_or(absl::OkStatus())};
  if (!std::exchange(run.settled, true)) {
    change.news.started = run.starts.size();
    std::ranges::copy(run.starts, change.news.starts.begin());
  }
  return change;
}

void LaunchServer::Report(Change change) {
  wire::LaunchNews& news = change.news;
  news.outcome = wire::Outcome::Of(health_.Diagnose(std::move(change.status)));
  // The daemon must not wait for a message that was never sent.
  if (TEMP_FAILURE_RETRY(
          send(wire::kLaunchSocket, &news, sizeof(news), MSG_NOSIGNAL)) < 0) {
    _exit(1);
  }
}

}  // namespace polaris::server::xrt_backend
