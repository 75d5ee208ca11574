// What every Device must do. A back end links //tests/conformance and says:
//
//   INSTANTIATE_TEST_SUITE_P(Name, DeviceConformance, testing::Values(Open));
#ifndef TESTS_CONFORMANCE_DEVICE_CONFORMANCE_H_
#define TESTS_CONFORMANCE_DEVICE_CONFORMANCE_H_

#include <gtest/gtest.h>

#include <future>
#include <memory>
#include <string>
#include <vector>

#include "server/device/device.h"

namespace polaris::server {

// An idle device, and an xclbin for it with krnl_arrayAdd and banks of 32 MiB
// or more. The device is null if there is none.
struct Subject {
  std::unique_ptr<Device> device;
  std::shared_ptr<const xclbin::Image> xclbin;
};
using OpenDevice = Subject (*)();

class DeviceConformance : public testing::TestWithParam<OpenDevice> {
 protected:
  void SetUp() override;

  // In a bank that this argument of this unit of krnl_arrayAdd reaches.
  std::shared_ptr<Allocation> Allocate(uint64_t size, size_t argument = 0,
                                       size_t unit = 0);
  const xclbin::Metadata& loaded() const { return xclbin_->metadata; }
  const xclbin::Kernel& array_add() const {
    return loaded().kernels[array_add_];
  }

  // Sets `count` ints of `sums`, from `offset` on, to `a` + `b`. A kernel
  // writes them, so no copy on the host can know.
  void WriteByKernel(const std::shared_ptr<Allocation>& sums, uint64_t offset,
                     int count, int a, int b);

  std::unique_ptr<Device> device_;
  std::shared_ptr<const xclbin::Image> xclbin_;
  size_t array_add_ = 0;
};

void Write(Allocation& allocation, const Rect& to, const std::string& bytes);
std::string Read(Allocation& allocation, const Rect& from);
std::string BytesOf(const std::vector<int>& values);

template <typename T>
Launch::Argument Scalar(T value) {
  return {nullptr, 0, {reinterpret_cast<const char*>(&value), sizeof(value)}};
}
std::future<absl::Status> Start(Device& device, Launch launch);

}  // namespace polaris::server

#endif  // TESTS_CONFORMANCE_DEVICE_CONFORMANCE_H_
