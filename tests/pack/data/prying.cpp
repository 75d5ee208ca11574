// Tries what a confined kernel must not manage, on what its test has set up.
#include <fcntl.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

// Sets each of `could` to 0 or 1.
extern "C" void pry(const char* file, int* could) {
  const int daemon = getppid();
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/environ", daemon);
  *could++ = open(file, O_RDONLY) >= 0;
  *could++ = open(file, O_WRONLY) >= 0;
  *could++ = chmod(file, 0600) == 0;
  *could++ = open(path, O_RDONLY) >= 0;
  *could++ = process_vm_readv(daemon, nullptr, 0, nullptr, 0, 0) == 0;
  *could++ = kill(daemon, 0) == 0;
  *could++ = socket(AF_INET, SOCK_STREAM, 0) >= 0;
  *could++ = socket(AF_UNIX, SOCK_STREAM, 0) >= 0;
  void* const page =
      mmap(nullptr, 4096, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  *could++ = mremap(page, 4096, 8192, MREMAP_MAYMOVE) != MAP_FAILED;
}
