// polaris/c_api.h: clients, devices and their memory.
#include <chrono>
#include <vector>

#include "absl/strings/string_view.h"
#include "client/c_api/errors.h"
#include "client/c_api/handles.h"

namespace polaris::c_api {
namespace {

static_assert(static_cast<int>(Fault::kFailLoad) == POLARIS_FAULT_FAIL_LOAD);

std::string TextOrEmpty(const char* text) {
  return std::string(absl::NullSafeStringView(text));
}

std::vector<uint64_t> ReadNumbers(const polaris_numbers_t& numbers) {
  const auto items =
      Items(numbers.values, numbers.count, "a list of the work-group");
  return {items.begin(), items.end()};
}

ClientOptions ReadClientOptions(const polaris_client_options_t* given) {
  const auto options = ReadStruct(given, "polaris_client_options_t");
  return {.server = TextOrEmpty(options.server),
          .lease = std::chrono::milliseconds(options.lease_milliseconds),
          .token_file = TextOrEmpty(options.token_file),
          .tls_ca = TextOrEmpty(options.tls_ca),
          .tls_cert = TextOrEmpty(options.tls_cert),
          .tls_key = TextOrEmpty(options.tls_key)};
}

}  // namespace

KernelOptions ReadOptions(const polaris_kernel_options_t* given) {
  const auto options = ReadStruct(given, "polaris_kernel_options_t");
  KernelOptions read{TextOrEmpty(options.xclbin),
                     Texts(options.compute_units, options.compute_unit_count,
                           "a compute unit's name")};
  if (options.work_group != nullptr) {
    const auto group = ReadStruct(options.work_group, "polaris_work_group_t");
    read.work_group = {
        ReadNumbers(group.global_size), ReadNumbers(group.local_size),
        ReadNumbers(group.global_offset), ReadNumbers(group.group_id)};
  }
  return read;
}

// Functions with C linkage are the same in any namespace.
extern "C" {

polaris_error_t* polaris_client_create(const polaris_client_options_t* options,
                                       polaris_client_t** client) {
  return Create(client, [&] {
    return new polaris_client_t{internal::Client(ReadClientOptions(options))};
  });
}

void polaris_client_destroy(polaris_client_t* client) { delete client; }

polaris_error_t* polaris_client_list_devices(const polaris_client_t* client,
                                             polaris_device_list_t** list) {
  return Create(list,
                [&] { return NewDeviceList(Unwrap(client).ListDevices()); });
}

polaris_error_t* polaris_client_device_count(const polaris_client_t* client,
                                             int* count) {
  return Create(count, [&] { return Unwrap(client).device_count(); });
}

polaris_error_t* polaris_client_open_device(const polaris_client_t* client,
                                            int id, polaris_device_t** device) {
  return Create(device, [&] {
    return new polaris_device_t(Unwrap(client).OpenDevice(id));
  });
}

polaris_error_t* polaris_client_is_lost(const polaris_client_t* client,
                                        bool* lost) {
  return Create(lost, [&] { return Unwrap(client).lost(); });
}

void polaris_device_destroy(polaris_device_t* device) { delete device; }

const polaris_device_info_t* polaris_device_info(
    const polaris_device_t* device) {
  return device == nullptr ? nullptr : device->info;
}

polaris_error_t* polaris_device_malloc(const polaris_device_t* device,
                                       uint64_t size,
                                       polaris_buffer_t** buffer) {
  return Create(buffer, [&] {
    return new polaris_buffer_t{Unwrap(device).Malloc(size)};
  });
}

polaris_error_t* polaris_device_malloc_in_bank(const polaris_device_t* device,
                                               uint64_t size, int bank,
                                               polaris_buffer_t** buffer) {
  return Create(buffer, [&] {
    return new polaris_buffer_t{Unwrap(device).Malloc(size, bank)};
  });
}

polaris_error_t* polaris_device_malloc_for(
    const polaris_device_t* device, uint64_t size, const char* kernel,
    int argument, const polaris_kernel_options_t* options,
    polaris_buffer_t** buffer) {
  return Create(buffer, [&] {
    return new polaris_buffer_t{
        Unwrap(device).MallocFor(size, &NotNull(kernel, "the kernel's name"),
                                 argument, ReadOptions(options))};
  });
}

uint64_t polaris_buffer_size(const polaris_buffer_t* buffer) {
  return buffer == nullptr ? 0 : buffer->object.size();
}

polaris_location_t polaris_buffer_at(const polaris_buffer_t* buffer,
                                     uint64_t offset) {
  return buffer == nullptr ? polaris_location_t{0, 0, offset}
                           : buffer->object.At(offset).c_value();
}

void polaris_buffer_destroy(polaris_buffer_t* buffer) { delete buffer; }

void polaris_buffer_destroy_async(polaris_buffer_t* buffer) {
  if (buffer == nullptr) return;
  // With no thread or memory to spare, the destructor frees it, and waits.
  polaris_error_destroy(Catch([&] { buffer->object.FreeAsync(); }));
  delete buffer;
}

polaris_error_t* polaris_device_malloc_host(const polaris_device_t* device,
                                            size_t size,
                                            polaris_host_buffer_t** buffer) {
  return Create(buffer, [&] {
    return new polaris_host_buffer_t{Unwrap(device).MallocHost(size)};
  });
}

void* polaris_host_buffer_data(const polaris_host_buffer_t* buffer) {
  return buffer == nullptr ? nullptr : buffer->object.data();
}

size_t polaris_host_buffer_size(const polaris_host_buffer_t* buffer) {
  return buffer == nullptr ? 0 : buffer->object.size();
}

void polaris_host_buffer_destroy(polaris_host_buffer_t* buffer) {
  delete buffer;
}

polaris_error_t* polaris_device_add_xclbin(const polaris_device_t* device,
                                           const void* data, size_t size,
                                           polaris_xclbin_info_t** info) {
  return Create(info, [&] {
    return NewXclbinInfo(Unwrap(device).AddXclbin(data, size));
  });
}

polaris_error_t* polaris_device_inject_fault(const polaris_device_t* device,
                                             int fault, int at_launch) {
  return Catch([&] {
    Unwrap(device).InjectFault(static_cast<Fault>(fault), at_launch);
  });
}

}  // extern "C"
}  // namespace polaris::c_api
