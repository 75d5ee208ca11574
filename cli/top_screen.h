#ifndef CLI_TOP_SCREEN_H_
#define CLI_TOP_SCREEN_H_

#include <termios.h>

#include <csignal>
#include <optional>
#include <vector>

#include "base/clock.h"
#include "cli/top_view.h"

namespace polaris::cli {

// Takes over the terminal on stdout, and gives it back as it was whenever the
// program ends or is suspended. Create it before any thread, since it blocks
// the signals that it waits for.
class Screen {
 public:
  Screen();
  ~Screen();
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;

  static ScreenSize size();
  static void Draw(const std::vector<ScreenLine>& lines);

  // Waits for at most `time`. Returns whether the screen must be drawn again.
  // On `q` or a fatal signal it ends the process, and waits for no thread.
  bool Wait(Span time);

 private:
  void Take();
  void GiveBack() const;
  // Lets `signal` take its usual effect, with the terminal given back.
  void Obey(int signal);

  sigset_t signals_{};
  int arrivals_ = -1;
  // The original terminal modes of stdin, if it is a terminal.
  std::optional<termios> modes_;
};

}  // namespace polaris::cli

#endif  // CLI_TOP_SCREEN_H_
