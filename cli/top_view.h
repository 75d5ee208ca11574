// What `polarisctl top` shows, as lines of text.
#ifndef CLI_TOP_VIEW_H_
#define CLI_TOP_VIEW_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "base/clock.h"
#include "polaris/admin.h"

namespace polaris::cli {

// What one daemon said at one moment.
struct DaemonSample {
  DaemonInfo info;
  Usage usage = {};
  Instant taken = {};
};
using PoolSample = std::vector<DaemonSample>;

struct ScreenSize {
  size_t columns = SIZE_MAX;
  size_t rows = SIZE_MAX;
};

struct ScreenLine {
  enum class Style { kPlain, kHeading, kTrouble };

  // Printable ASCII, whatever the daemons said, so a byte is a column.
  std::string text;
  Style style = Style::kPlain;
};

// Tables that fit `size`. Rates are since `before`; if that is null, they are
// left out.
std::vector<ScreenLine> RenderTop(const PoolSample& now,
                                  const PoolSample* before, ScreenSize size);

}  // namespace polaris::cli

#endif  // CLI_TOP_VIEW_H_
