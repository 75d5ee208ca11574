// What the hosts that use native XRT share.
#ifndef TESTS_VIRTUAL_CARD_NATIVE_CARD_H_
#define TESTS_VIRTUAL_CARD_NATIVE_CARD_H_

#include <gtest/gtest.h>
#include <xrt/xrt_bo.h>
#include <xrt/xrt_device.h>
#include <xrt/xrt_kernel.h>

#include <string>
#include <vector>

#include "tests/virtual_card/hosts.h"

namespace polaris {

inline std::vector<int> Fetch(xrt::bo buffer) {
  buffer.sync(XCL_BO_SYNC_BO_FROM_DEVICE);
  return ValuesAt(buffer.map(), buffer.size() / sizeof(int));
}

struct NativeCard {
  explicit NativeCard(const std::string& file = "kernels.xclbin", int index = 0)
      : device(index), xclbin(device.load_xclbin(file)) {}

  xrt::kernel Kernel(const std::string& name) const {
    return {device, xclbin, name};
  }

  xrt::bo Holding(const std::vector<int>& values, int bank = 0) const {
    xrt::bo buffer(device, values.size() * sizeof(int), bank);
    buffer.write(values.data());
    buffer.sync(XCL_BO_SYNC_BO_TO_DEVICE);
    return buffer;
  }

  void ExpectToAdd(const std::string& name, int rounds = 1) const {
    xrt::kernel add = Kernel(name);
    for (int i = 0; i < rounds; ++i) {
      const xrt::bo sum(device, kBytes, add.group_id(2));
      add(Holding(Ramp(i), add.group_id(0)), Holding(Ramp(5), add.group_id(1)),
          sum, kCount)
          .wait();
      ASSERT_EQ(Fetch(sum), Ramp(i + 5, 2));
    }
  }

  xrt::device device;
  xrt::uuid xclbin;
};

}  // namespace polaris

#endif  // TESTS_VIRTUAL_CARD_NATIVE_CARD_H_
