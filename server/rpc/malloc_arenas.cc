#include "server/rpc/malloc_arenas.h"

#include <malloc.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstdlib>
#include <future>
#include <memory>
#include <system_error>
#include <thread>
#include <vector>

#include "base/bytes.h"
#include "base/mutex.h"

namespace polaris::server {
namespace {

// As glibc would choose, but bounded.
constexpr unsigned kArenasPerCore = 8;
constexpr unsigned kMostArenas = 128;
// An arena that shrinks after every chunk is faulted in again for the next.
constexpr int kSpareBytes = 32 * kMiB;
// An arena shrinks only when it gets back a block of at least 64 KiB.
constexpr size_t kBlockThatShrinks = 96 * kKiB;

// malloc_trim() leaves the free end of every arena but the first, and only an
// arena's own threads can allocate from it. But realloc() works in the arena of
// its block, on any thread. So the daemon keeps a small block in each.
struct Anchors {
  Mutex mutex;
  std::vector<void*> blocks ABSL_GUARDED_BY(mutex);
};

Anchors& TheAnchors() {
  static auto* const anchors = new Anchors;
  return *anchors;
}

// Threads that live at the same time get different arenas.
void MakeArenas(unsigned count) {
  std::vector<std::future<void>> threads;
  std::promise<void> all_made;
  const std::shared_future<void> may_end = all_made.get_future();
  try {
    while (threads.size() + 1 < count) {
      const auto made = std::make_shared<std::promise<void*>>();
      threads.push_back(std::async(std::launch::async, [made, may_end] {
        made->set_value(std::malloc(1));
        may_end.wait();
      }));
      void* const block = made->get_future().get();
      MutexLock lock(TheAnchors().mutex);
      TheAnchors().blocks.push_back(block);
    }
  } catch (const std::system_error&) {
    // A daemon that may start so few threads needs no more arenas either.
  }
  all_made.set_value();
}

}  // namespace

void SetUpMallocArenas() {
  // Each arena takes 64 MiB of addresses.
  rlimit addresses{};
  const bool few_addresses = getrlimit(RLIMIT_AS, &addresses) == 0 &&
                             addresses.rlim_cur != RLIM_INFINITY;
  const unsigned arenas =
      few_addresses
          ? 1
          : std::clamp(kArenasPerCore * std::thread::hardware_concurrency(), 1U,
                       kMostArenas);
  mallopt(M_ARENA_MAX, static_cast<int>(arenas));
  mallopt(M_TRIM_THRESHOLD, kSpareBytes);
  mallopt(M_MMAP_THRESHOLD, 4 * kMiB);
  // Commands are freed by the thousand, and merging them later costs more.
  mallopt(M_MXFAST, 0);
  MakeArenas(arenas);
}

void TrimMallocArenas() {
  Anchors& anchors = TheAnchors();
  MutexLock lock(anchors.mutex);
  mallopt(M_TRIM_THRESHOLD, 0);
  for (void*& block : anchors.blocks) {
    for (const size_t size : {kBlockThatShrinks, size_t{1}}) {
      if (void* const resized = std::realloc(block, size)) block = resized;
    }
  }
  mallopt(M_TRIM_THRESHOLD, kSpareBytes);
  malloc_trim(0);
}

}  // namespace polaris::server
