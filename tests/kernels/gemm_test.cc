#include <cblas.h>
#include <gtest/gtest.h>
#include <pthread.h>
#include <sys/mman.h>

#include <array>
#include <climits>
#include <cmath>
#include <vector>

#include "kernels/kernels.h"
#include "tests/kernels/operands.h"
#include "tests/kernels/reference.h"

namespace polaris::kernels {
namespace {

using reference::GemmArgs;

// ThreadSanitizer takes most of a mebibyte from each stack for itself.
#ifdef __SANITIZE_THREAD__
constexpr size_t kStackBytes = 2 << 20;
#else
constexpr size_t kStackBytes = 1 << 20;
#endif

void Launch(const GemmArgs& g, const float* a, const float* b, float* c,
            const float* bias) {
  krnl_gemm(a, b, c, bias, g.m, g.n, g.k, g.trans_a, g.trans_b, g.lda, g.ldb,
            g.ldc, g.alpha, g.beta, bias != nullptr, g.activation);
}

// The last row needs no padding.
size_t Extent(size_t rows, size_t columns, size_t ld, bool transposed = false) {
  return transposed ? (columns - 1) * ld + rows : (rows - 1) * ld + columns;
}

class Gemm : public KernelTest {
 protected:
  // The two bits of `form` say which inputs are transposed.
  GemmArgs RandomArgs(int m, int n, int k, int form) {
    GemmArgs g{.m = m,
               .n = n,
               .k = k,
               .trans_a = (form & 1) != 0,
               .trans_b = (form & 2) != 0};
    g.lda = (g.trans_a ? m : k) + OneOf({0, 1, 7});
    g.ldb = (g.trans_b ? k : n) + OneOf({0, 1, 7});
    g.ldc = n + OneOf({0, 1, 7});
    g.alpha = OneOf({1.0f, Real()});
    g.beta = OneOf({0.0f, 1.0f, Real()});
    g.activation = OneOf(kActivations);
    return g;
  }

