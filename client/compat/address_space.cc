#include "client/compat/address_space.h"

#include <sys/mman.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/bytes.h"
#include "polaris/types.h"

namespace polaris::compat {
namespace {

// Modest, so that it fits under `ulimit -v` and Valgrind.
constexpr uint64_t kReservation = kGiB;
// A pointer somewhat past the end of a block is then in no other block.
constexpr uint64_t kGap = 64 * kKiB;

uint64_t WithGap(uint64_t size) { return RoundUp(size, kPageSize) + kGap; }

}  // namespace

uintptr_t AddressSpace::Take(uint64_t size) {
  if (const auto start = free_.Take(WithGap(size))) return *start;
  const uint64_t length = std::max(WithGap(size) + kGap, kReservation);
  void* mapping = mmap(nullptr, length, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) {
    throw Error(ErrorCode::kResourceExhausted,
                absl::StrCat("cannot reserve ", length,
                             " bytes of address space for device pointers"));
  }
  const auto start = reinterpret_cast<uintptr_t>(mapping);
  reserved_.emplace(start + length, start);
  // A gap first too, so that the end of host memory is no device pointer.
  free_.Give(start + kGap, length - kGap);
  return *free_.Take(WithGap(size));
}

void AddressSpace::Give(uintptr_t start, uint64_t size) {
  free_.Give(start, WithGap(size));
}

bool AddressSpace::Contains(uintptr_t address) const {
  const auto reservation = reserved_.upper_bound(address);
  return reservation != reserved_.end() && reservation->second <= address;
}

}  // namespace polaris::compat
