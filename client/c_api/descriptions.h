#ifndef CLIENT_C_API_DESCRIPTIONS_H_
#define CLIENT_C_API_DESCRIPTIONS_H_

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/string_view.h"
#include "client/session/listed_device.h"
#include "polaris/c_api.h"

namespace polaris::c_api {

// Makes the C form of what a daemon has described, and owns it. Of() does not
// copy strings, so what it is given must last as long as this object, or be
// kept by it.
class Descriptions {
 public:
  template <typename T>
  const T* Keep(T value) {
    auto kept = std::make_shared<T>(std::move(value));
    kept_.push_back(kept);
    return kept.get();
  }

  const char* Copy(absl::string_view text) {
    return Keep(std::string(text))->c_str();
  }

  const polaris_device_info_t* Of(const internal::ListedDevice& listed);

  // An array with the C form of each.
  template <typename List>
  auto OfEach(const List& items) {
    std::vector<decltype(Of(items[0]))> pointers;
    pointers.reserve(items.size());
    for (const auto& item : items) pointers.push_back(Of(item));
    return Keep(std::move(pointers))->data();
  }

 private:
  const polaris_bank_info_t* Of(const v1::Bank& bank);
  const polaris_parameter_info_t* Of(const v1::Parameter& parameter);
  const polaris_kernel_info_t* Of(const v1::Kernel& kernel);
  const polaris_tenant_info_t* Of(const v1::TenantStatus& tenant);
  const polaris_session_info_t* Of(const v1::SessionStatus& session);
  static const char* Of(const std::string& text) { return text.c_str(); }

  std::vector<std::shared_ptr<void>> kept_;
};

// A struct for the caller, with all that it points to.
template <typename Struct>
struct Described : Struct {
  Described() : Struct{} { this->struct_size = sizeof(Struct); }
  static void Destroy(Struct* given) { delete static_cast<Described*>(given); }

  Descriptions parts;
};

}  // namespace polaris::c_api

#endif  // CLIENT_C_API_DESCRIPTIONS_H_
