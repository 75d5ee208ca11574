// Arrays of floats on device 0, with no context to pass around. Counts are in
// floats, and the source comes first. The pointers work with any context of
// polaris.h. Thread-safe. Failures throw polaris::Error.
#ifndef POLARIS_ARRAYS_H_
#define POLARIS_ARRAYS_H_

#include <cstddef>

#include "polaris.h"
#include "polaris/client.h"

#pragma GCC visibility push(default)

// The array reads as zero.
float* allocate1DArrayDevice(size_t n);
// Takes null. It never throws, so that destructors can call it; a failure goes
// to stderr and to polaris_last_error().
void free1DArrayDevice(float* device) noexcept;

void copy1DFromHostToDevice(const float* host, float* device, size_t n);
void copy1DFromDeviceToHost(const float* device, float* host, size_t n);
void copy1DFromDeviceToDevice(const float* old, float* fresh, size_t n);

// Between n separate host rows of m floats and one dense device array, as one
// transfer.
void copy2DFromHostToDevice(const float* const* host, float* device, size_t n,
                            size_t m);
void copy2DFromDeviceToHost(const float* device, float* const* host, size_t n,
                            size_t m);

// Allocates an array, and returns it as a copy of `old`.
float* copy1DArrayDevice(size_t n, const float* old);
// Copies into an existing array.
void copy1DArrayDevice(size_t n, const float* old, float* copy);

#pragma GCC visibility pop

#endif  // POLARIS_ARRAYS_H_
