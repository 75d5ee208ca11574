// polaris.h: the functions that launch a kernel.
#include <cblas.h>

#include <cmath>

#include "tests/kernels/reference.h"
#include "tests/polaris/fixture.h"

namespace polaris {
namespace {

using testing::ElementsAre;
using ComputeTest = PolarisFixture;

constexpr PolarisActivationType kActivations[] = {
    POLARIS_NO_ACTIVATION, POLARIS_SOFTSIGN, POLARIS_TANH, POLARIS_SIGMOID,
    POLARIS_RELU};
constexpr double kTolerance = 1e-4;

// NaN where beta is 0, since such a destination must not be read.
std::vector<float> Destination(std::vector<float> values, float beta) {
  if (beta == 0) values.assign(values.size(), NAN);
  return values;
}

PolarisStatus Gemm(PolarisContext* context, const reference::GemmArgs& g,
                   const float* a, const float* b, float* c, const float* bias,
                   PolarisDataType type = POLARIS_FP32) {
  return polaris_gemm(
      context, PolarisTransType{g.trans_a}, PolarisTransType{g.trans_b}, g.m,
      g.n, g.k, g.alpha, a, POLARIS_FP32, g.lda, b, type, g.ldb, g.beta, c,
      POLARIS_FP32, g.ldc, bias, PolarisActivationType{g.activation});
}

TEST_F(ComputeTest, GemmAgreesWithOpenBlasAndWithDoublePrecision) {
  for (int round = 0; round < 120; ++round) {
    const auto size = [&] { return 1 + static_cast<int>(random_.Skewed(299)); };
    const auto ld = [&](int row) {
      return row + static_cast<int>(random_.Skewed(5));
    };
    reference::GemmArgs g{};
    g.m = size(), g.n = size(), g.k = size();
    g.trans_a = random_.OneIn(2), g.trans_b = random_.OneIn(2);
    g.lda = ld(g.trans_a ? g.m : g.k), g.ldb = ld(g.trans_b ? g.k : g.n);
    g.ldc = ld(g.n);
    g.alpha = random_.Real(), g.beta = random_.OneIn(2) ? 0 : random_.Real();
    g.activation = kActivations[round % 5];
    const std::vector<float> a = Values((g.trans_a ? g.k : g.m) * g.lda);
    const std::vector<float> b = Values((g.trans_b ? g.n : g.k) * g.ldb);
    const std::vector<float> c = Destination(Values(g.m * g.ldc), g.beta);
    const std::vector<float> bias = Values(g.n);
    const bool biased = random_.OneIn(2);

    const Array out = OnDevice(c);
    ASSERT_DONE(Gemm(context_, g, OnDevice(a).get(), OnDevice(b).get(),
                     out.get(), biased ? OnDevice(bias).get() : nullptr));
    const std::vector<float> ours = out.Read();
    const std::vector<double> exact = reference::Gemm(
        g, a.data(), b.data(), c.data(), biased ? bias.data() : nullptr);
    std::vector<float> blas = c;
    cblas_sgemm(CblasRowMajor, g.trans_a ? CblasTrans : CblasNoTrans,
                g.trans_b ? CblasTrans : CblasNoTrans, g.m, g.n, g.k, g.alpha,
                a.data(), g.lda, b.data(), g.ldb, g.beta, blas.data(), g.ldc);
    for (int at = 0; at < g.m * g.ldc; ++at) {
      const int column = at % g.ldc;
      if (column >= g.n) {
        ASSERT_THAT(ours[at], testing::NanSensitiveFloatEq(c[at]));
        continue;
      }
      ASSERT_NEAR(ours[at], exact[at / g.ldc * g.n + column], 10 * kTolerance);
      ASSERT_NEAR(ours[at],
                  reference::Activation(g.activation,
                                        blas[at] + (biased ? bias[column] : 0)),
                  10 * kTolerance);
    }
  }
}

TEST_F(ComputeTest, TheShortGemmOverwritesCWithATimesBTransposedPlusBias) {
  const Array a = OnDevice({1, 2, 3, 4});
  const Array b = OnDevice({1, 0, 0, 1, 1, 1});
  const Array c = OnDevice(std::vector<float>(6, NAN));
  ASSERT_DONE(polaris_gemm(context_, 2, 3, 2, a.get(), b.get(), c.get(),
                           OnDevice({10, 20, 30}).get()));
  EXPECT_THAT(c.Read(), ElementsAre(11, 22, 33, 13, 24, 37));
  ASSERT_DONE(
      polaris_gemm(context_, 2, 3, 2, a.get(), b.get(), c.get(), nullptr));
  EXPECT_THAT(c.Read(), ElementsAre(1, 2, 3, 3, 4, 7));
}

TEST_F(ComputeTest, AnOutputMayOverlapAnInput) {
  // Wider than a tile, so the kernel would read what it had written.
  constexpr int kN = 300;
  const std::vector<float> x = Values(kN * kN);
  const Array in_place = OnDevice(x);
  const Array apart = OnDevice(x);
  float* p = in_place.get();
  ASSERT_DONE(polaris_gemm(context_, kN, kN, kN, p, p, apart.get(), p));
  ASSERT_DONE(polaris_gemm(context_, kN, kN, kN, p, p, p, p));
  std::vector<float> expected = apart.Read();
  ASSERT_TRUE(in_place.Read() == expected);

  ASSERT_DONE(polaris_activation(context_, POLARIS_NO_ACTIVATION, x.size() - 1,
                                 1, p, 0, p + 1));
  std::shift_right(expected.begin(), expected.end(), 1);
  EXPECT_TRUE(in_place.Read() == expected);
}

TEST_F(ComputeTest, ElementWiseFunctionsFollowTheirFormulasAlsoInPlace) {
  constexpr PolarisElementWiseType kOps[] = {POLARIS_ADD, POLARIS_MUL,
                                             POLARIS_MIN, POLARIS_MAX};
  for (int round = 0; round < 100; ++round) {
    const size_t n = 1 + random_.Skewed(20000);
    const float alpha = random_.Real(), alpha1 = random_.Real();
    const float beta = random_.OneIn(2) ? 0 : random_.Real();
    const bool in_place = random_.OneIn(3);
    const std::vector<float> a = Values(n), b = Values(n);
    const std::vector<float> old = in_place ? a : Destination(Values(n), beta);
    const Array device_a = OnDevice(a), device_b = OnDevice(b);
    // `call` takes the first input and the output.
    const auto check = [&](const auto& call, const auto& formula) {
      const Array out = OnDevice(old);
      ASSERT_DONE(call(in_place ? out.get() : device_a.get(), out.get()));
      const std::vector<float> ours = out.Read();
      for (size_t i = 0; i < n; ++i)
        ASSERT_NEAR(ours[i], formula(i), kTolerance);
    };

    const PolarisActivationType type = kActivations[round % 5];
    const PolarisElementWiseType op = kOps[round % 4];
    check(
        [&](float* in, float* out) {
          return polaris_activation(context_, type, n, alpha, in, beta, out);
        },
        [&](size_t i) {
          return reference::Activation(type, a[i], alpha, beta, old[i]);
        });
    check(
        [&](float* in, float* out) {
          return (round < 50 ? polaris_eltwise : polaris_elementwise)(
              context_, op, n, alpha, in, alpha1, device_b.get(), beta, out);
        },
        [&](size_t i) {
          return reference::Eltwise(op, a[i], b[i], alpha, alpha1, beta,
                                    old[i]);
        });
    const Array forward = OnDevice(b);
    ASSERT_DONE(polaris_activation(context_, type, n, 1, device_b.get(), 0,
                                   forward.get()));
    check(
        [&](float* gradient, float* out) {
          return polaris_deactivation(context_, type, n, alpha, forward.get(),
                                      gradient, device_b.get(), beta, out);
        },
        [&](size_t i) {
          return reference::Deactivation(type, b[i], a[i], alpha, beta, old[i]);
        });
  }
}

TEST_F(ComputeTest, TheBackwardPassMatchesFiniteDifferences) {
  constexpr size_t kN = 500;
  constexpr float kStep = 1.0F / 128;
  for (const PolarisActivationType type : kActivations) {
    std::vector<float> x = Values(kN);
    // Away from the kink at 0.
    for (float& each : x) each += std::copysign(2 * kStep, each);
    const auto forward = [&](float shift) {
      std::vector<float> shifted = x;
      for (float& each : shifted) each += shift;
      const Array y = OnDevice(shifted);
      polaris_activation(context_, type, kN, 1, y.get(), 0, y.get());
      return y.Read();
    };
    const Array slopes = OnDevice(std::vector<float>(kN, 1));
    ASSERT_DONE(polaris_deactivation(context_, type, kN, 1,
                                     OnDevice(forward(0)).get(), slopes.get(),
                                     OnDevice(x).get(), 0, slopes.get()));
    const auto ours = slopes.Read(), above = forward(kStep),
               below = forward(-kStep);
    for (size_t i = 0; i < kN; ++i) {
      ASSERT_NEAR(ours[i], (above[i] - below[i]) / (2 * kStep), 1e-3) << type;
    }
  }
}

TEST_F(ComputeTest, TransposeWorksForAnyShape) {
  for (int round = 0; round < 50; ++round) {
    const int m = 1 + random_.Skewed(200), n = 1 + random_.Skewed(200);
    const std::vector<float> x = Values(m * n);
    const Array out = OnDevice(x);
    ASSERT_DONE(
        polaris_transpose(context_, m, n, OnDevice(x).get(), out.get()));
    const std::vector<float> ours = out.Read();
    for (int i = 0; i < m * n; ++i) ASSERT_EQ(ours[i % n * m + i / n], x[i]);
  }
}

TEST_F(ComputeTest, BadSizesAndPointersAreRefusedWithNothingWritten) {
  const std::vector<float> before = Values(4);
  const Array in = OnDevice(before), out = OnDevice(before);
  const float* a = in.get();
  float* c = out.get();
  const auto* odd =
      reinterpret_cast<const float*>(reinterpret_cast<const char*>(a) + 2);
  constexpr int kTooMany = 5 + Array::kTrail;
  const auto gemm = [&](int m, int n, int k, const float* b,
                        const float* bias) {
    return polaris_gemm(context_, m, n, k, a, b, c, bias);
  };
  EXPECT_THAT(gemm(0, 1, 1, a, a), IsRefused("m is 0"));
  EXPECT_THAT(gemm(1, -1, 1, a, a), IsRefused("n is -1"));
  EXPECT_THAT(gemm(1, 1, 0, a, a), IsRefused("k is 0"));
  EXPECT_THAT(gemm(1, 1, kTooMany, a, a), IsRefused("a needs"));
  EXPECT_THAT(gemm(INT_MAX, INT_MAX, INT_MAX, a, a), IsRefused("c needs"));
  EXPECT_THAT(gemm(1, 1, 1, nullptr, a), IsRefused("b is null"));
  EXPECT_THAT(gemm(1, 1, 1, odd, a), IsRefused("aligned"));
  EXPECT_THAT(gemm(1, 1, 1, a, before.data()),
              IsRefused("not a device pointer"));
  EXPECT_THAT(
      Gemm(context_, {2, 2, 2, false, false, 2, 1, 2, 1, 0, 0}, a, a, c, a),
      IsRefused("ldb is 1"));
  EXPECT_THAT(
      Gemm(context_, {2, 2, 2, false, false, 2, 2, 2, 1, 0, 7}, a, a, c, a),
      IsRefused("7 is not a PolarisActivationType"));
  for (const auto type :
       {POLARIS_FP16, POLARIS_INT32, POLARIS_INT16, POLARIS_INT8}) {
    EXPECT_THAT(Gemm(context_, {2, 2, 2, false, false, 2, 2, 2, 1, 0, 0}, a, a,
                     c, a, type),
                EndsWith(POLARIS_ERR_NOT_SUPPORT, "FP32"));
  }
  for (const size_t length : {size_t{kTooMany}, size_t{1} << 62, SIZE_MAX}) {
    const auto too_long = IsRefused("remain in its block");
    EXPECT_THAT(polaris_activation(context_, POLARIS_RELU, length, 1, a, 0, c),
                too_long);
    EXPECT_THAT(
        polaris_eltwise(context_, POLARIS_ADD, length, 1, a, 1, a, 0, c),
        too_long);
    EXPECT_THAT(
        polaris_deactivation(context_, POLARIS_RELU, length, 1, a, a, a, 0, c),
        too_long);
  }
  EXPECT_THAT(
      polaris_eltwise(context_, PolarisElementWiseType{0}, 4, 1, a, 1, a, 0, c),
      IsRefused("0 is not a PolarisElementWiseType"));
  EXPECT_THAT(polaris_deactivation(context_, POLARIS_SOFTSIGN, 4, 1, a, a,
                                   nullptr, 0, c),
              IsRefused("dest is null"));
  EXPECT_THAT(polaris_transpose(context_, 2, 2, c, c), IsRefused("overlap"));
  EXPECT_THAT(polaris_transpose(context_, 1, 2, c + 1, c),
              IsRefused("overlap"));
  EXPECT_THAT(polaris_transpose(context_, 0, 2, a, c), IsRefused("m is 0"));
  EXPECT_EQ(out.Read(), before);
}

TEST_F(ComputeTest, EightThreadsShareOneContext) {
  std::vector<std::jthread> threads;
  for (int thread = 1; thread <= 8; ++thread) {
    threads.emplace_back([this, thread] {
      Random random(thread);
      for (int round = 0; round < 30; ++round) {
        const int k = 1 + random.Skewed(60000);
        const Array a(context_, std::vector<float>(k, thread));
        const Array c(context_, {NAN});
        ASSERT_DONE(polaris_gemm(context_, 1, 1, k, a.get(), a.get(), c.get(),
                                 nullptr));
        ASSERT_THAT(c.Read(), ElementsAre(k * thread * thread));
        // Each thread has a last error of its own.
        const std::string mine = "m is -" + std::to_string(thread);
        ASSERT_THAT(polaris_transpose(context_, -thread, 1, a.get(), c.get()),
                    IsRefused(mine.c_str()));
      }
    });
  }
}

}  // namespace
}  // namespace polaris
