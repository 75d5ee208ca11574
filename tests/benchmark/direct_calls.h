#ifndef TESTS_BENCHMARK_DIRECT_CALLS_H_
#define TESTS_BENCHMARK_DIRECT_CALLS_H_

#include <stdexcept>

#include "tests/benchmark/report.h"
#include "tests/xrt/direct.h"

namespace polaris::bench {

// The work of a Subject, through XRT's native API. Each call waits.
class DirectCalls {
 public:
  DirectCalls(const DirectCard& card, size_t size)
      : buffer_(card.Buffer(size, 0)), run_(card.Kernel("krnl_arrayAdd")) {}

  void Write(const std::byte* host) {
    buffer_.write(host);
    buffer_.sync(XCL_BO_SYNC_BO_TO_DEVICE);
  }
  void Read(std::byte* host) {
    buffer_.sync(XCL_BO_SYNC_BO_FROM_DEVICE);
    buffer_.read(host);
  }
  void Launch() {
    run_(buffer_, buffer_, buffer_, kIntegers);
    if (run_.wait() != ERT_CMD_STATE_COMPLETED)
      throw std::runtime_error("the kernel failed");
  }

 private:
  xrt::bo buffer_;
  xrt::run run_;
};

}  // namespace polaris::bench

#endif  // TESTS_BENCHMARK_DIRECT_CALLS_H_
