#include "tests/kernels/reference.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <stdexcept>
#include <string>

namespace polaris::reference {
namespace {

// Cases are the public API's numbers and not the kernels' enums, so that a
// mistake in those shows.
struct Point {
  double value;
  double slope;
};

Point Evaluate(int type, double x) {
  if (std::isnan(x)) return {x, x};
  switch (type) {
    case 0:
      return {x, 1};
    case 1:
      return {std::copysign(1 / (1 + 1 / std::abs(x)), x),
              std::pow(1 + std::abs(x), -2)};
    case 4:
      return {std::tanh(x), std::pow(std::cosh(x), -2)};
    case 9:
      return {(1 + std::tanh(x / 2)) / 2, std::pow(2 * std::cosh(x / 2), -2)};
    case 10:
      return x > 0 ? Point{x, 1} : Point{0, 0};
    default:
      throw std::invalid_argument("no activation " + std::to_string(type));
  }
}

double Combine(int op, double x, double y) {
  if (std::isnan(x) || std::isnan(y)) return NAN;
  switch (op) {
    case 3:
      return x + y;
    case 11:
      return x * y;
    case 12:
      return std::min(x, y);
    case 13:
      return std::max(x, y);
    default:
      throw std::invalid_argument("no operation " + std::to_string(op));
  }
}

double Blend(double value, double beta, double old) {
  return beta == 0 ? value : value + beta * old;
}

}  // namespace

double Activation(int type, double x, double alpha, double beta, double old) {
  return Blend(alpha * Evaluate(type, x).value, beta, old);
}

double Deactivation(int type, double x, double gradient, double alpha,
                    double beta, double old) {
  return Blend(alpha * Evaluate(type, x).slope * gradient, beta, old);
}

double Eltwise(int op, double a, double b, double alpha0, double alpha1,
               double beta, double old) {
  return Blend(Combine(op, alpha0 * a, alpha1 * b), beta, old);
}

std::vector<double> Gemm(const GemmArgs& args, const float* a, const float* b,
                         const float* c, const float* bias) {
  std::vector<double> result;
  for (int64_t i = 0; i < args.m; ++i) {
    for (int64_t j = 0; j < args.n; ++j) {
      double sum = 0;
      for (int64_t p = 0; args.alpha != 0 && p < args.k; ++p) {
        const double left =
            a[args.trans_a ? p * args.lda + i : i * args.lda + p];
        sum += left * b[args.trans_b ? j * args.ldb + p : p * args.ldb + j];
      }
      sum *= args.alpha;
      if (args.beta != 0) sum = Blend(sum, args.beta, c[i * args.ldc + j]);
      if (bias != nullptr) sum += bias[j];
      result.push_back(Activation(args.activation, sum));
    }
  }
  return result;
}

}  // namespace polaris::reference
