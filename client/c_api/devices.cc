// polaris/c_api.h: clients and devices.
#include "base/status.h"
#include "client/boundary/process.h"
#include "client/c_api/handles.h"
#include "client/session/xclbin_upload.h"

namespace polaris::c_api {
namespace {

polaris_device_list_t* NewDeviceList(
    std::vector<internal::ListedDevice> devices) {
  auto list = std::make_unique<Described<polaris_device_list_t>>();
  list->device_count = devices.size();
  list->devices = list->parts.OfEach(*list->parts.Keep(std::move(devices)));
  return list.release();
}

polaris_device_list_t* NewListOf(const internal::Pool::Devices& devices) {
  std::vector<internal::ListedDevice> all;
  all.reserve(devices->size());
  for (const internal::PoolDevice& each : *devices) all.push_back(*each.info);
  return NewDeviceList(std::move(all));
}

}  // namespace

// Functions with C linkage are the same in any namespace.
extern "C" {

polaris_error_t* polaris_client_create(const polaris_client_options_t* options,
                                       polaris_client_t** client) {
  return Create(client, [&] {
    return new polaris_client_t{
        ValueOrThrow(internal::Pool::Open(ReadClientOptions(options)))};
  });
}

void polaris_client_destroy(polaris_client_t* client) { delete client; }

polaris_error_t* polaris_client_list_devices(const polaris_client_t* client,
                                             polaris_device_list_t** list) {
  return Create(list, [&] {
    return NewListOf(ValueOrThrow(Unwrap(client).pool->List()));
  });
}

polaris_error_t* polaris_client_peek_devices(const polaris_client_t* client,
                                             polaris_device_list_t** list) {
  return Create(list, [&] {
    return NewListOf(ValueOrThrow(Unwrap(client).pool->ListRecent()));
  });
}

void polaris_device_list_destroy(polaris_device_list_t* list) {
  Described<polaris_device_list_t>::Destroy(list);
}

bool polaris_client_is_pool(const polaris_client_t* client) {
  return client != nullptr && client->pool->pooled();
}

polaris_error_t* polaris_client_device_count(const polaris_client_t* client,
                                             int* count) {
  return Create(count, [&] {
    return static_cast<int>(Unwrap(client).pool->devices()->size());
  });
}

polaris_error_t* polaris_client_open_device(const polaris_client_t* client,
                                            int id, polaris_device_t** device) {
  return Create(device, [&] {
    auto [info, session] = ValueOrThrow(Unwrap(client).pool->OpenDevice(id));
    return new polaris_device_t{std::move(session), std::move(info)};
  });
}

polaris_error_t* polaris_client_is_lost(const polaris_client_t* client,
                                        bool* lost) {
  return Create(lost, [&] { return Unwrap(client).pool->Lost(); });
}

void polaris_device_destroy(polaris_device_t* device) { delete device; }

const polaris_device_info_t* polaris_device_info(
    const polaris_device_t* device) {
  return device == nullptr ? nullptr : device->c_info;
}

polaris_error_t* polaris_device_fetch_info(const polaris_device_t* device,
                                           polaris_device_list_t** list) {
  return Create(list, [&] {
    const auto all = ValueOrThrow(Unwrap(device).session->ListDevices());
    // A daemon never withdraws a device.
    internal::ListedDevice info = all->at(device->info->index);
    info.id = device->info->id;
    return NewDeviceList({std::move(info)});
  });
}

uint64_t polaris_device_session_id(const polaris_device_t* device) {
  return device == nullptr ? 0 : device->session->id();
}

polaris_error_t* polaris_device_check_session(const polaris_device_t* device) {
  return Catch([&] { ThrowIfFailed(Unwrap(device).session->link().Check()); });
}

polaris_error_t* polaris_device_abandon_session(const polaris_device_t* device,
                                                const char* reason) {
  return Catch([&] {
    ThrowIfFailed(internal::RefuseIfUnusable());
    Unwrap(device)
        .session->link()
        .Lose(&NotNull(reason, "the reason"))
        .IgnoreError();
  });
}

polaris_error_t* polaris_device_add_xclbin(const polaris_device_t* device,
                                           const void* data, size_t size,
                                           polaris_xclbin_info_t** info) {
  return Create(info, [&] {
    internal::Link& link = Unwrap(device).session->link();
    if (data == nullptr || size == 0)
      ThrowIfFailed(Invalid("the xclbin is empty"));
    auto made = std::make_unique<Described<polaris_xclbin_info_t>>();
    const v1::Xclbin& xclbin = *made->parts.Keep(ValueOrThrow(
        FindOrSendXclbin(link, device->info->index, AsBytes(data, size))));
    made->name = xclbin.name().c_str();
    made->kernels = made->parts.OfEach(xclbin.kernels());
    made->kernel_count = xclbin.kernels_size();
    return made.release();
  });
}

void polaris_xclbin_info_destroy(polaris_xclbin_info_t* info) {
  Described<polaris_xclbin_info_t>::Destroy(info);
}

polaris_error_t* polaris_device_inject_fault(const polaris_device_t* device,
                                             int fault, int at_launch) {
  // Both enumerations list the faults in one order, but the wire's starts at 1.
  using Request = v1::InjectFaultRequest;
  static_assert(POLARIS_FAULT_FAIL_LOAD + 1 == Request::FAULT_FAIL_LOAD);
  static_assert(static_cast<int>(Fault::kFailLoad) == POLARIS_FAULT_FAIL_LOAD);
  return Catch([&] {
    if (at_launch < 0) ThrowIfFailed(Invalid("there is no launch ", at_launch));
    if (fault < 0 || fault > POLARIS_FAULT_FAIL_LOAD)
      ThrowIfFailed(Invalid(fault, " is not a fault"));
    Request request;
    request.set_device(Unwrap(device).info->index);
    request.set_fault(static_cast<Request::Fault>(fault + 1));
    request.set_at_launch(at_launch);
    ThrowIfFailed(device->session->InjectFault(request));
  });
}

}  // extern "C"
}  // namespace polaris::c_api
