// The Polaris API, served by polarisd. Source-compatible with the 2017 and 2018
// headers of Baidu's library. Needs C++11.
//
// A call returns when its work is done. Any thread may use any context. On
// failure, polaris_last_error() names the cause, which also goes to stderr.
// POLARIS_ERR_INVALID means that nothing was written.
//
// With POLARIS_PIPELINE=1 in the environment, a call that returns no data is
// checked and queued, and its source may be reused at once. If the daemon then
// fails it, the thread's next call that waits returns that failure.
//
// A device pointer cannot be dereferenced, but offsets may be added to it. All
// contexts of a process can use it. Matrices are row-major, and pointers to
// floats need only 4-byte alignment. Where beta is 0, the destination is not
// read.
#ifndef POLARIS_H_
#define POLARIS_H_

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <type_traits>

#define MAX_DEVICE_COUNT 64
#define MAX_VERSION_STRING_LENGTH 32
#define MAX_FIRMWARE_NAME_LENGTH 32

#pragma GCC visibility push(default)

struct PolarisContext {
  int devid;
  // Always -1: there is no local device file.
  int fd;
};

enum PolarisStatus : int {
  POLARIS_OK = 0,
  POLARIS_ERR_NOT_SUPPORT = 1,
  POLARIS_ERR_INVALID = 2,
  // Out of memory, no daemon, no permission, a lost session, a launch past its
  // time limit, lost data, or another fault of the device.
  POLARIS_ERR_RUNTIME = 3,
};

enum PolarisMemcpyKind : int {
  POLARIS_DEVICE_TO_HOST = 0,
  POLARIS_HOST_TO_DEVICE = 1,
  POLARIS_DEVICE_TO_DEVICE = 2,
};

enum PolarisTransType : int {
  POLARIS_NO_TRANS = 0,
  POLARIS_TRANS = 1,
};

// Only POLARIS_FP32 is supported.
enum PolarisDataType : int {
  POLARIS_FP32 = 0,
  POLARIS_FP16 = 1,
  POLARIS_INT32 = 2,
  POLARIS_INT16 = 3,
  POLARIS_INT8 = 4,
};

enum PolarisActivationType : int {
  POLARIS_NO_ACTIVATION = 0,
  POLARIS_SOFTSIGN = 1,
  POLARIS_TANH = 4,
  POLARIS_SIGMOID = 9,
  POLARIS_RELU = 10,
};

enum PolarisElementWiseType : int {
  POLARIS_ADD = 3,
  POLARIS_MUL = 11,
  POLARIS_MIN = 12,
  POLARIS_MAX = 13,
};

// The library exports C names alone, so overloads and templates come last.
extern "C" {

// Contexts and devices
// --------------------

// NULL on failure. The first call connects to $POLARIS_SERVER; later ones cost
// no round trip. After a session is lost, this starts a new one.
PolarisContext* polaris_create_context(int devid);

// Frees all that the context allocated.
void polaris_destroy_context(PolarisContext* ctxt);

// Returns the number of devices, or -errno, and writes at most `len` IDs.
int polaris_get_devices(int* devs, int len);

// The same for devices whose platform, or one of whose kernels, has this name.
// It is also an overload of polaris_get_devices.
int polaris_get_devices_named(const char* firmware_name, int* devs, int len);

// The daemon's release. Returns its length with the NUL, or -errno, and writes
// at most `len` bytes, of which the last is a NUL.
int polaris_get_driver_version(char* version, int len);

// A register of 32 bits, at its compute unit's address plus its offset, which
// `polarisctl inspect --registers` shows. These three need a card that is
// reserved or private, and otherwise return POLARIS_ERR_NOT_SUPPORT.
PolarisStatus polaris_read_register(PolarisContext* ctxt, uint64_t address,
                                    uint64_t* value);
PolarisStatus polaris_write_register(PolarisContext* ctxt, uint64_t address,
                                     uint64_t value);
// What a register must hold to point at `ptr`. `kernel` may be null, or else
// its argument number `argument` chooses the bank.
PolarisStatus polaris_get_device_address(PolarisContext* ctxt, const void* ptr,
                                         const char* kernel, int argument,
                                         uint64_t* address);

// Returns once the context's work, from all threads, is done and the daemon has
// answered. It gives any failure of a queued call that no call has returned.
PolarisStatus polaris_synchronize(PolarisContext* ctxt);

// The cause of this thread's last failure, or "". Valid until its next one.
const char* polaris_last_error();

// Memory
// ------

// The memory reads as zero. `*ptr` is NULL on failure.
PolarisStatus polaris_malloc(PolarisContext* ctxt, size_t size, void** ptr);

// Takes NULL, or the start of a block that this context allocated.
PolarisStatus polaris_free(PolarisContext* ctxt, void* ptr);

// Host memory that is prefaulted, and locked where RLIMIT_MEMLOCK allows.
PolarisStatus polaris_malloc_host(PolarisContext* ctxt, size_t size,
                                  void** ptr);
PolarisStatus polaris_free_host(PolarisContext* ctxt, void* ptr);

// Within the device the ranges may overlap, as with memmove.
PolarisStatus polaris_memcpy(PolarisContext* ctxt, PolarisMemcpyKind kind,
                             void* dest, const void* src, size_t size);

// Fills device memory with zero.
PolarisStatus polaris_memset(PolarisContext* ctxt, void* ptr, size_t size);

// Copies m rows of n bytes. Row i starts i * stride bytes after its pointer.
PolarisStatus polaris_memcpy_2d(PolarisContext* ctxt, PolarisMemcpyKind kind,
                                int m, int n, void* dest, int stride_dest,
                                const void* src, int stride_src);

// Copies `count` blocks of `length` bytes within the device. Block i starts
// i * step + padding bytes after its pointer.
PolarisStatus polaris_batch_memcpy(PolarisContext* ctxt, int count,
                                   size_t length, void* dest, size_t dest_step,
                                   size_t dest_padding, const void* src,
                                   size_t src_step, size_t src_padding);

// Computation
// -----------

// C = activation(alpha * op(A) * op(B) + beta * C + bias), as row-major CBLAS.
PolarisStatus polaris_gemm(PolarisContext* ctxt, PolarisTransType trans_a,
                           PolarisTransType trans_b, int m, int n, int k,
                           float alpha, const void* a, PolarisDataType type_a,
                           int lda, const void* b, PolarisDataType type_b,
                           int ldb, float beta, void* c, PolarisDataType type_c,
                           int ldc, const void* bias,
                           PolarisActivationType activation);

// dest = alpha * f(src) + beta * dest
PolarisStatus polaris_activation(PolarisContext* ctxt,
                                 PolarisActivationType type, size_t length,
                                 float alpha, const float* src, float beta,
                                 float* dest);

// The backward pass: dest_diff = alpha * f' * src_diff + beta * dest_diff.
// `src` is the forward output, `src_diff` its gradient and `dest` the forward
// input, which only POLARIS_SOFTSIGN needs.
PolarisStatus polaris_deactivation(PolarisContext* ctxt,
                                   PolarisActivationType type, size_t length,
                                   float alpha, const float* src,
                                   const float* src_diff, const float* dest,
                                   float beta, float* dest_diff);

// c = op(alpha0 * a, alpha1 * b) + beta * c, under its two names.
PolarisStatus polaris_eltwise(PolarisContext* ctxt, PolarisElementWiseType type,
                              size_t length, float alpha0, const float* a,
                              float alpha1, const float* b, float beta,
                              float* c);
PolarisStatus polaris_elementwise(PolarisContext* ctxt,
                                  PolarisElementWiseType type, size_t length,
                                  float alpha0, const float* a, float alpha1,
                                  const float* b, float beta, float* c);

// Turns m x n floats into n x m. The two must not overlap.
PolarisStatus polaris_transpose(PolarisContext* ctxt, int m, int n,
                                const void* src, void* dest);

}  // extern "C"

