#ifndef CLIENT_SESSION_DEVICE_INFO_H_
#define CLIENT_SESSION_DEVICE_INFO_H_

#include <string>
#include <vector>

#include "polaris/types.h"
#include "polaris/v1/accelerator.pb.h"

namespace polaris::internal {

KernelInfo ToKernelInfo(const v1::Kernel& kernel);

std::vector<DeviceInfo> ToDeviceInfo(const v1::ListDevicesResponse& response,
                                     const std::string& server);

}  // namespace polaris::internal

#endif  // CLIENT_SESSION_DEVICE_INFO_H_
