#include "server/rpc/network_threads.h"

#include <algorithm>
#include <system_error>
#include <utility>

#include "absl/hash/hash.h"

namespace polaris::server {

NetworkThreads::NetworkThreads(unsigned most, Poll poll)
    : most_(most), poll_(std::move(poll)) {
  first_ = std::thread([this] {
    while (poll_(polling_ == 1 ? Role::kAlone : Role::kFirst)) {
    }
  });
}

NetworkThreads::~NetworkThreads() {
  first_.join();
  MutexLock lock(mutex_);
  stopping_ = true;
  const auto extras = std::exchange(extras_, {});
  lock.Unlock();
  for (const std::future<void>& extra : extras) extra.wait();
}

void NetworkThreads::NoteBulk(const void* connection, Instant now) {
  busy_until_[absl::Hash<const void*>()(connection) % busy_until_.size()].store(
      now + kBusyTime, std::memory_order_relaxed);
  const unsigned needed = ThreadsNeeded(now);
  if (polling_ >= needed) return;
  MutexLock lock(mutex_);
  if (stopping_ || polling_ >= needed) return;
  std::erase_if(extras_, [](const std::future<void>& extra) {
    return extra.wait_for(Span::zero()) == std::future_status::ready;
  });
  ++polling_;
  try {
    extras_.push_back(
        std::async(std::launch::async, &NetworkThreads::RunExtra, this));
  } catch (const std::system_error&) {
    // The threads that there are do all the work.
    --polling_;
  }
}

unsigned NetworkThreads::ThreadsNeeded(Instant now) const {
  const unsigned busy = std::ranges::count_if(
      busy_until_, [now](const std::atomic<Instant>& until) {
        return now < until.load(std::memory_order_relaxed);
      });
  return std::clamp(busy, 1U, most_);
}

void NetworkThreads::RunExtra() {
  while (poll_(Role::kExtra)) {
    unsigned polling = polling_;
    if (polling > ThreadsNeeded(SteadyNow()) &&
        polling_.compare_exchange_strong(polling, polling - 1))
      return;
  }
}

}  // namespace polaris::server
