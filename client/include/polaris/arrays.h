// Arrays of floats on device 0, with no context to pass around. Counts are in
// floats, and the source comes first. The pointers work with any context of
// polaris.h. Thread-safe. Failures throw polaris::Error.
#ifndef POLARIS_ARRAYS_H_
#define POLARIS_ARRAYS_H_

#include <cstddef>
#include <memory>

#include "polaris.h"
#include "polaris/client.h"

// The array reads as zero.
inline float* allocate1DArrayDevice(size_t n) {
  void* array = nullptr;
  polaris::internal::Check(
      polaris_array_create(POLARIS_MEMORY_DEVICE, n, sizeof(float), &array));
  return static_cast<float*>(array);
}

// Takes null. It never throws, so that destructors can call it; a failure goes
// to stderr and to polaris_last_error().
inline void free1DArrayDevice(float* device) noexcept {
  polaris_array_destroy(POLARIS_MEMORY_DEVICE, device);
}

inline void copy1DFromHostToDevice(const float* host, float* device, size_t n) {
  polaris::internal::Check(polaris_array_copy(POLARIS_MEMORY_DEVICE, device,
                                              POLARIS_MEMORY_HEAP, host, n,
                                              sizeof(float)));
}

inline void copy1DFromDeviceToHost(const float* device, float* host, size_t n) {
  polaris::internal::Check(polaris_array_copy(POLARIS_MEMORY_HEAP, host,
                                              POLARIS_MEMORY_DEVICE, device, n,
                                              sizeof(float)));
}

inline void copy1DFromDeviceToDevice(const float* old, float* fresh, size_t n) {
  polaris::internal::Check(polaris_array_copy(POLARIS_MEMORY_DEVICE, fresh,
                                              POLARIS_MEMORY_DEVICE, old, n,
                                              sizeof(float)));
}

// These two copy between n separate host rows of m floats and one dense device
// array, as one transfer.
inline void copy2DFromHostToDevice(const float* const* host, float* device,
                                   size_t n, size_t m) {
  polaris::internal::Check(polaris_array_write_rows(device, host, n, m));
}

inline void copy2DFromDeviceToHost(const float* device, float* const* host,
                                   size_t n, size_t m) {
  polaris::internal::Check(polaris_array_read_rows(host, device, n, m));
}

// Allocates an array, and returns it as a copy of `old`.
inline float* copy1DArrayDevice(size_t n, const float* old) {
  std::unique_ptr<float, void (*)(float*)> copy(allocate1DArrayDevice(n),
                                                free1DArrayDevice);
  copy1DFromDeviceToDevice(old, copy.get(), n);
  return copy.release();
}

// Copies into an existing array.
inline void copy1DArrayDevice(size_t n, const float* old, float* copy) {
  copy1DFromDeviceToDevice(old, copy, n);
}

#endif  // POLARIS_ARRAYS_H_
