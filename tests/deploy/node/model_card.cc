// Keeps one model card for the node check, until it is killed. It prints the
// card's folder, which has cards.xclbin. At each SIGUSR1 it resets the card,
// and then prints "reset".
#include <csignal>
#include <iostream>

#include "tests/backends/rig.h"

int main() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGUSR1);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  polaris::ModelCards cards;
  polaris::ModelCards::WriteXclbin(cards.folder() / "cards.xclbin",
                                   polaris::XclbinOf({"krnl_arrayAdd"}));
  std::cout << cards.folder().native() << '\n' << std::flush;
  for (int signal = 0; sigwait(&signals, &signal) == 0;) {
    cards.Reset();
    std::cout << "reset\n" << std::flush;
  }
}
