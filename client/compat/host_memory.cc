#include "client/compat/host_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "base/bytes.h"
#include "polaris/client.h"

namespace polaris::compat {

HostMemory::HostMemory(size_t size) {
  // With overcommit, more would be granted, and prefaulting it would be fatal.
  const size_t installed = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  if (size <= installed) {
    size_ = RoundUp(std::max<size_t>(size, 1), kPageSize);
    data_ = static_cast<std::byte*>(std::aligned_alloc(kPageSize, size_));
  }
  if (data_ == nullptr) {
    throw Error(
        ErrorCode::kResourceExhausted,
        absl::StrCat("cannot allocate ", size, " bytes of host memory"));
  }
  mlock(data_, size_);
  std::memset(data_, 0, size_);
}

HostMemory::~HostMemory() {
  munlock(data_, size_);
  std::free(data_);
}

}  // namespace polaris::compat
