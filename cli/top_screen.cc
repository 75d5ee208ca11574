#include "cli/top_screen.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <string>

#include "absl/strings/str_cat.h"

namespace polaris::cli {
namespace {

void SendToTerminal(const std::string& text) {
  std::fputs(text.c_str(), stdout);
  std::fflush(stdout);
}

}  // namespace

Screen::Screen() {
  sigemptyset(&signals_);
  for (const int signal : {SIGALRM, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM,
                           SIGTSTP, SIGUSR1, SIGUSR2, SIGWINCH}) {
    sigaddset(&signals_, signal);
  }
  pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
  arrivals_ = signalfd(-1, &signals_, SFD_CLOEXEC);
  if (termios modes{}; tcgetattr(STDIN_FILENO, &modes) == 0) modes_ = modes;
  Take();
}

Screen::~Screen() {
  GiveBack();
  close(arrivals_);
  pthread_sigmask(SIG_UNBLOCK, &signals_, nullptr);
}

ScreenSize Screen::size() {
  winsize window{};
  ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
  // A serial line, or `kubectl exec` at first, has none.
  if (window.ws_col == 0 || window.ws_row == 0) return {80, 24};
  return {window.ws_col, window.ws_row};
}

void Screen::Draw(const std::vector<ScreenLine>& lines) {
  const ScreenSize room = size();
  std::string text;
  for (size_t row = 0; row < room.rows; ++row) {
    // Erasing after the text would take the last column of a full line too.
    absl::StrAppend(&text, "\033[", row + 1, ";1H\033[K");
    if (row >= lines.size()) continue;
    std::string line = lines[row].text;
    if (lines[row].style == ScreenLine::Style::kHeading) {
      line.resize(room.columns, ' ');
      text += "\033[7m";
    }
    if (lines[row].style == ScreenLine::Style::kTrouble) text += "\033[1m";
    absl::StrAppend(&text, line, "\033[m");
  }
  SendToTerminal(text);
}

bool Screen::Wait(Span time) {
  pollfd events[] = {{arrivals_, POLLIN, 0},
                     {modes_ ? STDIN_FILENO : -1, POLLIN, 0}};
  poll(events, 2, std::chrono::ceil<std::chrono::milliseconds>(time).count());
  if (signalfd_siginfo arrival{};
      events[0].revents != 0 &&
      read(arrivals_, &arrival, sizeof(arrival)) > 0) {
    const int signal = static_cast<int>(arrival.ssi_signo);
    if (signal == SIGCONT) {
      Take();
    } else if (signal != SIGWINCH) {
      Obey(signal);
    }
    return true;
  }
  // Nothing can be read once the terminal has gone.
  if (char key = 0;
      events[1].revents != 0 &&
      (read(STDIN_FILENO, &key, 1) != 1 || key == 'q' || key == 'Q')) {
    GiveBack();
    std::_Exit(0);
  }
  return false;
}

void Screen::Take() {
  if (modes_) {
    termios keys = *modes_;
    keys.c_lflag &= ~(ICANON | ECHO);
    keys.c_cc[VMIN] = 1;
    keys.c_cc[VTIME] = 0;
    tcsetattr(STDIN_FILENO, TCSANOW, &keys);
  }
  // The alternate screen, and no cursor.
  SendToTerminal("\033[?1049h\033[?25l");
}

void Screen::GiveBack() const {
  SendToTerminal("\033[?25h\033[?1049l");
  if (modes_) tcsetattr(STDIN_FILENO, TCSANOW, &*modes_);
}

void Screen::Obey(int signal) {
  GiveBack();
  sigset_t one;
  sigemptyset(&one);
  sigaddset(&one, signal);
  std::raise(signal);
  pthread_sigmask(SIG_UNBLOCK, &one, nullptr);
  // It was ignored, or the program has been suspended and goes on.
  pthread_sigmask(SIG_BLOCK, &one, nullptr);
  Take();
}

}  // namespace polaris::cli
