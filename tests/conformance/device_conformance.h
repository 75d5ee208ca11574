// The conformance checks as tests. A back end links //tests/conformance and
// says:
//
//   INSTANTIATE_CONFORMANCE_TESTS(Name, Open);
#ifndef TESTS_CONFORMANCE_DEVICE_CONFORMANCE_H_
#define TESTS_CONFORMANCE_DEVICE_CONFORMANCE_H_

#include <memory>
#include <string>
#include <tuple>

#include "server/device/conformance/checks.h"
#include "tests/support/testing.h"

namespace polaris::server {

// An idle device, and an xclbin for it with which no check is skipped.
struct DeviceAndXclbin {
  std::unique_ptr<Device> device;
  std::shared_ptr<const xclbin::Image> xclbin;
};

using ConformanceCase = std::tuple<DeviceAndXclbin (*)(), size_t>;
class DeviceConformance : public testing::TestWithParam<ConformanceCase> {};

#define INSTANTIATE_CONFORMANCE_TESTS(prefix, open)                    \
  INSTANTIATE_TEST_SUITE_P(                                            \
      prefix, DeviceConformance,                                       \
      testing::Combine(                                                \
          testing::Values(open),                                       \
          testing::Range(size_t{0}, conformance::AllChecks().size())), \
      [](const auto& each) {                                           \
        return conformance::AllChecks()[std::get<1>(each.param)].name; \
      })

using conformance::BytesOf;
using conformance::Scalar;
using conformance::Start;

inline void Write(Allocation& allocation, const Rect& to,
                  const std::string& bytes) {
  EXPECT_THAT(conformance::WriteBytes(allocation, to, bytes), IsOk());
}

inline std::string Read(Allocation& allocation, const Rect& from) {
  return conformance::ReadBytes(allocation, from).value();
}

}  // namespace polaris::server

#endif  // TESTS_CONFORMANCE_DEVICE_CONFORMANCE_H_
