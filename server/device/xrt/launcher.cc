#include "server/device/xrt/launcher.h"

#include <optional>
#include <utility>

namespace polaris::server::xrt_backend {
namespace {

void Finish(Launcher::Job job, absl::Status status) {
  job.allocations.clear();
  job.done(std::move(status));
}

}  // namespace

Launcher::Launcher(Health& health)
    : health_(health), watcher_([this] { Watch(); }) {}

Launcher::~Launcher() {
  {
    std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  watcher_.join();
  Discard(std::move(loaded_), forsaken_);
}

bool Launcher::Unload() {
  std::unique_lock lock(mutex_);
  if (!running_.empty() || forsaken_) return false;
  std::unique_ptr<Loaded> loaded = std::move(loaded_);
  lock.unlock();
  Discard(std::move(loaded), false);
  return true;
}

void Launcher::Discard(std::unique_ptr<Loaded> loaded, bool in_use) {
  if (loaded == nullptr || (!in_use && health_.Check().ok())) return;
  // See Design. The driver cleans up when the process ends.
  static std::mutex mutex;
  static auto* const never_destroyed = new std::vector<std::unique_ptr<Loaded>>;
  std::lock_guard lock(mutex);
  never_destroyed->push_back(std::move(loaded));
}

void Launcher::Adopt(std::shared_ptr<const xclbin::Image> xclbin,
                     std::unique_ptr<Design> design) {
  std::lock_guard lock(mutex_);
  loaded_ = std::make_unique<Loaded>(
      Loaded{std::move(xclbin), std::move(design), {}});
}

Design& Launcher::design() const {
  std::lock_guard lock(mutex_);
  return *loaded_->design;
}

const xclbin::Metadata& Launcher::metadata() const {
  std::lock_guard lock(mutex_);
  return loaded_->xclbin->metadata;
}

void Launcher::Start(Job job) {
  Submit(std::unique_lock(mutex_), std::move(job), false);
}

bool Launcher::TryStartHelper(Job& job) {
  std::unique_lock lock(mutex_);
  if (running_.contains({job.kernel, job.unit, false}) ||
      running_.contains({job.kernel, job.unit, true}) ||
      std::this_thread::get_id() == watcher_.get_id()) {
    return false;
  }
  Submit(std::move(lock), std::move(job), true);
  return true;
}

// The lock keeps the watcher from taking a command's last end for this one's.
void Launcher::Submit(std::unique_lock<std::mutex> lock, Job job, bool helper) {
  const Slot slot(job.kernel, job.unit, helper);
  absl::Status status = health_.status();
  if (stopping_) status.Update(absl::UnavailableError("the card was closed"));
  if (status.ok()) {
    std::unique_ptr<Command>& command = loaded_->commands[slot];
    if (!command) command = loaded_->design->NewCommand(job.kernel, job.unit);
    status = command->Start(job.values);
  }
  if (!status.ok()) {
    lock.unlock();
    return Finish(std::move(job), health_.Explain(status));
  }
  running_.emplace(slot, std::move(job));
  newest_ = slot;
  lock.unlock();
  changed_.notify_one();
}

void Launcher::Watch() {
  std::vector<std::pair<Job, absl::Status>> ended;
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [this] { return stopping_ || !running_.empty(); });
    if (running_.empty()) return;

    for (auto job = running_.begin(); job != running_.end();) {
      std::optional<absl::Status> result =
          loaded_->commands[job->first]->Result();
      if (!result && (stopping_ || !health_.status().ok())) {
        forsaken_ = true;
        result = health_.status();
        result->Update(absl::UnavailableError("the card was closed"));
      }
      if (!result) {
        ++job;
        continue;
      }
      ended.emplace_back(std::move(job->second), *std::move(result));
      job = running_.erase(job);
    }

    if (ended.empty()) {
      // The newest is the likeliest to be brief.
      Command& command =
          *loaded_
               ->commands[running_.contains(newest_) ? newest_
                                                     : running_.begin()->first];
      lock.unlock();
      command.Await();
    } else {
      lock.unlock();
      for (auto& [job, result] : ended) {
        Finish(std::move(job), health_.Explain(std::move(result)));
      }
      ended.clear();
    }
    lock.lock();
  }
}

}  // namespace polaris::server::xrt_backend
