// A kernel that touches `mib` MiB of heap, and never frees it.
#include <cstdlib>
#include <cstring>

// NOLINTBEGIN(clang-analyzer-unix.Malloc)
extern "C" void leak(int mib) {
  for (int i = 0; i < mib; ++i) {
    void* volatile block = std::malloc(1 << 20);
    std::memset(block, 1, 1 << 20);
  }
}
// NOLINTEND(clang-analyzer-unix.Malloc)
