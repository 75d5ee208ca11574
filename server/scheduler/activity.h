#ifndef SERVER_SCHEDULER_ACTIVITY_H_
#define SERVER_SCHEDULER_ACTIVITY_H_

#include <cstdint>
#include <map>
#include <string>

#include "base/clock.h"
#include "server/catalogue/catalogue.h"

namespace polaris::server {

// What a card does now, and what it has done since the daemon started.
struct Activity {
  // Stands for all kernels of uploads, whose names clients choose.
  static constexpr char kUploaded[] = "(uploaded)";

  Span& BusyTimeOf(const Catalogue::KernelRef& entry) {
    return busy_time[entry.xclbin->uploaded ? kUploaded : entry.kernel().name];
  }

  uint32_t running = 0;
  uint32_t waiting = 0;
  uint32_t hung_units = 0;
  // The compute units of the loaded xclbin.
  uint32_t units = 0;

  // Counts failed attempts too.
  uint64_t reprogrammings = 0;
  uint64_t failed_reprogrammings = 0;
  Span reprogramming_time{0};
  // Spent moving buffers out of banks and back, to keep tenants apart.
  Span isolation_time{0};
  // How often the card has been given to a reservation.
  uint64_t reservations = 0;
  // Launches that passed the time limit.
  uint64_t hangs = 0;
  // How often the device failed and lost its memory.
  uint64_t losses = 0;
  // Time on compute units by kernel name, with that of launches still running.
  std::map<std::string, Span> busy_time;
};

}  // namespace polaris::server

#endif  // SERVER_SCHEDULER_ACTIVITY_H_
