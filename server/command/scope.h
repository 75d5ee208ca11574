#ifndef SERVER_COMMAND_SCOPE_H_
#define SERVER_COMMAND_SCOPE_H_

#include <utility>

#include "base/status.h"
#include "polaris/v1/accelerator.pb.h"
#include "server/command/card_view.h"
#include "server/command/handle_table.h"
#include "server/command/shared_memory.h"
#include "server/scheduler/cards.h"
#include "server/tenant/tenant.h"
#include "server/upload/xclbin_table.h"

namespace polaris::server {

// What a command is checked against.
struct Scope {
  const CardView& cards;
  const HandleTable& handles;
  // Not const: a kernel's first launch binds its name to an xclbin.
  XclbinTable& xclbins;
  const SharedRegions& regions;
  const Tenant& tenant;
};

// The region with the shape of `rect` that begins at `location`. A failure's
// message begins with `what`.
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

#endif  // SERVER_COMMAND_SCOPE_H_
