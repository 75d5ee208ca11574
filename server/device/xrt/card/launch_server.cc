#include "server/device/xrt/card/launch_server.h"

#include <sys/socket.h>
#include <unistd.h>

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

}  // namespace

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
    std::vector<std::string> values;
    while (!rest.empty()) {
      const auto value_size = TakeFront<uint32_t>(rest);
      rest.remove_prefix(
          values.emplace_back(rest.substr(0, value_size)).size());
    }

    // Holding the lock keeps the watcher from mistaking the end of the
    // command's previous run for the end of this one.
    MutexLock lock(mutex_);
    XrtCommand& command =
        commands_.try_emplace(slot, design_.NewCommand(slot.kernel, slot.unit))
            .first->second;
    const absl::Status status = command.Start(values);
    if (status.ok()) {
      running_.insert(slot);
      newest_ = slot;
    }
    lock.Unlock();
    status.ok() ? started_.Signal() : ReportEnd(slot, status);
  }
}

void LaunchServer::WatchLaunches() {
  while (true) {
    MutexLock lock(mutex_);
    while (running_.empty()) started_.Wait(mutex_);
    std::vector<std::pair<wire::Slot, absl::Status>> ended;
    for (const wire::Slot& slot : running_) {
      if (std::optional<absl::Status> result = commands_.at(slot).Result()) {
        ended.emplace_back(slot, *std::move(result));
      }
    }
    // The newest is the likeliest to be brief.
    XrtCommand& awaited =
        commands_.at(running_.contains(newest_) ? newest_ : *running_.begin());
    for (const auto& [slot, status] : ended) running_.erase(slot);
    lock.Unlock();
    if (ended.empty()) awaited.Await();
    for (auto& [slot, status] : ended) ReportEnd(slot, std::move(status));
  }
}

void LaunchServer::ReportEnd(const wire::Slot& slot, absl::Status status) {
  const wire::LaunchEnded ended{
      slot, wire::Outcome::Of(health_.Diagnose(std::move(status)))};
  // The daemon must not wait for a message that was never sent.
  if (TEMP_FAILURE_RETRY(
          send(wire::kLaunchSocket, &ended, sizeof(ended), MSG_NOSIGNAL)) < 0) {
    _exit(1);
  }
}

}  // namespace polaris::server::xrt_backend
