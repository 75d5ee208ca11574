#ifndef SERVER_DEVICE_XRT_SENSORS_H_
#define SERVER_DEVICE_XRT_SENSORS_H_

#include <string>

#include "server/device/device.h"

namespace polaris::server::xrt_backend {

// Reads the card's management controller through sysfs, if its shell has one.
Sensors ReadCardSensors(const std::string& bdf);

}  // namespace polaris::server::xrt_backend

#endif  // SERVER_DEVICE_XRT_SENSORS_H_
