#ifndef SERVER_SESSION_SCOPE_H_
#define SERVER_SESSION_SCOPE_H_

#include <utility>

#include "base/status.h"
#include "polaris/v1/accelerator.pb.h"
#include "server/scheduler/cards.h"
#include "server/session/handle_table.h"
#include "server/session/shared_memory.h"
#include "server/session/tenant.h"
#include "server/session/xclbin_table.h"

namespace polaris::server {

// What a command is checked against.
struct Scope {
  const Cards& cards;
  const HandleTable& handles;
  // Checking a launch settles what its kernel's name means.
  XclbinTable& xclbins;
  const SharedRegions& regions;
  const Tenant& tenant;
};

inline absl::StatusOr<Card*> FindWorkingCard(const Scope& scope,
                                             uint32_t device) {
  ASSIGN_OR_RETURN(Card* const card, scope.cards.Find(device));
  RETURN_IF_ERROR(card->state()->problem);
  return card;
}

// `rect`, moved to `location`. A failure's message begins with `what`.
inline absl::StatusOr<Region> Locate(const Scope& scope, absl::string_view what,
                                     const v1::Location& location, Rect rect) {
  auto buffer = scope.handles.Find(location.handle());
  if (!buffer.ok()) return Prefixed(buffer.status(), what, ": ");
  rect.offset = location.offset();
  absl::StatusOr<Region> region = Region::Within(*std::move(buffer), rect);
  if (!region.ok()) return Prefixed(region.status(), what, ": ");
  return region;
}

}  // namespace polaris::server

#endif  // SERVER_SESSION_SCOPE_H_
