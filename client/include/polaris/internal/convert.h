// Not part of the API: between the values of polaris/types.h and those of
// polaris/c_api.h.
#ifndef POLARIS_INTERNAL_CONVERT_H_
#define POLARIS_INTERNAL_CONVERT_H_

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "polaris/c_api.h"
#include "polaris/types.h"

namespace polaris::internal {

// Destroys an error of the C API, and throws it as a polaris::Error.
inline void Check(polaris_error_t* error) {
  if (error == nullptr) return;
  const std::unique_ptr<polaris_error_t, void (*)(polaris_error_t*)> owned(
      error, polaris_error_destroy);
  const int code = polaris_error_code(error);
  throw Error(code > POLARIS_ERROR_FAILED_PRECONDITION
                  ? ErrorCode::kRuntime
                  : static_cast<ErrorCode>(code - 1),
              polaris_error_message(error));
}

// C would take the text to end at a NUL, and so to name something else.
inline const char* CString(const std::string& text) {
  if (text.find('\0') == std::string::npos) return text.c_str();
  throw Error(ErrorCode::kInvalidArgument, "a name or a path has a NUL in it");
}

inline std::vector<const char*> CStrings(
    const std::vector<std::string>& texts) {
  std::vector<const char*> pointers;
  pointers.reserve(texts.size());
  for (const std::string& text : texts) pointers.push_back(CString(text));
  return pointers;
}

// It points into the options that it was made from.
class CKernelOptions {
 public:
  explicit CKernelOptions(const KernelOptions& options)
      : units_(CStrings(options.compute_units)),
        options_{sizeof options_, CString(options.xclbin), units_.data(),
                 units_.size(), nullptr} {
    if (!options.work_group) return;
    const WorkGroup& group = *options.work_group;
    group_ = {sizeof group_, Numbers(group.global_size),
              Numbers(group.local_size), Numbers(group.global_offset),
              Numbers(group.group_id)};
    options_.work_group = &group_;
  }
  CKernelOptions(const CKernelOptions&) = delete;
  CKernelOptions& operator=(const CKernelOptions&) = delete;

  const polaris_kernel_options_t* get() const { return &options_; }

 private:
  static polaris_numbers_t Numbers(const std::vector<uint64_t>& numbers) {
    return {numbers.data(), numbers.size()};
  }

  std::vector<const char*> units_;
  polaris_work_group_t group_{};
  polaris_kernel_options_t options_;
};

inline BankInfo FromC(const polaris_bank_info_t& bank) {
  return {bank.index, bank.tag, bank.size, bank.used};
}

inline ParameterInfo FromC(const polaris_parameter_info_t& parameter) {
  return {parameter.name, static_cast<ParameterInfo::Kind>(parameter.kind),
          parameter.size, parameter.type, parameter.read_only};
}

inline KernelInfo FromC(const polaris_kernel_info_t& kernel);
inline DeviceInfo FromC(const polaris_device_info_t& device);

template <typename T>
auto FromC(const T* const* items, size_t count) {
  std::vector<decltype(FromC(**items))> all;
  all.reserve(count);
  for (size_t i = 0; i < count; ++i) all.push_back(FromC(*items[i]));
  return all;
}

inline std::vector<std::string> FromC(const char* const* texts, size_t count) {
  return std::vector<std::string>(texts, texts + count);
}

inline KernelInfo FromC(const polaris_kernel_info_t& kernel) {
  KernelInfo info;
  info.name = kernel.name;
  info.parameters = FromC(kernel.parameters, kernel.parameter_count);
  info.compute_units = FromC(kernel.compute_units, kernel.compute_unit_count);
  info.has_size_rule = kernel.has_size_rule;
  info.xclbin = kernel.xclbin;
  info.free_running = kernel.free_running;
  info.stateful = kernel.stateful;
  return info;
}

inline DeviceInfo FromC(const polaris_device_info_t& device) {
  DeviceInfo info;
  info.id = device.id;
  info.name = device.name;
  info.platform = device.platform;
  info.server = device.server;
  info.server_version = device.server_version;
  info.banks = FromC(device.banks, device.bank_count);
  info.kernels = FromC(device.kernels, device.kernel_count);
  info.loaded_xclbin = device.loaded_xclbin;
  info.saved_bytes = device.saved_bytes;
  info.problem = device.problem;
  info.hung_compute_units =
      FromC(device.hung_compute_units, device.hung_compute_unit_count);
  info.index = device.index;
  info.sessions = device.sessions;
  info.running_launches = device.running_launches;
  info.waiting_launches = device.waiting_launches;
  if (device.temperature_celsius != nullptr) {
    info.temperature_celsius = *device.temperature_celsius;
  }
  if (device.power_watts != nullptr) info.power_watts = *device.power_watts;
  info.available = device.available;
  info.own = device.own;
  info.reserved_by = device.reserved_by;
  info.reserving_session = device.reserving_session;
  info.reserved_for = std::chrono::milliseconds(device.reserved_milliseconds);
  info.waiting_tenants =
      FromC(device.waiting_tenants, device.waiting_tenant_count);
  return info;
}

// Calls a function of the C API that gives a list of devices.
template <typename Function, typename Handle>
std::vector<DeviceInfo> GetDevices(Function function, const Handle* handle) {
  polaris_device_list_t* list = nullptr;
  Check(function(handle, &list));
  const std::unique_ptr<polaris_device_list_t, void (*)(polaris_device_list_t*)>
      owned(list, polaris_device_list_destroy);
  return FromC(list->devices, list->device_count);
}

// It points into `options`.
inline polaris_client_options_t ToC(const ClientOptions& options) {
  return {sizeof(polaris_client_options_t),
          CString(options.server),
          options.lease.count(),
          CString(options.token_file),
          CString(options.tls_ca),
          CString(options.tls_cert),
          CString(options.tls_key),
          CString(options.reservation),
          options.ignore_environment};
}

}  // namespace polaris::internal

#endif  // POLARIS_INTERNAL_CONVERT_H_
