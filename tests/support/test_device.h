// Emulated cards with the kernels of test_kernels.h.
#ifndef TESTS_SUPPORT_TEST_DEVICE_H_
#define TESTS_SUPPORT_TEST_DEVICE_H_

#include <cstdint>
#include <memory>

#include "server/scheduler/cards.h"
#include "tests/support/test_kernels.h"

namespace polaris::server {

// Each has xclbin "test" loaded, which holds StatelessKernels() on two units
// that reach all banks; but `increment` reaches only the last.
std::shared_ptr<Cards> MakeCards(uint64_t memory, int banks = 1, int count = 1);

}  // namespace polaris::server

#endif  // TESTS_SUPPORT_TEST_DEVICE_H_
