// The first container of each pod in the node check.
#include <signal.h>
#include <unistd.h>

static void End(int number) { _exit(number == SIGTERM ? 0 : 1); }

int main(void) {
  // Process 1 gets no signal that it does not handle.
  signal(SIGTERM, End);
  for (;;) pause();
}
