// Trains a two-layer network to tell two interlocked spirals apart, with the
// functions of polaris.h alone, and tests it on points that it has not seen.
//
//   g++ two_layer_network.cc -I PREFIX/include -L PREFIX/lib -lpolaris
//   polarisctl run -- ./a.out
#include <polaris.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

namespace {

constexpr int kPoints = 1000;  // To train on, and as many again to test on.
constexpr int kInputs = 2;
constexpr int kHidden = 32;
constexpr int kSteps = 1500;
constexpr float kRate = 0.5F;
constexpr float kMomentum = 0.9F;
constexpr double kWantedAccuracy = 0.97;

PolarisContext* context;

// The library has already printed the cause.
void Check(PolarisStatus status) {
  if (status != POLARIS_OK) std::exit(1);
}

// From -1 to 1.
float Random() {
  static std::mt19937 generator(1);
  return static_cast<float>(generator() / 2147483648.0 - 1);
}

// A matrix on the device. Destroying the context frees it.
struct Matrix {
  Matrix(int rows, int columns) : rows(rows), columns(columns) {
    Check(polaris_malloc(context, bytes(), reinterpret_cast<void**>(&data)));
  }
  size_t size() const { return static_cast<size_t>(rows) * columns; }
  size_t bytes() const { return size() * sizeof(float); }
  void Set(const std::vector<float>& values) const {
    Check(polaris_memcpy(context, POLARIS_HOST_TO_DEVICE, data, values.data(),
                         bytes()));
  }

  int rows;
  int columns;
  float* data = nullptr;
};

// c = activation(alpha * op(a) * op(b) + beta * c + bias)
void Gemm(float alpha, const Matrix& a, PolarisTransType trans_a,
          const Matrix& b, PolarisTransType trans_b, float beta,
          const Matrix& c, const float* bias = nullptr,
          PolarisActivationType activation = POLARIS_NO_ACTIVATION) {
  const int k = trans_a == POLARIS_TRANS ? a.rows : a.columns;
  Check(polaris_gemm(context, trans_a, trans_b, c.rows, c.columns, k, alpha,
                     a.data, POLARIS_FP32, a.columns, b.data, POLARIS_FP32,
                     b.columns, beta, c.data, POLARIS_FP32, c.columns, bias,
                     activation));
}

// c = a - factor * b
void Subtract(const Matrix& a, float factor, const Matrix& b, const Matrix& c) {
  Check(polaris_eltwise(context, POLARIS_ADD, c.size(), 1, a.data, -factor,
                        b.data, 0, c.data));
}

// Weights, trained by gradient descent with momentum.
struct Parameter {
  Parameter(int rows, int columns, float scale)
      : value(rows, columns), velocity(rows, columns) {
    std::vector<float> values(value.size());
    for (float& each : values) each = scale * Random();
    value.Set(values);
  }

  // The gradient is the mean over all points of input times error.
  void Learn(const Matrix& input, const Matrix& error) const {
    Gemm(1.0F / kPoints, input, POLARIS_TRANS, error, POLARIS_NO_TRANS,
         kMomentum, velocity);
    Subtract(value, kRate, velocity, value);
  }

  Matrix value;
  Matrix velocity;
};

struct Layer {
  Layer(int inputs, int outputs, float scale, PolarisActivationType activation)
      : weights(inputs, outputs, scale),
        bias(1, outputs, scale),
        activation(activation),
        output(kPoints, outputs),
        error(kPoints, outputs) {}

  void Forward(const Matrix& input) const {
    Gemm(1, input, POLARIS_NO_TRANS, weights.value, POLARIS_NO_TRANS, 0, output,
         bias.value.data, activation);
  }

  void Learn(const Matrix& input, const Matrix& ones) const {
    weights.Learn(input, error);
    bias.Learn(ones, error);
  }

  Parameter weights;
  Parameter bias;
  PolarisActivationType activation;
  Matrix output;
  // The loss's gradient before the activation.
  Matrix error;
};

// Puts fresh noisy points in `points`, and returns which spiral each is on.
std::vector<float> DrawPoints(const Matrix& points) {
  std::vector<float> coordinates;
  std::vector<float> labels;
  for (int i = 0; i < kPoints; ++i) {
    const float radius = 1.1F + 0.9F * Random();
    const float angle = static_cast<float>(M_PI * (1.5 * radius + i % 2));
    coordinates.push_back(radius * std::cos(angle) + 0.1F * Random());
    coordinates.push_back(radius * std::sin(angle) + 0.1F * Random());
    labels.push_back(static_cast<float>(i % 2));
  }
  points.Set(coordinates);
  return labels;
}

double Accuracy(const Matrix& output, const std::vector<float>& labels) {
  std::vector<float> guesses(kPoints);
  Check(polaris_memcpy(context, POLARIS_DEVICE_TO_HOST, guesses.data(),
                       output.data, output.bytes()));
  int right = 0;
  for (int i = 0; i < kPoints; ++i) {
    right += std::fabs(guesses[i] - labels[i]) < 0.5F;
  }
  return static_cast<double>(right) / kPoints;
}

}  // namespace

int main() {
  context = polaris_create_context(0);
  if (context == nullptr) return 1;
  const Matrix points(kPoints, kInputs);
  const Matrix targets(kPoints, 1);
  const Matrix ones(kPoints, 1);
  const std::vector<float> labels = DrawPoints(points);
  targets.Set(labels);
  ones.Set(std::vector<float>(kPoints, 1));
  const Layer hidden(kInputs, kHidden, 2, POLARIS_TANH);
  const Layer last(kHidden, 1, 0.1F, POLARIS_SIGMOID);

  for (int step = 0; step < kSteps; ++step) {
    hidden.Forward(points);
    last.Forward(hidden.output);
    if (step % 300 == 0) {
      std::printf("step %4d: %5.1f%% of the training points\n", step,
                  100 * Accuracy(last.output, labels));
    }
    // For a sigmoid with cross-entropy loss, the error is output - target.
    Subtract(last.output, 1, targets, last.error);
    Gemm(1, last.error, POLARIS_NO_TRANS, last.weights.value, POLARIS_TRANS, 0,
         hidden.error);
    Check(polaris_deactivation(context, POLARIS_TANH, hidden.error.size(), 1,
                               hidden.output.data, hidden.error.data, nullptr,
                               0, hidden.error.data));
    last.Learn(hidden.output, ones);
    hidden.Learn(points, ones);
  }

  const std::vector<float> held_out = DrawPoints(points);
  hidden.Forward(points);
  last.Forward(hidden.output);
  const double accuracy = Accuracy(last.output, held_out);
  std::printf("%s: %.1f%% of %d held-out points are right; %.0f%% is wanted\n",
              accuracy >= kWantedAccuracy ? "PASS" : "FAIL", 100 * accuracy,
              kPoints, 100 * kWantedAccuracy);
  polaris_destroy_context(context);
  return accuracy >= kWantedAccuracy ? 0 : 1;
}
