#include "cli/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "base/text.h"

namespace polaris::cli {
namespace {

constexpr absl::Duration kDelay = absl::Milliseconds(200);
constexpr absl::Duration kInterval = absl::Milliseconds(100);
constexpr size_t kBarWidth = 20;
constexpr char kEraseLine[] = "\r\x1b[K";

size_t TerminalWidth() {
  winsize size{};
  ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
  return size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

Progress::Progress(const std::string& label, uint64_t total)
    : label_(Printable(label)),
      total_(total),
      start_(absl::Now()),
      next_drawing_(isatty(STDERR_FILENO) ? start_ + kDelay
                                          : absl::InfiniteFuture()) {}

Progress::~Progress() {
  if (drawn_) std::fputs(kEraseLine, stderr);
}

void Progress::Update(uint64_t done) {
  const absl::Time now = absl::Now();
  if (now < next_drawing_ || total_ == 0) return;
  next_drawing_ = now + kInterval;
  std::string bar(kBarWidth * done / total_, '#');
  bar.resize(kBarWidth, '-');
  const std::string line = absl::StrFormat(
      "[%s] %3d%% of %s, %s/s  %s", bar, 100 * done / total_,
      FormatByteSize(total_),
      FormatByteSize(done / absl::ToDoubleSeconds(now - start_)), label_);
  // A line that wrapped could not be drawn over.
  absl::FPrintF(stderr, "%s%s", kEraseLine,
                line.substr(0, TerminalWidth() - 1));
  drawn_ = true;
}

}  // namespace polaris::cli
