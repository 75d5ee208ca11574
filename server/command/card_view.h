#ifndef SERVER_COMMAND_CARD_VIEW_H_
#define SERVER_COMMAND_CARD_VIEW_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "base/status.h"
#include "server/scheduler/cards.h"

namespace polaris::server {

// The cards as a session numbers them: all of the daemon's, or its reserved
// one.
struct CardView {
  absl::StatusOr<Card*> Find(uint32_t id) const {
    if (reserved == nullptr) return all.Find(id);
    if (id == 0) return reserved;
    return Invalid("there is no device ", id,
                   "; a reservation has only device 0");
  }

  absl::StatusOr<Card*> FindWorking(uint32_t id) const {
    ASSIGN_OR_RETURN(Card* const card, Find(id));
    RETURN_IF_ERROR(card->state()->problem);
    return card;
  }

  std::vector<Card*> List() const {
    if (reserved != nullptr) return {reserved};
    std::vector<Card*> cards;
    for (const std::unique_ptr<Card>& card : all.all())
      cards.push_back(card.get());
    return cards;
  }

  // Whether the session may use the card's registers and addresses.
  bool Owns(const Card& card) const {
    return &card == reserved || card.is_private();
  }

  const Cards& all;
  // These two are set for a session of a reservation. See Hold::tenant.
  Card* reserved = nullptr;
  TenantId holder = {};
};

}  // namespace polaris::server

#endif  // SERVER_COMMAND_CARD_VIEW_H_
