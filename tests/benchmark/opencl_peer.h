#ifndef TESTS_BENCHMARK_OPENCL_PEER_H_
#define TESTS_BENCHMARK_OPENCL_PEER_H_

#include <memory>

#include "cli/bench/subject.h"

namespace polaris::bench {

// The first device of the first OpenCL platform, with an in-order queue.
std::unique_ptr<Subject> OpenClPeer(size_t buffer_size);

}  // namespace polaris::bench

#endif  // TESTS_BENCHMARK_OPENCL_PEER_H_