  // Checks C against the reference, and that its gaps keep their values.
  void Check(const GemmArgs& g) {
    SCOPED_TRACE(testing::Message()
                 << g.m << "x" << g.n << "x" << g.k << ", transposes "
                 << g.trans_a << g.trans_b);
    Operand a = Input(Extent(g.m, g.k, g.lda, g.trans_a));
    Operand b = Input(Extent(g.k, g.n, g.ldb, g.trans_b));
    Operand c = Output(Extent(g.m, g.n, g.ldc));
    Operand biases = Input(g.n);
    const float* bias = Between(0, 1) ? biases.data() : nullptr;
    const std::vector<float> old = c.Values();
    const std::vector<double> want =
        reference::Gemm(g, a.data(), b.data(), c.data(), bias);

    Launch(g, a.data(), b.data(), c.data(), bias);

    const auto expected = [&](size_t i) {
      const int column = i % g.ldc;
      return column < g.n ? want[i / g.ldc * g.n + column] : old[i];
    };
    EXPECT_TRUE(AllNear(c.data(), old.size(), expected, 2e-6 * std::sqrt(g.k)));
  }
};

TEST_F(Gemm, RandomShapesMatchTheReference) {
  for (int i = 0; i < 400 && !HasFailure(); ++i) {
    Check(RandomArgs(Between(1, 40), Between(1, 40), Between(1, 40), i % 4));
  }
}

TEST_F(Gemm, ShapesNeedNotFitTheTiles) {
  constexpr std::array<int, 3> kShapes[] = {
      {1, 1, 1},     {255, 3, 127}, {256, 16, 128}, {257, 5, 129},
      {3, 255, 129}, {2, 256, 256}, {5, 513, 257},  {258, 259, 3},
      {62500, 1, 2}, {1, 1, 53100}, {300, 1, 13},   {1, 300, 1}};
  for (const auto& [m, n, k] : kShapes) {
    for (int form = 0; form < 4; ++form) Check(RandomArgs(m, n, k, form));
  }
}

TEST_F(Gemm, AgreesWithOpenBlasAcrossManyTiles) {
  openblas_set_num_threads(1);
  for (int form = 0; form < 4; ++form) {
    GemmArgs g = RandomArgs(Between(257, 530), Between(257, 530),
                            Between(257, 400), form);
    g.activation = kIdentity;
    Operand a = Input(Extent(g.m, g.k, g.lda, g.trans_a));
    Operand b = Input(Extent(g.k, g.n, g.ldb, g.trans_b));
    Operand c = Output(Extent(g.m, g.n, g.ldc));
    std::vector<float> want = c.Values();
    cblas_sgemm(CblasRowMajor, g.trans_a ? CblasTrans : CblasNoTrans,
                g.trans_b ? CblasTrans : CblasNoTrans, g.m, g.n, g.k, g.alpha,
                a.data(), g.lda, b.data(), g.ldb, g.beta, want.data(), g.ldc);

    Launch(g, a.data(), b.data(), c.data(), nullptr);

    EXPECT_TRUE(AllNear(
        c.data(), want.size(), [&](size_t i) { return want[i]; }, 1e-4))
        << "form " << form;
  }
}

TEST_F(Gemm, BetaZeroIgnoresTheDestination) {
  const float a = 2, b = 3;
  float c = kNan;
  Launch({}, &a, &b, &c, nullptr);
  EXPECT_EQ(c, 6);
}

TEST_F(Gemm, AlphaZeroIgnoresTheFactors) {
  const float bias = 1;
  float c = 3;
  Launch({.alpha = 0, .beta = 2}, &kNan, &kNan, &c, &bias);
  EXPECT_EQ(c, 7);
}

// The infinities stay on chip, just where the next tile's last block needs
// padding. Multiplied by zero there, they would give NaN.
TEST_F(Gemm, OneTileDoesNotLeakIntoTheNext) {
  constexpr int kDepth = 257;
  std::vector<float> factor(kDepth, INFINITY);
  float c = 0;
  Launch({.k = kDepth, .lda = kDepth}, factor.data(), factor.data(), &c,
         nullptr);
  EXPECT_EQ(c, INFINITY);
}

TEST_F(Gemm, NanReachesOnlyItsOwnRowAndColumn) {
  constexpr int kSide = 257, kDepth = 129;
  Operand a = Input(kSide * kDepth);
  Operand b = Input(kSide * kDepth);
  Operand c = Output(kSide * kSide);
  a[1] = b[1] = kNan;
  for (const int activation : kActivations) {
    Launch({.m = kSide,
            .n = kSide,
            .k = kDepth,
            .trans_b = true,
            .lda = kDepth,
            .ldb = kDepth,
            .ldc = kSide,
            .activation = activation},
           a.data(), b.data(), c.data(), nullptr);
    for (int i = 0; i < kSide * kSide; ++i) {
      ASSERT_EQ(std::isnan(c[i]), i < kSide || i % kSide == 0) << i;
    }
  }
}

// The gaps are inaccessible, so this also shows that they are never read.
TEST_F(Gemm, RowsMayLieIntMaxApart) {
  constexpr size_t kPitch = INT_MAX, kPage = 4096;
  constexpr size_t kBytes = 2 * kPitch * sizeof(float) + 2 * kPage;
  char* memory = static_cast<char*>(
      mmap(nullptr, kBytes, PROT_NONE,
           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  ASSERT_NE(memory, MAP_FAILED);
  // Each row holds three floats of the input, then three of the output.
  float* input = reinterpret_cast<float*>(memory) + 2;
  float* output = input + 3;
  for (size_t row = 0; row < 3; ++row) {
    ASSERT_EQ(mprotect(memory + row * (kPitch + 1) * sizeof(float), kPage,
                       PROT_READ | PROT_WRITE),
              0);
    for (int j = 0; j < 3; ++j) input[row * kPitch + j] = Real();
  }
  for (int form = 0; form < 4; ++form) {
    GemmArgs g = RandomArgs(3, 3, 3, form);
    g.lda = g.ldb = g.ldc = INT_MAX;
    const std::vector<double> want =
        reference::Gemm(g, input, input, output, nullptr);
    Launch(g, input, input, output, nullptr);
    for (size_t i = 0; i < 9; ++i) {
      EXPECT_NEAR(output[i / 3 * kPitch + i % 3], want[i], 1e-5);
    }
  }
  munmap(memory, kBytes);
}

TEST_F(Gemm, ThreadsWithSmallStacksDoNotDisturbEachOther) {
  constexpr int kSide = 200;
  struct Unit {
    std::vector<float> input;
    std::vector<float> output = std::vector<float>(kSide * kSide);
    pthread_t thread{};
  };
  const auto square = [](void* argument) -> void* {
    Unit& unit = *static_cast<Unit*>(argument);
    for (int i = 0; i < 20; ++i) {
      Launch({.m = kSide,
              .n = kSide,
              .k = kSide,
              .lda = kSide,
              .ldb = kSide,
              .ldc = kSide,
              .beta = 1},
             unit.input.data(), unit.input.data(), unit.output.data(), nullptr);
    }
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  // Large enough that an oversized frame cannot step over it.
  pthread_attr_setguardsize(&attributes, 8 << 20);

  std::array<Unit, 4> units;
  for (Unit& unit : units) unit.input = Input(kSide * kSide).Values();
  std::array<Unit, 4> alone = units;
  for (Unit& unit : units) {
    ASSERT_EQ(pthread_create(&unit.thread, &attributes, square, &unit), 0);
  }
  for (Unit& unit : units) pthread_join(unit.thread, nullptr);
  pthread_attr_destroy(&attributes);

  for (size_t i = 0; i < units.size(); ++i) {
    square(&alone[i]);
    EXPECT_TRUE(units[i].output == alone[i].output);
  }
}

}  // namespace
}  // namespace polaris::kernels
