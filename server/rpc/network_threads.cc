#include "server/rpc/network_threads.h"

#include <algorithm>
#include <utility>

#include "absl/hash/hash.h"

namespace polaris::server {

NetworkThreads::NetworkThreads(unsigned count, Poll poll)
    : count_(count), poll_(std::move(poll)) {
  first_ = std::thread([this] {
    while (poll_(polling_ == 1 ? Role::kAlone : Role::kFirst)) {
    }
  });
  for (unsigned rank = 1; rank < count; ++rank)
    extras_.emplace_back(&NetworkThreads::RunExtra, this, rank);
}

NetworkThreads::~NetworkThreads() {
  first_.join();
  {
    MutexLock lock(mutex_);
    stopping_ = true;
  }
  needed_.SignalAll();
  for (std::thread& thread : extras_) thread.join();
}

void NetworkThreads::NoteBulk(const void* connection, Instant now) {
  busy_until_[absl::Hash<const void*>()(connection) % busy_until_.size()].store(
      now + kBusyTime, std::memory_order_relaxed);
  if (polling_ >= std::min(BusyConnections(now), count_)) return;
  MutexLock lock(mutex_);
  needed_.SignalAll();
}

unsigned NetworkThreads::BusyConnections(Instant now) const {
  return std::ranges::count_if(
      busy_until_, [now](const std::atomic<Instant>& until) {
        return now < until.load(std::memory_order_relaxed);
      });
}

void NetworkThreads::RunExtra(unsigned rank) {
  const auto is_needed = [&] { return BusyConnections(SteadyNow()) > rank; };
  for (bool serving = true; serving;) {
    {
      MutexLock lock(mutex_);
      while (!stopping_ && !is_needed()) needed_.Wait(mutex_);
      if (stopping_) return;
    }
    ++polling_;
    while (serving && is_needed()) serving = poll_(Role::kExtra);
    --polling_;
  }
}

}  // namespace polaris::server
