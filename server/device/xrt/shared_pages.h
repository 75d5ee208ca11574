#ifndef SERVER_DEVICE_XRT_SHARED_PAGES_H_
#define SERVER_DEVICE_XRT_SHARED_PAGES_H_

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>
#include <memory>

namespace polaris::server::xrt_backend {

// Maps a file that the daemon and a card's process share. It holds users' data,
// so it stays out of core dumps and forked children. Returns null on failure.
inline std::shared_ptr<std::byte> MapSharedPages(int file, uint64_t size) {
  void* pages =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (pages == MAP_FAILED) return nullptr;
  for (const int advice : {MADV_DONTDUMP, MADV_DONTFORK, MADV_HUGEPAGE}) {
    madvise(pages, size, advice);
  }
  return {static_cast<std::byte*>(pages),
          [size](std::byte* start) { munmap(start, size); }};
}

}  // namespace polaris::server::xrt_backend

#endif  // SERVER_DEVICE_XRT_SHARED_PAGES_H_
