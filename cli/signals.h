// The signals that `polarisctl run` passes on to its program.
#ifndef CLI_SIGNALS_H_
#define CLI_SIGNALS_H_

#include <csignal>
#include <initializer_list>

namespace polaris::cli {

// With SIGCHLD, which tells of the program's end.
inline sigset_t PassedOnSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal :
       {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2}) {
    sigaddset(&signals, signal);
  }
  return signals;
}

// The terminal sends its keys' signals to the program as well.
inline bool MustPassOn(int signal, int code) {
  const bool from_keys =
      code == SI_KERNEL && (signal == SIGINT || signal == SIGQUIT);
  return signal != SIGCHLD && !from_keys;
}

}  // namespace polaris::cli

#endif  // CLI_SIGNALS_H_
