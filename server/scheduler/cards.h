#ifndef SERVER_SCHEDULER_CARDS_H_
#define SERVER_SCHEDULER_CARDS_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <memory>
#include <span>
#include <utility>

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

  // There are fewer than kMost.
  void Add(std::unique_ptr<Card> card) {
    cards_[size_] = std::move(card);
    ++size_;
  }

  // Quick.
  bool AnyWorks() const {
    const auto cards = all();
    return std::any_of(cards.begin(), cards.end(),
                       [](const auto& card) { return card->works(); });
  }

 private:
  std::array<std::unique_ptr<Card>, kMost> cards_;
  std::atomic<size_t> size_ = 0;
};

}  // namespace polaris::server

#endif  // SERVER_SCHEDULER_CARDS_H_
