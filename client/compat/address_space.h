#ifndef CLIENT_COMPAT_ADDRESS_SPACE_H_
#define CLIENT_COMPAT_ADDRESS_SPACE_H_

#include <cstdint>
#include <map>

#include "base/range_allocator.h"

namespace polaris::compat {

// The addresses that device pointers have. They lie in a few large PROT_NONE
// reservations, so dereferencing one faults at once, and no host memory can
// have the same address. Not thread-safe.
class AddressSpace {
 public:
  // The start of `size` addresses, with a gap after them. Throws
  // polaris::Error.
  uintptr_t Take(uint64_t size);
  void Give(uintptr_t start, uint64_t size);

  bool Contains(uintptr_t address) const;

 private:
  RangeAllocator free_;
  // The reservations: each one's start, by its end.
  std::map<uintptr_t, uintptr_t> reserved_;
};

}  // namespace polaris::compat

#endif  // CLIENT_COMPAT_ADDRESS_SPACE_H_
