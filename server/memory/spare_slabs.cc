#include "server/memory/spare_slabs.h"

#include <algorithm>
#include <utility>

namespace polaris::server {

void SpareSlabs::OnAllocated(Heap& heap, const BankPreference& preference) {
  constexpr Span kLeastTime = std::chrono::milliseconds(200);
  if (!heap.memory().may_block()) return;
  std::shared_ptr<Buffer> keeper = heap.TakeKeeper(preference);
  if (keeper == nullptr) return;
  MutexLock lock(mutex_);
  keepers_.push_back(std::move(keeper));
  due_ = std::min(due_, SteadyNow() + kLeastTime);
  std::erase_if(heaps_, [](const auto& each) { return each.second.expired(); });
  heaps_[&heap] = heap.weak_from_this();
}

bool SpareSlabs::in_use() {
  MutexLock lock(mutex_);
  return std::ranges::any_of(
      heaps_, [](const auto& each) { return !each.second.expired(); });
}

void SpareSlabs::Release(const std::shared_ptr<void>& token) {
  MutexLock lock(mutex_);
  // Under the lock, so that another caller finds these releases in progress.
  keepers_.clear();
  due_ = Instant::max();
  const auto heaps = heaps_;
  lock.Unlock();
  for (const auto& [key, weak] : heaps) {
    if (const std::shared_ptr<Heap> heap = weak.lock())
      heap->AfterReleases([token] {});
  }
}

void SpareSlabs::ReleaseIfDue() {
  MutexLock lock(mutex_);
  if (SteadyNow() < due_) return;
  lock.Unlock();
  Release();
}

}  // namespace polaris::server
