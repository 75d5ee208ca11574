// About how long each way of filling or copying within a card takes, in
// microseconds. The figures are estimates for a PCIe 3 x16 card, and not
// measurements; `polarisctl doctor --card` reports a card's real ones.
#ifndef SERVER_DEVICE_XRT_ROUTE_COST_H_
#define SERVER_DEVICE_XRT_ROUTE_COST_H_

#include <cstdint>

namespace polaris::server::xrt_backend {

struct RouteCost {
  double Of(uint64_t starts, uint64_t bytes) const {
    return static_cast<double>(starts) * per_start +
           static_cast<double>(bytes) / bytes_per_microsecond;
  }

  double per_start;
  double bytes_per_microsecond;
};

inline constexpr RouteCost kDmaCost = {15, 10000};
// For memcpy and memset.
inline constexpr RouteCost kHostCost = {0, 10000};
inline constexpr RouteCost kEngineCost = {30, 10000};
// krnl_copy2d has 32-bit ports at 300 MHz, and reads and writes in turn. Each
// row starts two bursts.
inline constexpr RouteCost kKernelRowCost = {1, 600};
inline constexpr double kLaunchCost = 80;

}  // namespace polaris::server::xrt_backend

#endif  // SERVER_DEVICE_XRT_ROUTE_COST_H_
