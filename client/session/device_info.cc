#include "client/session/device_info.h"

namespace polaris::internal {
namespace {

ParameterInfo::Kind FromWire(v1::Parameter::Kind kind) {
  switch (kind) {
    case v1::Parameter::KIND_BUFFER:
      return ParameterInfo::Kind::kBuffer;
    case v1::Parameter::KIND_INT:
      return ParameterInfo::Kind::kInt;
    case v1::Parameter::KIND_UINT:
      return ParameterInfo::Kind::kUint;
    case v1::Parameter::KIND_FLOAT:
      return ParameterInfo::Kind::kFloat;
    default:
      return ParameterInfo::Kind::kRaw;
  }
}

}  // namespace

KernelInfo ToKernelInfo(const v1::Kernel& kernel) {
  KernelInfo info{
      kernel.name(),
      {},
      {kernel.compute_units().begin(), kernel.compute_units().end()},
      kernel.has_size_rule(),
      kernel.xclbin(),
      kernel.free_running(),
      kernel.stateful()};
  for (const v1::Parameter& each : kernel.parameters()) {
    info.parameters.push_back({each.name(), FromWire(each.kind()), each.size(),
                               each.type(), each.read_only()});
  }
  return info;
}

std::vector<DeviceInfo> ToDeviceInfo(const v1::ListDevicesResponse& response,
                                     const std::string& server) {
  std::vector<DeviceInfo> all;
  for (const v1::Device& device : response.devices()) {
    DeviceInfo& info = all.emplace_back();
    info.id = static_cast<int>(device.id());
    info.index = info.id;
    info.name = device.name();
    info.platform = device.platform();
    info.server = server;
    info.server_version = response.daemon_version();
    info.loaded_xclbin = device.loaded_xclbin();
    info.saved_bytes = device.saved_bytes();
    info.problem = device.problem();
    info.sessions = static_cast<int>(response.sessions());
    info.running_launches = static_cast<int>(device.running_launches());
    info.waiting_launches = static_cast<int>(device.waiting_launches());
    if (device.has_temperature_celsius()) {
      info.temperature_celsius = device.temperature_celsius();
    }
    if (device.has_power_watts()) info.power_watts = device.power_watts();
    info.hung_compute_units.assign(device.hung_compute_units().begin(),
                                   device.hung_compute_units().end());
    for (const v1::Bank& bank : device.banks()) {
      info.banks.push_back({static_cast<int>(bank.index()), bank.tag(),
                            bank.size(), bank.used()});
    }
    for (const v1::Kernel& kernel : device.kernels()) {
      info.kernels.push_back(ToKernelInfo(kernel));
    }
  }
  return all;
}

}  // namespace polaris::internal
