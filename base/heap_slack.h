#ifndef BASE_HEAP_SLACK_H_
#define BASE_HEAP_SLACK_H_

#include <cstdlib>
#include <mutex>

#include "base/bytes.h"

namespace polaris {

// Lets the heap keep up to 16 MiB that have been freed. Otherwise it may give
// each chunk's memory back to the kernel and fault it in again for the next,
// which halves the speed of a copy.
//
// mallopt() would overrule the program that links this library. But unless that
// program has set a limit, glibc keeps twice the largest mapped block that it
// has seen freed, so this frees one.
inline void LeaveSlackInHeap() {
  static std::once_flag once;
  std::call_once(once, [] {
    void* volatile block = std::malloc(8 * kMiB);
    std::free(block);
  });
}

}  // namespace polaris

#endif  // BASE_HEAP_SLACK_H_
