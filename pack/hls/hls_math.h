// The functions of hls_math.h for float, double and half, from the C library.
// Hardware's results may differ from these in the last places.
//
// AMD's own header has the functions for ap_fixed, and only declares these. It
// comes first if it is there.
#ifndef HLS_NO_XIL_FPO_LIB
#define HLS_NO_XIL_FPO_LIB
#endif
#if __has_include("amd/hls_math.h")
#include "amd/hls_math.h"
#elif __has_include_next(<hls_math.h>)
#include_next <hls_math.h>
#endif

#ifndef POLARIS_HLS_MATH_H_
#define POLARIS_HLS_MATH_H_

#include <math.h>
#include <stdint.h>

#include <cmath>

// Each function has overloads, a form NAMEf for float, and half_NAME for half.
// Parameters and expressions use T for the type.
#define POLARIS_OVERLOAD(Type, Result, name, parameters, expression) \
  inline Result(Type) name parameters(Type) {                        \
    typedef POLARIS_WORKING_##Type T __attribute__((__unused__));    \
    return expression;                                               \
  }
#define POLARIS_WORKING_double double
#define POLARIS_WORKING_float float
#define POLARIS_WORKING_half float

#ifdef _X_HLSTMP_MATH__
#define POLARIS_IF_HALF(...) __VA_ARGS__
#else
#define POLARIS_IF_HALF(...)
#endif

