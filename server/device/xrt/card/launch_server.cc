#include "server/device/xrt/card/launch_server.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace polaris::server::xrt_backend {
namespace {

// The daemon answers the launches of a run this often, while the card goes on.
// At the end of the run the card would be idle meanwhile.
constexpr Span kProgressInterval = std::chrono::milliseconds(2);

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

void LaunchServer::Run::TellProgress(wire::LaunchNews& news) {
  news.has_settled = settled;
  news.started = starts.size() - reported;
  std::ranges::copy(std::span(starts).subspan(reported), news.starts.begin());
  reported = starts.size() - 1;
}

std::chrono::milliseconds LaunchServer::Run::TimeToSettle() const {
  return std::max(std::chrono::ceil<std::chrono::milliseconds>(
                      starts.front() + kRunTime - SteadyNow()),
                  std::chrono::milliseconds(1));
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
    if (rest.empty()) {
      ShortenRun(slot);
      continue;
    }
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

void LaunchServer::ShortenRun(const wire::Slot& slot) {
  MutexLock lock(mutex_);
  if (const auto found = running_.find(slot); found != running_.end())
    found->second.launches.resize(found->second.starts.size());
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
      if (!run.settled) limit = std::min(limit, run.TimeToSettle());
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
    if (!result->ok()) return Settle(slot, run, result);
    if (run.starts.back() < run.starts[run.reported] + kProgressInterval)
      return std::nullopt;
    Change change{{slot}, absl::OkStatus()};
    run.TellProgress(change.news);
    return change;
  }
  return Settle(slot, run, result);
}

LaunchServer::Change LaunchServer::Settle(
    const wire::Slot& slot, Run& run,
    const std::optional<absl::Status>& result) {
  Change change{{slot, result.has_value()}, result.value_or(absl::OkStatus())};
  if (!std::exchange(run.settled, true)) run.TellProgress(change.news);
  return change;
}

void LaunchServer::Report(Change change) {
  wire::LaunchNews& news = change.news;
  news.outcome = wire::Outcome::Of(health_.Diagnose(std::move(change.status)));
  // The daemon must not wait for a message that was never sent.
  if (TEMP_FAILURE_RETRY(
          send(wire::kLaunchSocket, &news, news.size(), MSG_NOSIGNAL)) < 0) {
    _exit(1);
  }
}

}  // namespace polaris::server::xrt_backend
