#include "server/device/xrt/launcher.h"

#include <optional>
#include <utility>

#include "base/mutex.h"
#include "base/status.h"

namespace polaris::server::xrt_backend {
namespace {

void Finish(Launcher::Request request, absl::Status status) {
  request.allocations.clear();
  request.done(std::move(status));
}

}  // namespace

Launcher::Launcher(CardHealth& health)
    : health_(health), watcher_([this] { Watch(); }) {}

Launcher::~Launcher() {
  {
    MutexLock lock(mutex_);
    stopping_ = true;
  }
  changed_.Signal();
  watcher_.join();
  Discard(std::move(loaded_), abandoned_request_);
}

bool Launcher::Unload() {
  MutexLock lock(mutex_);
  if (!running_.empty() || abandoned_request_) return false;
  std::unique_ptr<Loaded> loaded = std::move(loaded_);
  lock.Unlock();
  Discard(std::move(loaded), false);
  return true;
}

void Launcher::Discard(std::unique_ptr<Loaded> loaded, bool in_use) {
  if (loaded == nullptr || (!in_use && health_.Check().ok())) return;
  // See XrtDesign. The driver cleans up when the process ends.
  static Mutex mutex;
  static auto* const never_destroyed = new std::vector<std::unique_ptr<Loaded>>;
  MutexLock lock(mutex);
  never_destroyed->push_back(std::move(loaded));
}

void Launcher::SetDesign(std::shared_ptr<const xclbin::Image> xclbin,
                         std::unique_ptr<XrtDesign> design) {
  MutexLock lock(mutex_);
  loaded_ = std::make_unique<Loaded>(
      Loaded{std::move(xclbin), std::move(design), {}});
}

XrtDesign& Launcher::design() const {
  MutexLock lock(mutex_);
  return *loaded_->design;
}

const xclbin::Metadata& Launcher::metadata() const {
  MutexLock lock(mutex_);
  return loaded_->xclbin->metadata;
}

void Launcher::Start(Request request) {
  MutexLock lock(mutex_);
  const absl::Status status = Submit(request, /*helper=*/false);
  lock.Unlock();
  AfterSubmit(request, status);
}

bool Launcher::TryStartHelper(Request& request) {
  MutexLock lock(mutex_);
  if (running_.contains({request.kernel, request.unit, false}) ||
      running_.contains({request.kernel, request.unit, true}) ||
      std::this_thread::get_id() == watcher_.get_id()) {
    return false;
  }
  const absl::Status status = Submit(request, /*helper=*/true);
  lock.Unlock();
  AfterSubmit(request, status);
  return true;
}

// Holding the lock keeps the watcher from mistaking the end of the command's
// previous run for the end of this one.
absl::Status Launcher::Submit(Request& request, bool helper) {
  RETURN_IF_ERROR(health_.status());
  if (stopping_) return absl::UnavailableError("the card was closed");
  const Slot slot(request.kernel, request.unit, helper);
  XrtCommand& command =
      loaded_->commands
          .try_emplace(
              slot, loaded_->design->NewCommand(request.kernel, request.unit))
          .first->second;
  RETURN_IF_ERROR(command.Start(request.values));
  running_.emplace(slot, std::move(request));
  newest_ = slot;
  return absl::OkStatus();
}

void Launcher::AfterSubmit(Request& request, const absl::Status& status) {
  if (status.ok()) return changed_.Signal();
  Finish(std::move(request), health_.Diagnose(status));
}

void Launcher::Watch() {
  std::vector<std::pair<Request, absl::Status>> ended;
  MutexLock lock(mutex_);
  for (;;) {
    while (!stopping_ && running_.empty()) changed_.Wait(mutex_);
    if (running_.empty()) return;

    for (auto request = running_.begin(); request != running_.end();) {
      std::optional<absl::Status> result =
          loaded_->commands.at(request->first).Result();
      if (!result && (stopping_ || !health_.status().ok())) {
        abandoned_request_ = true;
        result = health_.status();
        result->Update(absl::UnavailableError("the card was closed"));
      }
      if (!result) {
        ++request;
        continue;
      }
      ended.emplace_back(std::move(request->second), *std::move(result));
      request = running_.erase(request);
    }

    if (ended.empty()) {
      // The newest is the likeliest to be brief.
      XrtCommand& command = loaded_->commands.at(
          running_.contains(newest_) ? newest_ : running_.begin()->first);
      lock.Unlock();
      command.Await();
    } else {
      lock.Unlock();
      for (auto& [request, result] : ended) {
        Finish(std::move(request), health_.Diagnose(std::move(result)));
      }
      ended.clear();
    }
    lock.Lock();
  }
}

}  // namespace polaris::server::xrt_backend
