// The kernels that ship with polarisd. Vitis takes the same sources that the
// emulated device runs.
//
// Kernels do not check their arguments: the rules in size_rules.txtpb do. A
// pointer needs 4-byte alignment and no more. Matrices are row-major. With beta
// 0 the destination is never read. A NaN in an operand comes out as NaN.
//
// As C++, any number of threads may call them, and each call needs less than
// 1 MiB of stack.
#ifndef KERNELS_KERNELS_H_
#define KERNELS_KERNELS_H_

#include <stdint.h>

namespace polaris {
namespace kernels {

// Numbered as PolarisActivationType.
enum Activation {
  kIdentity = 0,
  kSoftsign = 1,
  kTanh = 4,
  kSigmoid = 9,
  kRelu = 10,
};

// Numbered as PolarisElementWiseType.
enum EltwiseOp {
  kAdd = 3,
  kMul = 11,
  kMin = 12,
  kMax = 13,
};

}  // namespace kernels
}  // namespace polaris

extern "C" {

// c[i] = a[i] + b[i], wrapping on overflow. c may be a or b.
void krnl_arrayAdd(const int* a, const int* b, int* c, int n_elements);

// C = activation(alpha * op(A) * op(B) + beta * C + bias), as CBLAS: op(A) is
// m x k and op(B) is k x n, with m, n, k >= 1. bias has n elements and is read
// only if has_bias. With alpha 0, A and B are not read. The gaps between rows
// are never touched. C must not overlap an input.
void krnl_gemm(const float* a, const float* b, float* c, const float* bias,
               int m, int n, int k, int trans_a, int trans_b, int lda, int ldb,
               int ldc, float alpha, float beta, int has_bias, int activation);

// dest = alpha * f(src) + beta * dest. dest may be src.
void krnl_activation(const float* src, float* dest, uint64_t length, int type,
                     float alpha, float beta);

// dest_diff = alpha * f' * src_diff + beta * dest_diff, where src is the
// forward output and dest the forward input. Softsign reads dest and not src;
// the other types read src and not dest. ReLU has slope 0 at 0. dest_diff may
// be any of the inputs.
void krnl_deactivation(const float* src, const float* src_diff,
                       const float* dest, float* dest_diff, uint64_t length,
                       int type, float alpha, float beta);

// c = op(alpha0 * a, alpha1 * b) + beta * c. c may be a or b.
void krnl_eltwise(const float* a, const float* b, float* c, uint64_t length,
                  int op, float alpha0, float alpha1, float beta);

// Turns m x n into n x m, bit for bit, with m, n >= 1. src and dest must not
// overlap.
void krnl_transpose(const float* src, float* dest, int m, int n);

// Sets bytes [skip, skip + size) after dest to the byte `value`. No other byte
// is read or written, even within the same word.
void krnl_fill(uint32_t* dest, uint64_t skip, uint64_t size, uint32_t value);

// Copies `height` rows of `width` bytes; row i starts skip + i * pitch bytes
// after its pointer. No other byte is read or written, even within the same
// word. Source rows must not overlap destination rows.
void krnl_copy2d(const uint32_t* src, uint32_t* dest, uint64_t src_skip,
                 uint64_t dest_skip, uint64_t src_pitch, uint64_t dest_pitch,
                 uint64_t width, uint64_t height);

}  // extern "C"

#endif  // KERNELS_KERNELS_H_
