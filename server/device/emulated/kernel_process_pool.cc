#include "server/device/emulated/kernel_process_pool.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "base/text.h"

namespace polaris::server::emulated {

absl::StatusOr<std::shared_ptr<KernelProcess>> KernelProcessPool::Slot::Process(
    absl::FunctionRef<absl::StatusOr<std::unique_ptr<KernelProcess>>()> spawn) {
  MutexLock lock(spawning_);
  if (process_ == nullptr || process_->has_ended()) {
    ASSIGN_OR_RETURN(process_, spawn());
  }
  return process_;
}

std::shared_ptr<KernelProcess> KernelProcessPool::Slot::RunningProcess() {
  MutexLock lock(spawning_);
  return process_ == nullptr || process_->has_ended() ? nullptr : process_;
}

absl::StatusOr<KernelProcessPool::Slot*> KernelProcessPool::Take(
    const std::shared_ptr<const xclbin::Image>& xclbin, uint64_t session,
    const UnitList& plans, bool shared) {
  MutexLock lock(mutex_);
  for (const size_t plan : plans) {
    const Slot::Key key{session, xclbin.get(), plan};
    Slot& slot = slots_[key];
    if (slot.taken_ > 0) {
      if (!shared) continue;
      ++slot.taken_;
      return &slot;
    }
    if (!slot.eviction_reason_.empty()) {
      const std::string why = std::move(slot.eviction_reason_);
      slots_.erase(key);
      return absl::FailedPreconditionError(absl::StrCat(
          "did not run, because its static variables were lost: ", why,
          "; the next launch starts afresh"));
    }
    slot.key_ = key;
    slot.xclbin_ = xclbin;
    slot.taken_ = 1;
    if (slot.process_ != nullptr) return &slot;
    // No xclbin has more units than that, so one of the workers is idle.
    if (occupied_.size() == kMaxProcesses) {
      Slot* const stateless = FindStateless();
      Evict(stateless != nullptr
                ? *stateless
                : **std::ranges::find(occupied_, 0, &Slot::taken_),
            absl::StrCat("the device was at its limit of ", kMaxProcesses,
                         " workers, and this one had been idle longest"));
    }
    occupied_.push_back(&slot);
    return &slot;
  }
  return nullptr;
}

void KernelProcessPool::Return(Slot& slot) {
  MutexLock lock(mutex_);
  if (--slot.taken_ > 0) return;
  if (slot.process_ == nullptr || slot.process_->has_ended()) {
    EndProcess(slot);
    slots_.erase(Slot::Key(slot.key_));
    return;
  }
  occupied_.splice(occupied_.end(), occupied_,
                   std::ranges::find(occupied_, &slot));
}

absl::Status KernelProcessPool::CheckMemory(Slot& slot, uint64_t bytes) {
  MutexLock lock(mutex_);
  memory_ += bytes - std::exchange(slot.memory_, bytes);
  while (memory_ > memory_limit_) {
    Slot* victim = FindStateless();
    if (victim == nullptr || bytes > memory_limit_) {
      victim = *std::ranges::max_element(occupied_, {}, &Slot::memory_);
    }
    const std::string why =
        absl::StrCat("it had ", FormatByteSize(victim->memory_),
                     " of heap, stack and statics, the most of any kernel, "
                     "when all together "
                     "passed the limit of ",
                     FormatByteSize(memory_limit_), " (--kernel_memory)");
    if (victim == &slot) return Exhausted("ran out of memory: ", why);
    // That launch fails at its own next check.
    if (victim->taken_ > 0) break;
    Evict(*victim, why);
  }
  return absl::OkStatus();
}

void KernelProcessPool::Forget(uint64_t session) {
  MutexLock lock(mutex_);
  auto next = slots_.lower_bound({session, nullptr, 0});
  while (next != slots_.end() && next->first.session == session) {
    const auto each = next++;
    Slot& slot = each->second;
    if (slot.taken_ > 0) continue;
    EndProcess(slot);
    slots_.erase(each);
  }
}

void KernelProcessPool::EndStateless() {
  MutexLock lock(mutex_);
  while (Slot* const slot = FindStateless()) Evict(*slot, "");
}

KernelProcessPool::Slot* KernelProcessPool::FindStateless() const {
  const auto found = std::ranges::find_if(occupied_, [](const Slot* slot) {
    return slot->taken_ == 0 && !slot->process_->has_state();
  });
  return found == occupied_.end() ? nullptr : *found;
}

void KernelProcessPool::Evict(Slot& slot, std::string why) {
  const bool had_state = slot.process_->has_state();
  EndProcess(slot);
  if (had_state) {
    slot.eviction_reason_ = std::move(why);
  } else {
    slots_.erase(Slot::Key(slot.key_));
  }
}

void KernelProcessPool::EndProcess(Slot& slot) {
  occupied_.remove(&slot);
  memory_ -= std::exchange(slot.memory_, 0);
  if (slot.process_ == nullptr) return;
  reaper_.Post(
      [process = std::move(slot.process_)]() mutable { process.reset(); });
}

}  // namespace polaris::server::emulated
