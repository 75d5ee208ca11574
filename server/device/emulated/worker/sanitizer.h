// The worker's side of --sanitize: a record of the bytes that no kernel may
// touch. The layout is AddressSanitizer's, since the compiler's code writes the
// part for each function's frame.
#ifndef SERVER_DEVICE_EMULATED_WORKER_SANITIZER_H_
#define SERVER_DEVICE_EMULATED_WORKER_SANITIZER_H_

#include <cstddef>

#include "absl/status/status.h"

namespace polaris::server::emulated {

// Until this has been called, the others do nothing.
absl::Status StartSanitizer();

// Forbids the bytes from `size` to `padded_size` after `start`, or allows them
// again. `start` and `padded_size` are multiples of 8.
void ForbidPadding(const void* start, size_t size, size_t padded_size);
void AllowPadding(const void* start, size_t size, size_t padded_size);

// Allows all of the calling code's stack.
void AllowThisStack();

}  // namespace polaris::server::emulated

#endif  // SERVER_DEVICE_EMULATED_WORKER_SANITIZER_H_