#define POLARIS_FUNCTION(Result, name, parameters, expression)     \
  POLARIS_OVERLOAD(double, Result, name, parameters, expression)   \
  POLARIS_OVERLOAD(float, Result, name, parameters, expression)    \
  POLARIS_OVERLOAD(float, Result, name##f, parameters, expression) \
  POLARIS_IF_HALF(                                                 \
      POLARIS_OVERLOAD(half, Result, name, parameters, expression) \
          POLARIS_OVERLOAD(half, Result, half_##name, parameters, expression))

#define POLARIS_SAME(Type) Type
#define POLARIS_INT(Type) int
#define POLARIS_LONG(Type) long
#define POLARIS_LONG_LONG(Type) long long
#define POLARIS_VOID(Type) void
#define POLARIS_X(Type) (Type x)
#define POLARIS_XY(Type) (Type x, Type y)
#define POLARIS_XYZ(Type) (Type x, Type y, Type z)
#define POLARIS_XN(Type) (Type x, int n)
#define POLARIS_X_LONG(Type) (Type x, long n)
#define POLARIS_X_TO_INT(Type) (Type x, int* n)
#define POLARIS_XY_TO_INT(Type) (Type x, Type y, int* n)
#define POLARIS_X_TO_Y(Type) (Type x, Type * y)
#define POLARIS_X_TO_YZ(Type) (Type x, Type * y, Type * z)

#define POLARIS_UNARY(name, expression) \
  POLARIS_FUNCTION(POLARIS_SAME, name, POLARIS_X, expression)
#define POLARIS_BINARY(name, expression) \
  POLARIS_FUNCTION(POLARIS_SAME, name, POLARIS_XY, expression)
#define POLARIS_STD_UNARY(name) POLARIS_UNARY(name, std::name(T(x)))
#define POLARIS_STD_BINARY(name) POLARIS_BINARY(name, std::name(T(x), T(y)))
#define POLARIS_STD_TEST(name) \
  POLARIS_FUNCTION(POLARIS_INT, name, POLARIS_X, std::name(T(x)))
#define POLARIS_COMPARISON(name, expression) \
  POLARIS_FUNCTION(POLARIS_INT, name, POLARIS_XY, expression)
#define POLARIS_STD_COMPARISON(name) \
  POLARIS_COMPARISON(name, std::name(T(x), T(y)))

namespace polaris_hls {

const long double kPi = 3.141592653589793238462643383279502884L;

// Exact where x is a multiple of a half.
inline long double SinPi(long double x) {
  const long double turn = std::remainder(x, 2.0L);
  const long double side = std::copysign(1.0L, turn);
  return std::sin(kPi * (std::fabs(turn) > 0.5L ? side - turn : turn));
}

inline long double CosPi(long double x) {
  return SinPi(0.5L - std::fabs(std::remainder(x, 2.0L)));
}

}  // namespace polaris_hls

namespace hls {

POLARIS_STD_UNARY(acos)
POLARIS_STD_UNARY(acosh)
POLARIS_STD_UNARY(asin)
POLARIS_STD_UNARY(asinh)
POLARIS_STD_UNARY(atan)
POLARIS_STD_UNARY(atanh)
POLARIS_STD_UNARY(cbrt)
POLARIS_STD_UNARY(ceil)
POLARIS_STD_UNARY(cos)
POLARIS_STD_UNARY(cosh)
POLARIS_STD_UNARY(erf)
POLARIS_STD_UNARY(erfc)
POLARIS_STD_UNARY(exp)
POLARIS_STD_UNARY(exp2)
POLARIS_STD_UNARY(expm1)
POLARIS_STD_UNARY(fabs)
POLARIS_STD_UNARY(floor)
POLARIS_STD_UNARY(lgamma)
POLARIS_STD_UNARY(log)
POLARIS_STD_UNARY(log10)
POLARIS_STD_UNARY(log1p)
POLARIS_STD_UNARY(log2)
POLARIS_STD_UNARY(logb)
POLARIS_STD_UNARY(nearbyint)
POLARIS_STD_UNARY(rint)
POLARIS_STD_UNARY(round)
POLARIS_STD_UNARY(sin)
POLARIS_STD_UNARY(sinh)
POLARIS_STD_UNARY(sqrt)
POLARIS_STD_UNARY(tan)
POLARIS_STD_UNARY(tanh)
POLARIS_STD_UNARY(tgamma)
POLARIS_STD_UNARY(trunc)
POLARIS_UNARY(abs, std::fabs(T(x)))
POLARIS_UNARY(exp10, std::pow(T(10), T(x)))
POLARIS_UNARY(recip, 1 / T(x))
POLARIS_UNARY(rsqrt, T(1 / std::sqrt(double(x))))
POLARIS_UNARY(sinpi, T(polaris_hls::SinPi(T(x))))
POLARIS_UNARY(cospi, T(polaris_hls::CosPi(T(x))))
POLARIS_UNARY(tanpi, T(polaris_hls::SinPi(T(x)) / polaris_hls::CosPi(T(x))))
POLARIS_UNARY(asinpi, T(std::asin(double(x)) / polaris_hls::kPi))
POLARIS_UNARY(acospi, T(std::acos(double(x)) / polaris_hls::kPi))
POLARIS_UNARY(atanpi, T(std::atan(double(x)) / polaris_hls::kPi))

POLARIS_STD_BINARY(atan2)
POLARIS_STD_BINARY(copysign)
POLARIS_STD_BINARY(fdim)
POLARIS_STD_BINARY(fmax)
POLARIS_STD_BINARY(fmin)
POLARIS_STD_BINARY(fmod)
POLARIS_STD_BINARY(hypot)
POLARIS_STD_BINARY(pow)
POLARIS_STD_BINARY(remainder)
POLARIS_BINARY(divide, T(x) / T(y))
POLARIS_BINARY(powr, T(x) < 0 ? T(NAN) : std::pow(T(x), T(y)))
POLARIS_BINARY(maxmag, std::fabs(T(x)) == std::fabs(T(y))
                           ? std::fmax(T(x), T(y))
                       : std::fabs(T(x)) > std::fabs(T(y)) ? T(x)
                                                           : T(y))
POLARIS_BINARY(minmag, std::fabs(T(x)) == std::fabs(T(y))
                           ? std::fmin(T(x), T(y))
                       : std::fabs(T(x)) < std::fabs(T(y)) ? T(x)
                                                           : T(y))

POLARIS_STD_TEST(ilogb)
POLARIS_STD_TEST(isfinite)
POLARIS_STD_TEST(isinf)
POLARIS_STD_TEST(isnan)
POLARIS_STD_TEST(signbit)
POLARIS_STD_COMPARISON(isgreater)
POLARIS_STD_COMPARISON(isgreaterequal)
POLARIS_STD_COMPARISON(isless)
POLARIS_STD_COMPARISON(islessequal)
POLARIS_STD_COMPARISON(islessgreater)
POLARIS_STD_COMPARISON(isunordered)
POLARIS_COMPARISON(isequal, T(x) == T(y))
POLARIS_COMPARISON(isnotequal, T(x) != T(y))
POLARIS_COMPARISON(isordered, !std::isunordered(T(x), T(y)))

POLARIS_FUNCTION(POLARIS_LONG, lrint, POLARIS_X, std::lrint(T(x)))
POLARIS_FUNCTION(POLARIS_LONG, lround, POLARIS_X, std::lround(T(x)))
POLARIS_FUNCTION(POLARIS_LONG_LONG, llrint, POLARIS_X, std::llrint(T(x)))
POLARIS_FUNCTION(POLARIS_LONG_LONG, llround, POLARIS_X, std::llround(T(x)))
POLARIS_FUNCTION(POLARIS_SAME, fma, POLARIS_XYZ, std::fma(T(x), T(y), T(z)))
POLARIS_FUNCTION(POLARIS_SAME, mad, POLARIS_XYZ, T(x) * T(y) + T(z))
POLARIS_FUNCTION(POLARIS_SAME, ldexp, POLARIS_XN, std::ldexp(T(x), n))
POLARIS_FUNCTION(POLARIS_SAME, scalbn, POLARIS_XN, std::scalbn(T(x), n))
POLARIS_FUNCTION(POLARIS_SAME, scalbln, POLARIS_X_LONG, std::scalbln(T(x), n))
POLARIS_FUNCTION(POLARIS_SAME, pown, POLARIS_XN, T(std::pow(double(x), n)))
POLARIS_FUNCTION(POLARIS_SAME, rootn, POLARIS_XN,
                 T(T(x) < 0 && n % 2 != 0 ? -std::pow(-double(x), 1.0 / n)
                                          : std::pow(double(x), 1.0 / n)))
POLARIS_FUNCTION(POLARIS_SAME, frexp, POLARIS_X_TO_INT, std::frexp(T(x), n))
POLARIS_FUNCTION(POLARIS_SAME, remquo, POLARIS_XY_TO_INT,
                 std::remquo(T(x), T(y), n))
POLARIS_FUNCTION(POLARIS_SAME, modf, POLARIS_X_TO_Y,
                 (*y = std::trunc(T(x)),
                  std::copysign(std::isinf(T(x)) ? T(0) : T(x) - T(*y), T(x))))
POLARIS_FUNCTION(POLARIS_SAME, fract, POLARIS_X_TO_Y,
                 (*y = std::floor(T(x)),
                  std::fmin(T(x) - T(*y), std::nextafter(T(1), T(0)))))
POLARIS_FUNCTION(POLARIS_VOID, sincos, POLARIS_X_TO_YZ,
                 void((*y = std::sin(T(x)), *z = std::cos(T(x)))))

// These depend on the format, so half cannot borrow those of float.
inline double nextafter(double x, double y) { return std::nextafter(x, y); }
inline float nextafter(float x, float y) { return std::nextafter(x, y); }
inline float nextafterf(float x, float y) { return std::nextafter(x, y); }
inline int isnormal(double x) { return std::isnormal(x); }
inline int isnormal(float x) { return std::isnormal(x); }
inline int fpclassify(double x) { return std::fpclassify(x); }
inline int fpclassify(float x) { return std::fpclassify(x); }
inline double nan(const char* tag) { return std::nan(tag); }
inline float nanf(const char* tag) { return std::nanf(tag); }

// Of the functions for integers, only those whose results are beyond doubt.
#define POLARIS_INTEGER_FUNCTIONS(Type)                       \
  inline Type abs(Type x) { return x > 0 ? x : Type(0 - x); } \
  inline Type fabs(Type x) { return abs(x); }                 \
  inline Type fmax(Type x, Type y) { return x > y ? x : y; }  \
  inline Type fmin(Type x, Type y) { return x < y ? x : y; }
POLARIS_INTEGER_FUNCTIONS(int8_t)
POLARIS_INTEGER_FUNCTIONS(uint8_t)
POLARIS_INTEGER_FUNCTIONS(int16_t)
POLARIS_INTEGER_FUNCTIONS(uint16_t)
POLARIS_INTEGER_FUNCTIONS(int32_t)
POLARIS_INTEGER_FUNCTIONS(uint32_t)

#ifndef _X_HLSTMP_MATH__
template <typename T>
T max(T x, T y) {
  return x > y ? x : y;
}
template <typename T>
T min(T x, T y) {
  return x < y ? x : y;
}
#endif

}  // namespace hls

#endif  // POLARIS_HLS_MATH_H_
