#ifndef SERVER_SCHEDULER_CARDS_H_
#define SERVER_SCHEDULER_CARDS_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "base/mutex.h"
#include "base/status.h"
#include "server/scheduler/card.h"

namespace polaris::server {

// The daemon's cards, by their id. A card that turns up later is added, and
// none is ever removed. Any thread may read; one at a time may add.
class Cards {
 public:
  static constexpr size_t kMost = 64;

  std::span<const std::unique_ptr<Card>> all() const {
    return std::span(cards_).first(size_);
  }

  // There must be fewer than kMost so far.
  void Add(std::unique_ptr<Card> card) {
    cards_[size_] = std::move(card);
    ++size_;
  }

  // Records why there is no card. Returns whether the reason has changed.
  bool SetAbsence(absl::string_view why) {
    MutexLock lock(mutex_);
    return std::exchange(absence_, std::string(why)) != why;
  }

  absl::StatusOr<Card*> Find(uint32_t id) const {
    const auto cards = all();
    if (id < cards.size()) return cards[id].get();
    if (!cards.empty()) {
      return Invalid("there is no device ", id, "; this daemon has ",
                     cards.size());
    }
    return absl::FailedPreconditionError("this daemon has no device: " +
                                         absence());
  }

  std::string absence() const {
    MutexLock lock(mutex_);
    return absence_;
  }

  // Does not wait for any device.
  bool AnyWorks() const { return std::ranges::any_of(all(), &Card::works); }

 private:
  std::array<std::unique_ptr<Card>, kMost> cards_;
  std::atomic<size_t> size_ = 0;
  mutable Mutex mutex_;
  std::string absence_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace polaris::server

#endif  // SERVER_SCHEDULER_CARDS_H_
