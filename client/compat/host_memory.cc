#include "client/compat/host_memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/bytes.h"
#include "client/remote/host_segment.h"
#include "polaris/types.h"

namespace polaris::compat {

HostMemory::HostMemory(size_t size) {
  absl::StatusOr<Budget::Charge> charge =
      internal::PrefaultedBytes().Take(size);
  if (charge.ok()) {
    charge_ = *std::move(charge);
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
