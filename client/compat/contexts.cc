// polaris.h: contexts and device queries.
#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstdio>

#include "client/compat/operation.h"
#include "client/compat/report.h"
#include "client/remote/process.h"

namespace {

using polaris::compat::Guard;
using polaris::compat::Operation;
using polaris::compat::Refuse;
using polaris::compat::Runtime;

// For the queries that fill an array and return a count or -errno.
int Query(const char* function, const void* array, int len,
          absl::FunctionRef<int(const polaris::Client&)> query) {
  int count = 0;
  const PolarisStatus status = Guard(function, [&] {
    if (len < 0) Refuse("len is ", len, ", but cannot be negative");
    if (len > 0 && array == nullptr)
      Refuse("the array is null, with len ", len);
    count = query(*Runtime::Get().CurrentSession());
  });
  if (status == POLARIS_OK) return count;
  return status == POLARIS_ERR_INVALID ? -EINVAL : -ENODEV;
}

// Devices and kernels can come while a session lives, but programs call the
// queries in loops, as they cost the original nothing.
std::vector<polaris::DeviceInfo> RecentDevices(const polaris::Client& client) {
  using Clock = std::chrono::steady_clock;
  static std::atomic<Clock::time_point> asked_at;
  const Clock::time_point now = Clock::now();
  if (client.device_count() == 0 ||
      now - asked_at.load() > std::chrono::seconds(1)) {
    asked_at = now;
    return client.ListDevices();
  }
  std::vector<polaris::DeviceInfo> devices(client.device_count());
  for (int id = 0; id < std::ssize(devices); ++id) {
    devices[id] = client.OpenDevice(id).info();
  }
  return devices;
}

int ListMatching(const polaris::Client& client, const char* name, int* devs,
                 int len) {
  int count = 0;
  for (const polaris::DeviceInfo& info : RecentDevices(client)) {
    const bool matches =
        name == nullptr || info.platform == name ||
        std::any_of(info.kernels.begin(), info.kernels.end(),
                    [name](const auto& kernel) { return kernel.name == name; });
    if (matches && count++ < len) devs[count - 1] = info.id;
  }
  return count;
}

PolarisStatus RefuseRegisters(const char* function, PolarisContext* ctxt) {
  return Guard(function, [&] {
    Runtime::Get().FindContext(ctxt);
    throw polaris::Error(polaris::ErrorCode::kNotSupported,
                         "raw registers would bypass the isolation of users");
  });
}

}  // namespace

PolarisContext* polaris_create_context(int devid) {
  PolarisContext* visible = nullptr;
  Guard(__func__,
        [&] { visible = &Runtime::Get().CreateContext(devid)->visible; });
  return visible;
}

void polaris_destroy_context(PolarisContext* ctxt) {
  // Static destructors still run then, which is no mistake.
  if (ctxt == nullptr || polaris::internal::Unusable()) return;
  Guard(__func__, [&] { Runtime::Get().DestroyContext(ctxt); });
}

int polaris_get_devices(int* devs, int len) {
  return Query(__func__, devs, len, [&](const polaris::Client& client) {
    return ListMatching(client, nullptr, devs, len);
  });
}

int polaris_get_devices(const char* firmware_name, int* devs, int len) {
  return Query(__func__, devs, len, [&](const polaris::Client& client) {
    if (firmware_name == nullptr) Refuse("firmware_name is null");
    return ListMatching(client, firmware_name, devs, len);
  });
}

int polaris_get_driver_version(char* version, int len) {
  return Query(__func__, version, len, [&](const polaris::Client& client) {
    const std::vector<polaris::DeviceInfo> devices = RecentDevices(client);
    if (devices.empty()) {
      throw polaris::Error(polaris::ErrorCode::kUnavailable,
                           "the daemon has no device");
    }
    return 1 +
           std::snprintf(version, len, "%s", devices[0].server_version.c_str());
  });
}

PolarisStatus polaris_read_register(PolarisContext* ctxt, uint64_t /*address*/,
                                    uint64_t* /*value*/) {
  return RefuseRegisters(__func__, ctxt);
}

PolarisStatus polaris_write_register(PolarisContext* ctxt, uint64_t /*address*/,
                                     uint64_t /*value*/) {
  return RefuseRegisters(__func__, ctxt);
}

PolarisStatus polaris_synchronize(PolarisContext* ctxt) {
  return Guard(__func__, [&] {
    Operation(ctxt).Run([](polaris::Queue& queue) { queue.Finish(); });
  });
}
