// The packer compiles this into each module for --sanitize: the functions that
// code from `g++ -fsanitize=kernel-address` calls.
#ifndef POLARIS_HLS_SANITIZER_H_
#define POLARIS_HLS_SANITIZER_H_

#include <string.h>

#include "runtime.h"

// The compiler's record of a static variable.
struct polaris_variable {
  const void* start;
  size_t size;
  size_t padded_size;
  const void* unused[5];
};

#define POLARIS_CHECKS_OF_SIZE(size)                     \
  void __asan_load##size##_noabort(const void* start) {  \
    polaris_check_access(start, size, false);            \
  }                                                      \
  void __asan_store##size##_noabort(const void* start) { \
    polaris_check_access(start, size, true);             \
  }

// NOLINTBEGIN(misc-definitions-in-headers): it is compiled as a source.
extern "C" {

POLARIS_CHECKS_OF_SIZE(1)
POLARIS_CHECKS_OF_SIZE(2)
POLARIS_CHECKS_OF_SIZE(4)
POLARIS_CHECKS_OF_SIZE(8)
POLARIS_CHECKS_OF_SIZE(16)

void __asan_loadN_noabort(const void* start, size_t size) {
  polaris_check_access(start, size, false);
}
void __asan_storeN_noabort(const void* start, size_t size) {
  polaris_check_access(start, size, true);
}

void __asan_register_globals(const polaris_variable* variables, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    polaris_guard_variable(variables[i].start, variables[i].size,
                           variables[i].padded_size);
  }
}
void __asan_handle_no_return() { polaris_forget_frames(); }

// A module is never unloaded, and the order of its constructors is not checked.
void __asan_unregister_globals(const polaris_variable*, size_t) {}
void __asan_before_dynamic_init(const char*) {}
void __asan_after_dynamic_init() {}

// The linker sends the kernel's calls of these here.
void* __real_memmove(void* to, const void* from, size_t size);
void* __real_memset(void* to, int value, size_t size);

void* __wrap_memmove(void* to, const void* from, size_t size) {
  polaris_check_access(from, size, false);
  polaris_check_access(to, size, true);
  return __real_memmove(to, from, size);
}
void* __wrap_memcpy(void* to, const void* from, size_t size) {
  return __wrap_memmove(to, from, size);
}
void* __wrap_memset(void* to, int value, size_t size) {
  polaris_check_access(to, size, true);
  return __real_memset(to, value, size);
}

}  // extern "C"
// NOLINTEND(misc-definitions-in-headers)

#endif  // POLARIS_HLS_SANITIZER_H_
