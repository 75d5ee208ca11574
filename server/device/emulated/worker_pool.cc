#include "server/device/emulated/worker_pool.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "base/text.h"

namespace polaris::server::emulated {

absl::StatusOr<WorkerPool::Seat*> WorkerPool::Take(
    const std::shared_ptr<const xclbin::Image>& xclbin, const Launch& launch) {
  const UnitList units = launch.allowed_units.empty() ? UnitList{launch.unit}
                                                      : launch.allowed_units;
  std::lock_guard lock(mutex_);
  for (const size_t unit : units) {
    const Seat::Key key{launch.session, xclbin.get(), launch.kernel, unit};
    Seat& seat = seats_[key];
    if (seat.taken_) continue;
    if (!seat.loss_.empty()) {
      const std::string why = std::move(seat.loss_);
      seats_.erase(key);
      return absl::FailedPreconditionError(absl::StrCat(
          "did not run, because its static variables were lost: ", why,
          "; the next launch starts afresh"));
    }
    seat.key_ = key;
    seat.xclbin_ = xclbin;
    seat.taken_ = true;
    if (seat.worker != nullptr) return &seat;
    // No xclbin has more units than that, so one of the workers is idle.
    if (occupied_.size() == kMostWorkers) {
      Seat* const stateless = FindStateless();
      Evict(stateless != nullptr
                ? *stateless
                : **std::ranges::find(occupied_, false, &Seat::taken_),
            absl::StrCat("the device was at its limit of ", kMostWorkers,
                         " workers, and this one had been idle longest"));
    }
    occupied_.push_back(&seat);
    return &seat;
  }
  return nullptr;
}

void WorkerPool::Return(Seat& seat) {
  std::lock_guard lock(mutex_);
  seat.taken_ = false;
  if (seat.worker == nullptr) {
    EndWorker(seat);
    seats_.erase(Seat::Key(seat.key_));
    return;
  }
  occupied_.splice(occupied_.end(), occupied_,
                   std::ranges::find(occupied_, &seat));
}

absl::Status WorkerPool::CheckMemory(Seat& seat, uint64_t bytes) {
  std::lock_guard lock(mutex_);
  memory_ += bytes - std::exchange(seat.memory_, bytes);
  while (memory_ > memory_limit_) {
    Seat* victim = FindStateless();
    if (victim == nullptr || bytes > memory_limit_) {
      victim = *std::ranges::max_element(occupied_, {}, &Seat::memory_);
    }
    const std::string why =
        absl::StrCat("it had ", FormatByteSize(victim->memory_),
                     " of heap, stack and statics, the most of any kernel, "
                     "when all together "
                     "passed the limit of ",
                     FormatByteSize(memory_limit_), " (--kernel_memory)");
    if (victim == &seat) return Exhausted("ran out of memory: ", why);
    // That launch fails at its own next check.
    if (victim->taken_) break;
    Evict(*victim, why);
  }
  return absl::OkStatus();
}

void WorkerPool::Forget(uint64_t session) {
  std::lock_guard lock(mutex_);
  auto next = seats_.lower_bound({session, nullptr, 0, 0});
  while (next != seats_.end() && next->first.session == session) {
    const auto each = next++;
    Seat& seat = each->second;
    if (seat.taken_) continue;
    EndWorker(seat);
    seats_.erase(each);
  }
}

void WorkerPool::EndStateless() {
  std::lock_guard lock(mutex_);
  while (Seat* const seat = FindStateless()) Evict(*seat, "");
}

WorkerPool::Seat* WorkerPool::FindStateless() const {
  const auto found = std::ranges::find_if(occupied_, [](const Seat* seat) {
    return !seat->taken_ && !seat->worker->has_state();
  });
  return found == occupied_.end() ? nullptr : *found;
}

void WorkerPool::Evict(Seat& seat, std::string why) {
  const bool had_state = seat.worker->has_state();
  EndWorker(seat);
  if (had_state) {
    seat.loss_ = std::move(why);
  } else {
    seats_.erase(Seat::Key(seat.key_));
  }
}

void WorkerPool::EndWorker(Seat& seat) {
  occupied_.remove(&seat);
  memory_ -= std::exchange(seat.memory_, 0);
  if (seat.worker == nullptr) return;
  reaper_.Post([worker = std::move(seat.worker)]() mutable { worker.reset(); });
}

}  // namespace polaris::server::emulated
