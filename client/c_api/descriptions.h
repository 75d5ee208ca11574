#ifndef CLIENT_C_API_DESCRIPTIONS_H_
#define CLIENT_C_API_DESCRIPTIONS_H_

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/string_view.h"
#include "polaris/c_api.h"
#include "polaris/types.h"
#include "polaris/v1/accelerator.pb.h"

namespace polaris::c_api {

// Makes the C form of descriptions, and owns it. The strings are not copied, so
// what was described must last as long as this.
class Descriptions {
 public:
  const polaris_device_info_t* Of(const DeviceInfo& device);

  // A copy of `text`.
  const char* Copy(absl::string_view text) {
    return Keep(std::string(text))->c_str();
  }

  // An array with the C form of each.
  template <typename List>
  auto OfEach(const List& items) {
    std::vector<decltype(Of(items[0]))> pointers;
    pointers.reserve(items.size());
    for (const auto& item : items) pointers.push_back(Of(item));
    return Keep(std::move(pointers))->data();
  }

 private:
  const polaris_tenant_info_t* Of(const v1::TenantStatus& tenant);
  const polaris_session_info_t* Of(const v1::SessionStatus& session);
  const polaris_kernel_info_t* Of(const KernelInfo& kernel);
  const polaris_bank_info_t* Of(const BankInfo& bank);
  const polaris_parameter_info_t* Of(const ParameterInfo& parameter);
  static const char* Of(const std::string& text) { return text.c_str(); }

  template <typename T>
  const T* Keep(T value) {
    auto kept = std::make_shared<T>(std::move(value));
    kept_.push_back(kept);
    return kept.get();
  }

  std::vector<std::shared_ptr<void>> kept_;
};

// These two are for polaris_device_list_destroy() and
// polaris_xclbin_info_destroy().
polaris_device_list_t* NewDeviceList(std::vector<DeviceInfo> devices);
polaris_xclbin_info_t* NewXclbinInfo(XclbinInfo xclbin);

}  // namespace polaris::c_api

#endif  // CLIENT_C_API_DESCRIPTIONS_H_
