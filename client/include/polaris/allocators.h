// Four kinds of memory behind one interface. Each allocator has:
//
//   static T* create(size_t n);
//   static void copy(const T* begin, const T* end, T* dst);  // within its kind
//   static void free(T* block) noexcept;                     // takes null
//
// Device memory is on device 0, and works with any context of polaris.h.
// Thread-safe. Failures throw polaris::Error, except that a failure of free()
// goes to stderr and to polaris_last_error().
#ifndef POLARIS_ALLOCATORS_H_
#define POLARIS_ALLOCATORS_H_

#include <algorithm>
#include <cstddef>
#include <functional>
#include <type_traits>

#include "polaris.h"
#include "polaris/client.h"

#pragma GCC visibility push(default)

namespace polaris {

// Not part of the API.
namespace allocators_internal {

enum class Memory {
  kHeap = POLARIS_MEMORY_HEAP,
  kDevice = POLARIS_MEMORY_DEVICE,
  kHost = POLARIS_MEMORY_HOST,
  kMapped = POLARIS_MEMORY_MAPPED,
};

template <typename T>
void Copy(Memory from, Memory to, const T* begin, const T* end, T* dst) {
  if (std::less<const T*>()(end, begin)) {
    throw Error(ErrorCode::kInvalidArgument, "the range ends before it begins");
  }
  internal::Check(
      polaris_array_copy(static_cast<int>(to), dst, static_cast<int>(from),
                         begin, static_cast<size_t>(end - begin), sizeof(T)));
}

template <typename T, Memory kKind>
struct Allocator {
  static_assert(std::is_trivially_copyable_v<T>,
                "elements are copied as bytes");
  static constexpr Memory kMemory = kKind;

  static T* create(size_t n) {
    void* block = nullptr;
    internal::Check(
        polaris_array_create(static_cast<int>(kKind), n, sizeof(T), &block));
    return static_cast<T*>(block);
  }
  static void copy(const T* begin, const T* end, T* dst) {
    Copy(kKind, kKind, begin, end, dst);
  }
  static void free(T* block) noexcept {
    polaris_array_destroy(static_cast<int>(kKind), block);
  }
};

}  // namespace allocators_internal

// new[] and delete[]. It needs no daemon.
template <typename T>
struct DefaultAllocator {
  static constexpr auto kMemory = allocators_internal::Memory::kHeap;

  static T* create(size_t n) { return new T[n]; }
  static void copy(const T* begin, const T* end, T* dst) {
    // The ranges may overlap, as with the other allocators.
    if (std::less<const T*>()(dst, begin)) {
      std::copy(begin, end, dst);
    } else {
      std::copy_backward(begin, end, dst + (end - begin));
    }
  }
  static void free(T* block) noexcept { delete[] block; }
};

// Device memory, as from polaris_malloc. The caller cannot read it.
template <typename T>
struct DeviceAllocator
    : allocators_internal::Allocator<T, allocators_internal::Memory::kDevice> {
};

// Host memory, as from polaris_malloc_host.
template <typename T>
struct HostAllocator
    : allocators_internal::Allocator<T, allocators_internal::Memory::kHost> {};

// Memory that the caller reads and writes, and that every function of polaris.h
// also takes as a device pointer. It starts as zeros. Before such a call, what
// the caller changed goes to the device; after it, what the device changed
// comes back. Calls that use the same block run one at a time.
template <typename T>
struct MappedHostAllocator
    : allocators_internal::Allocator<T, allocators_internal::Memory::kMapped> {
};

// Copies between any two kinds of memory, as in
//   alloc_copy(HostAllocator<float>(), DeviceAllocator<float>(), a, a + n, b);
template <typename From, typename To, typename T>
void alloc_copy(const From& /*from*/, const To& /*to*/, const T* begin,
                const T* end, T* dst) {
  if constexpr (From::kMemory == To::kMemory) {
    From::copy(begin, end, dst);
  } else {
    allocators_internal::Copy(From::kMemory, To::kMemory, begin, end, dst);
  }
}

}  // namespace polaris

#pragma GCC visibility pop

#endif  // POLARIS_ALLOCATORS_H_
