// polaris.h: contexts and device queries.
#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <vector>

#include "client/boundary/process.h"
#include "client/compat/operation.h"
#include "client/compat/report.h"

namespace {

using polaris::compat::Guard;
using polaris::compat::Operation;
using polaris::compat::Refuse;
using polaris::compat::Runtime;

using Devices = std::vector<polaris::DeviceInfo>;

// For the queries that fill an array and return a count or -errno.
int Query(const char* function, const void* array, int len,
          absl::FunctionRef<int(const Devices&)> query) {
  int count = 0;
  const PolarisStatus status = Guard(function, [&] {
    if (len < 0) Refuse("len is ", len, ", but cannot be negative");
    if (len > 0 && array == nullptr)
      Refuse("the array is null, with len ", len);
    // Devices and kernels can come while a session lives, but programs call
    // the queries in loops, as they cost the original nothing.
    count = query(Runtime::Get().Connect().client.PeekDevices());
  });
  if (status == POLARIS_OK) return count;
  return status == POLARIS_ERR_INVALID ? -EINVAL : -ENODEV;
}

int ListMatching(const Devices& devices, const char* name, int* devs, int len) {
  int count = 0;
  for (const polaris::DeviceInfo& info : devices) {
    if (!info.available) continue;
    const bool matches =
        name == nullptr || info.platform == name ||
        std::any_of(info.kernels.begin(), info.kernels.end(),
                    [name](const auto& kernel) { return kernel.name == name; });
    if (matches && count++ < len) devs[count - 1] = info.id;
  }
  return count;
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
  return Query(__func__, devs, len, [&](const Devices& devices) {
    return ListMatching(devices, nullptr, devs, len);
  });
}

int polaris_get_devices_named(const char* firmware_name, int* devs, int len) {
  return Query("polaris_get_devices", devs, len, [&](const Devices& devices) {
    if (firmware_name == nullptr) Refuse("firmware_name is null");
    return ListMatching(devices, firmware_name, devs, len);
  });
}

int polaris_get_driver_version(char* version, int len) {
  return Query(__func__, version, len, [&](const Devices& devices) {
    if (devices.empty()) {
      throw polaris::Error(polaris::ErrorCode::kUnavailable,
                           "the daemon has no device");
    }
    return 1 +
           std::snprintf(version, len, "%s", devices[0].server_version.c_str());
  });
}

PolarisStatus polaris_synchronize(PolarisContext* ctxt) {
  return Guard(__func__, [&] { Operation(ctxt).Synchronize(); });
}
