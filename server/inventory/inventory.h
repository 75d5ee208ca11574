#ifndef SERVER_INVENTORY_INVENTORY_H_
#define SERVER_INVENTORY_INVENTORY_H_

#include <memory>

#include "absl/status/statusor.h"
#include "server/scheduler/cards.h"

namespace polaris::server {

// The devices and the xclbins that the daemon's flags name.
class Inventory {
 public:
  static absl::StatusOr<std::unique_ptr<Inventory>> FromFlags();

  const std::shared_ptr<Cards>& cards() const { return cards_; }

 private:
  const std::shared_ptr<Cards> cards_ = std::make_shared<Cards>();
};

}  // namespace polaris::server

#endif  // SERVER_INVENTORY_INVENTORY_H_
