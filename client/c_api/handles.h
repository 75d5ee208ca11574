// What the opaque handles of polaris/c_api.h point to.
#ifndef CLIENT_C_API_HANDLES_H_
#define CLIENT_C_API_HANDLES_H_

#include <string>
#include <utility>

#include "client/c_api/descriptions.h"
#include "client/objects.h"

struct polaris_client_t {
  static constexpr char kName[] = "client";
  polaris::internal::Client object;
};

struct polaris_device_t {
  static constexpr char kName[] = "device";
  explicit polaris_device_t(polaris::internal::Device device)
      : object(std::move(device)) {}

  const polaris::internal::Device object;
  polaris::c_api::Descriptions descriptions;
  const polaris_device_info_t* const info = descriptions.Of(object.info());
};

struct polaris_buffer_t {
  polaris::internal::Buffer object;
};

struct polaris_host_buffer_t {
  polaris::internal::HostBuffer object;
};

struct polaris_queue_t {
  static constexpr char kName[] = "queue";
  polaris::internal::Queue object;
};

struct polaris_event_t {
  polaris::internal::Event object;
};

namespace polaris::c_api {

// Refuses null, which is also the handle of a C++ object that was moved from.
template <typename Handle>
auto& Unwrap(Handle* handle) {
  if (handle != nullptr) return handle->object;
  throw Error(ErrorCode::kInvalidArgument, std::string("the ") + Handle::kName +
                                               " is null, or was moved from");
}

// Takes null.
KernelOptions ReadOptions(const polaris_kernel_options_t* given);

}  // namespace polaris::c_api

#endif  // CLIENT_C_API_HANDLES_H_
