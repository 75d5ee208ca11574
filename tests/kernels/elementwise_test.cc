#include <gtest/gtest.h>

#include <cfloat>
#include <cmath>
#include <cstdint>
#include <vector>

#include "kernels/kernels.h"
#include "tests/kernels/operands.h"
#include "tests/kernels/reference.h"

namespace polaris::kernels {
namespace {

constexpr size_t kLengths[] = {0, 1, 13, 255, 256, 257, 1031};
constexpr int kOps[] = {kAdd, kMul, kMin, kMax};

// The operands of one launch.
struct Call {
  size_t length;
  float alpha;
  float beta;
  // What the kernel is given. One of the inputs may be the output.
  std::vector<float*> inputs;
  float* output;
  // Their values beforehand.
  std::vector<std::vector<float>> values;
  std::vector<float> old;
};

class Elementwise : public KernelTest {
 protected:
  // Tries each length, with and without beta, in place on each input and not.
  // With beta 0, a separate output starts as NaN.
  template <typename Check>
  void ForEachCall(int inputs, Check check) {
    for (const size_t length : kLengths) {
      for (const float beta : {0.0f, Real()}) {
        for (int shared = -1; shared < inputs; ++shared) {
          SCOPED_TRACE(testing::Message()
                       << "length " << length << ", beta " << beta
                       << ", in place on " << shared);
          Operand output = Output(length);
          if (beta == 0 && shared < 0) output.Fill(kNan);
          Call call{length,        2 * Real(), beta,           {},
                    output.data(), {},         output.Values()};
          std::vector<Operand<float>> owned;
          for (int i = 0; i < inputs; ++i) {
            Operand<float>& input =
                i == shared ? output : owned.emplace_back(Input(length));
            call.inputs.push_back(input.data());
            call.values.push_back(input.Values());
          }
          check(call);
        }
      }
    }
  }
};

float Forward(int type, float x) {
  krnl_activation(&x, &x, 1, type, 1, 0);
  return x;
}

float Backward(int type, float x, float gradient = 1) {
  const float y = Forward(type, x);
  krnl_deactivation(&y, &gradient, &x, &gradient, 1, type, 1, 0);
  return gradient;
}

TEST_F(Elementwise, ArrayAddWrapsAndWorksInPlace) {
  for (const size_t length : kLengths) {
    Operand a = Input<int>(length);
    Operand b = Input<int>(length);
    Operand c = Output<int>(length);
    std::vector<int> want(length);
    for (size_t i = 0; i < length; ++i)
      want[i] = static_cast<int>(2 * (int64_t{a[i]} + b[i]));
    krnl_arrayAdd(a.data(), b.data(), c.data(), length);
    krnl_arrayAdd(c.data(), c.data(), c.data(), length);
    EXPECT_EQ(c.Values(), want);
  }
}

TEST_F(Elementwise, ActivationMatchesTheReference) {
  for (const int type : kActivations) {
    ForEachCall(1, [type](const Call& c) {
      krnl_activation(c.inputs[0], c.output, c.length, type, c.alpha, c.beta);
      EXPECT_TRUE(AllNear(c.output, c.length,
                          [&](size_t i) {
                            return reference::Activation(type, c.values[0][i],
                                                         c.alpha, c.beta,
                                                         c.old[i]);
                          }))
          << "type " << type;
    });
  }
}

TEST_F(Elementwise, DeactivationMatchesTheReference) {
  for (const int type : kActivations) {
    ForEachCall(3, [type](const Call& c) {
      const std::vector<float>& x = c.values[2];
      krnl_activation(x.data(), c.inputs[0], c.length, type, 1, 0);
      // In place on the forward output, that has just changed the old values.
      const std::vector<float> old(c.output, c.output + c.length);
      krnl_deactivation(c.inputs[0], c.inputs[1],
                        type == kSoftsign ? c.inputs[2] : nullptr, c.output,
                        c.length, type, c.alpha, c.beta);
      EXPECT_TRUE(AllNear(c.output, c.length,
                          [&](size_t i) {
                            return reference::Deactivation(
                                type, x[i], c.values[1][i], c.alpha, c.beta,
                                old[i]);
                          }))
          << "type " << type;
    });
  }
}

TEST_F(Elementwise, EltwiseMatchesTheReference) {
  for (const int op : kOps) {
    ForEachCall(2, [&](const Call& c) {
      const float alpha1 = Real();
      krnl_eltwise(c.inputs[0], c.inputs[1], c.output, c.length, op, c.alpha,
                   alpha1, c.beta);
      EXPECT_TRUE(AllNear(c.output, c.length,
                          [&](size_t i) {
                            return reference::Eltwise(op, c.values[0][i],
                                                      c.values[1][i], c.alpha,
                                                      alpha1, c.beta, c.old[i]);
                          }))
          << "op " << op;
    });
  }
}

TEST_F(Elementwise, SlopesMatchFiniteDifferences) {
  constexpr float kStep = 1.0f / 128;
  for (const int type : kActivations) {
    for (int i = 0; i < 200; ++i) {
      const float x = 6 * Real();
      // ReLU has a corner at 0.
      if (std::abs(x) < kStep) continue;
      const float rise = Forward(type, x + kStep) - Forward(type, x - kStep);
      ASSERT_NEAR(Backward(type, x), rise / (2 * kStep), 2e-4)
          << "type " << type << " at " << x;
    }
  }
}

TEST_F(Elementwise, ReluHasNoSlopeAtZero) { EXPECT_EQ(Backward(kRelu, 0), 0); }

TEST_F(Elementwise, SoftsignSlopeKeepsItsDigitsFarFromZero) {
  EXPECT_FLOAT_EQ(Backward(kSoftsign, 1e8f), 1e-16f);
}

TEST_F(Elementwise, HugeInputsSaturate) {
  for (const int type : kActivations) {
    for (const float size : {20.0f, 89.0f, 1e4f, FLT_MAX, INFINITY}) {
      const float x[] = {size, -size};
      const float y[] = {Forward(type, size), Forward(type, -size)};
      const float slope[] = {Backward(type, size), Backward(type, -size)};
      SCOPED_TRACE(testing::Message() << "type " << type << " at " << size);
      EXPECT_TRUE(AllNear(
          y, 2, [&](size_t i) { return reference::Activation(type, x[i]); }));
      EXPECT_TRUE(AllNear(slope, 2, [&](size_t i) {
        return reference::Deactivation(type, x[i], 1);
      }));
    }
  }
}

TEST_F(Elementwise, NanComesOutAsNan) {
  for (const int type : kActivations) {
    EXPECT_TRUE(std::isnan(Forward(type, kNan))) << type;
    EXPECT_TRUE(std::isnan(Backward(type, kNan))) << type;
    EXPECT_TRUE(std::isnan(Backward(type, -1, kNan))) << type;
  }
  // Long enough to reach both the vector loop and its remainder.
  const std::vector<float> nans(19, kNan), ones(19, 1);
  std::vector<float> c(19);
  for (const int op : kOps) {
    for (const bool first : {true, false}) {
      krnl_eltwise((first ? nans : ones).data(), (first ? ones : nans).data(),
                   c.data(), c.size(), op, 1, 1, 0);
      EXPECT_TRUE(AllNear(c.data(), c.size(), [](size_t) { return kNan; }))
          << op;
    }
  }
}

}  // namespace
}  // namespace polaris::kernels