inline int polaris_get_devices(const char* firmware_name, int* devs, int len) {
  return polaris_get_devices_named(firmware_name, devs, len);
}

// C = A * transpose(B) + bias. A is m x k, B is n x k and C is m x n. `bias`
// has n elements, or is NULL.
inline PolarisStatus polaris_gemm(PolarisContext* ctxt, int m, int n, int k,
                                  const float* a, const float* b, void* c,
                                  const float* bias) {
  return polaris_gemm(ctxt, POLARIS_NO_TRANS, POLARIS_TRANS, m, n, k, 1, a,
                      POLARIS_FP32, k, b, POLARIS_FP32, k, 0, c, POLARIS_FP32,
                      n, bias, POLARIS_NO_ACTIVATION);
}

// Not part of the API.
namespace polaris_internal {

struct Value {
  enum Kind { kPointer, kSigned, kUnsigned, kFloat, kBytes };

  Kind kind;
  const volatile void* address;
  // An integer's bits, or the number of bytes at `address`.
  uint64_t integer;
  double real;
};

template <bool kCondition>
using ValueIf = typename std::enable_if<kCondition, Value>::type;

template <typename T>
Value ToValue(T* pointer) {
  return Value{Value::kPointer, pointer, 0, 0};
}
inline Value ToValue(decltype(nullptr)) {
  return Value{Value::kPointer, nullptr, 0, 0};
}
template <typename T>
ValueIf<std::is_integral<T>::value> ToValue(T number) {
  return Value{std::is_signed<T>::value ? Value::kSigned : Value::kUnsigned,
               nullptr, static_cast<uint64_t>(number), 0};
}
template <typename T>
ValueIf<std::is_enum<T>::value> ToValue(T constant) {
  return ToValue(static_cast<typename std::underlying_type<T>::type>(constant));
}
template <typename T>
ValueIf<std::is_floating_point<T>::value> ToValue(T number) {
  return Value{Value::kFloat, nullptr, 0, static_cast<double>(number)};
}
template <typename T>
ValueIf<std::is_class<T>::value || std::is_union<T>::value> ToValue(
    const T& object) {
  static_assert(std::is_trivially_copyable<T>::value,
                "a kernel argument is passed as its bytes");
  return Value{Value::kBytes, &object, sizeof(T), 0};
}

extern "C" PolarisStatus polaris_run_kernel_values(PolarisContext* ctxt,
                                                   const char* name,
                                                   const Value* values,
                                                   size_t count);

}  // namespace polaris_internal

// Runs any kernel of the context's device. A pointer is a device pointer or
// nullptr; anything else is passed by value. A number is converted to the type
// that the kernel declares, and refused if it does not fit. NULL is a number.
template <typename... Arguments>
PolarisStatus polaris_run_kernel(PolarisContext* ctxt, const char* name,
                                 const Arguments&... arguments) {
  // The extra element keeps the array from being empty.
  const polaris_internal::Value values[] = {
      polaris_internal::ToValue(arguments)..., polaris_internal::Value()};
  return polaris_internal::polaris_run_kernel_values(ctxt, name, values,
                                                     sizeof...(arguments));
}

#pragma GCC visibility pop

#endif  // POLARIS_H_
