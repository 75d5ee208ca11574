// What the kernels should compute, in double precision and with no tiling.
// `type` and `op` are numbered as PolarisActivationType and
// PolarisElementWiseType. With beta 0 the old value is ignored, even if NaN.
#ifndef TESTS_KERNELS_REFERENCE_H_
#define TESTS_KERNELS_REFERENCE_H_

#include <vector>

namespace polaris::reference {

// alpha * f(x) + beta * old.
double Activation(int type, double x, double alpha = 1, double beta = 0,
                  double old = 0);

// alpha * f'(x) * gradient + beta * old, where x is the forward input.
double Deactivation(int type, double x, double gradient, double alpha = 1,
                    double beta = 0, double old = 0);

// op(alpha0 * a, alpha1 * b) + beta * old.
double Eltwise(int op, double a, double b, double alpha0 = 1, double alpha1 = 1,
               double beta = 0, double old = 0);

struct GemmArgs {
  int m = 1;
  int n = 1;
  int k = 1;
  bool trans_a = false;
  bool trans_b = false;
  int lda = 1;
  int ldb = 1;
  int ldc = 1;
  float alpha = 1;
  float beta = 0;
  int activation = 0;
};

// Returns the new C as a dense m x n matrix. `c` is the old one, with rows ldc
// apart, and may be null if beta is 0. `bias` may be null.
std::vector<double> Gemm(const GemmArgs& args, const float* a, const float* b,
                         const float* c, const float* bias);

}  // namespace polaris::reference

#endif  // TESTS_KERNELS_REFERENCE_H_
