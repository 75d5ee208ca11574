// Times krnl_gemm against OpenBLAS on one thread, for every ordering of three
// sizes and every transpose form. Fails if a result is wrong or too slow.
//
//   gemm_benchmark [REPEATS [SIZE SIZE SIZE]]
#include <cblas.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <string>
#include <vector>

#include "kernels/kernels.h"

namespace {

constexpr double kSlowestRatio = 10;

template <typename Function>
double Seconds(Function function) {
  const auto start = std::chrono::steady_clock::now();
  function();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start)
      .count();
}

double Median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

std::vector<float> RandomMatrix(size_t rows, size_t columns,
                                std::minstd_rand& random) {
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::vector<float> values(rows * columns);
  for (float& value : values) value = uniform(random);
  return values;
}

// Prints a line for each transpose form, and returns whether all passed.
bool Compare(int m, int n, int k, int repeats) {
  std::minstd_rand random(1);
  const std::vector<float> a = RandomMatrix(m, k, random);
  const std::vector<float> b = RandomMatrix(k, n, random);
  std::vector<float> ours(static_cast<size_t>(m) * n);
  std::vector<float> theirs(ours.size());
  bool passed = true;
  for (const bool trans_a : {false, true}) {
    for (const bool trans_b : {true, false}) {
      const int lda = trans_a ? m : k;
      const int ldb = trans_b ? k : n;
      std::vector<double> our_times;
      std::vector<double> their_times;
      // Interleaved, so that a change in the machine's load hits both alike.
      for (int i = 0; i < repeats; ++i) {
        our_times.push_back(Seconds([&] {
          krnl_gemm(a.data(), b.data(), ours.data(), nullptr, m, n, k, trans_a,
                    trans_b, lda, ldb, n, 1, 0, 0, 0);
        }));
        their_times.push_back(Seconds([&] {
          cblas_sgemm(CblasRowMajor, trans_a ? CblasTrans : CblasNoTrans,
                      trans_b ? CblasTrans : CblasNoTrans, m, n, k, 1, a.data(),
                      lda, b.data(), ldb, 0, theirs.data(), n);
        }));
      }
      const bool agree = std::equal(
          ours.begin(), ours.end(), theirs.begin(),
          [k](float x, float y) { return std::abs(x - y) <= 1e-6 * k; });
      const double our_time = Median(our_times);
      const double their_time = Median(their_times);
      std::printf("%6d %6d %6d  %c%c   %10.2f %12.2f %8.1f %6.2f%s\n", m, n, k,
                  trans_a ? 'T' : 'N', trans_b ? 'T' : 'N', 1e3 * our_time,
                  1e3 * their_time, 2e-9 * m * n * k / our_time,
                  our_time / their_time, agree ? "" : "  WRONG RESULT");
      std::fflush(stdout);
      passed &= agree && our_time <= kSlowestRatio * their_time;
    }
  }
  return passed;
}

}  // namespace

int main(int argc, char** argv) {
  const int repeats = argc > 1 ? std::stoi(argv[1]) : 5;
  std::array<int, 3> sizes = {300, 1024, 53100};
  if (argc == 5) {
    for (int i = 0; i < 3; ++i) sizes[i] = std::stoi(argv[2 + i]);
  }
  std::sort(sizes.begin(), sizes.end());
  if ((argc > 2 && argc != 5) || repeats < 1 || sizes[0] < 1) {
    std::fprintf(stderr, "usage: gemm_benchmark [REPEATS [SIZE SIZE SIZE]]\n");
    return 2;
  }

  openblas_set_num_threads(1);
  std::printf("OpenBLAS core %s, one thread; medians of %d\n",
              openblas_get_corename(), repeats);
  std::printf(
      "     m      n      k  form  kernel ms  OpenBLAS ms  GFLOP/s  ratio\n");
  bool passed = true;
  do {
    passed &= Compare(sizes[0], sizes[1], sizes[2], repeats);
  } while (std::next_permutation(sizes.begin(), sizes.end()));
  return passed ? 0 : 1;
}
