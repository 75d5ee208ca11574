// polaris/c_api.h: memory on the device and on the host.
#include "base/status.h"
#include "client/boundary/process.h"
#include "client/c_api/handles.h"

namespace polaris::c_api {
namespace {

// `place` fills in the request's placement.
polaris_error_t* Malloc(const polaris_device_t* device, uint64_t size,
                        polaris_buffer_t** buffer,
                        absl::FunctionRef<void(v1::MallocRequest&)> place) {
  return Create(buffer, [&] {
    v1::MallocRequest request;
    request.set_device(Unwrap(device).info->index);
    request.set_size(size);
    place(request);
    // Made first, so that nothing can fail once the daemon has allocated.
    auto made = std::make_unique<polaris_buffer_t>(
        polaris_buffer_t{device->session, 0, size});
    made->handle = ValueOrThrow(device->session->Malloc(request));
    return made.release();
  });
}

}  // namespace

extern "C" {

polaris_error_t* polaris_device_malloc(const polaris_device_t* device,
                                       uint64_t size,
                                       polaris_buffer_t** buffer) {
  return Malloc(device, size, buffer, [](v1::MallocRequest&) {});
}

polaris_error_t* polaris_device_malloc_in_bank(const polaris_device_t* device,
                                               uint64_t size, int bank,
                                               polaris_buffer_t** buffer) {
  return Malloc(device, size, buffer, [&](v1::MallocRequest& request) {
    if (bank < 0) ThrowIfFailed(Invalid("there is no bank ", bank));
    request.set_bank(bank);
  });
}

polaris_error_t* polaris_device_malloc_for(
    const polaris_device_t* device, uint64_t size, const char* kernel,
    int argument, const polaris_kernel_options_t* options,
    polaris_buffer_t** buffer) {
  return Malloc(device, size, buffer, [&](v1::MallocRequest& request) {
    if (argument < 0) ThrowIfFailed(Invalid("there is no argument ", argument));
    request.mutable_for_argument()->set_index(argument);
    NameKernel(*device->session, kernel,
               ReadStruct(options, "polaris_kernel_options_t"),
               *request.mutable_for_argument());
  });
}

uint64_t polaris_buffer_size(const polaris_buffer_t* buffer) {
  return buffer == nullptr ? 0 : buffer->size;
}

polaris_location_t polaris_buffer_at(const polaris_buffer_t* buffer,
                                     uint64_t offset) {
  if (buffer == nullptr) return {0, 0, offset};
  return {buffer->session->daemon(), buffer->handle, offset};
}

void polaris_buffer_destroy(polaris_buffer_t* buffer) {
  // If the free fails, the memory goes with the session.
  if (buffer != nullptr && buffer->session) {
    polaris_error_destroy(
        Catch([&] { buffer->session->Free(buffer->handle).IgnoreError(); }));
  }
  delete buffer;
}

void polaris_buffer_destroy_async(polaris_buffer_t* buffer,
                                  polaris_event_t** event) {
  if (event != nullptr) *event = nullptr;
  if (buffer == nullptr) return;
  // With no thread, queue or memory to spare, it is freed at once, which waits.
  polaris_error_destroy(Catch([&] {
    auto freed = std::make_unique<polaris_event_t>();
    freed->command =
        buffer->session->FreeAsync(buffer->handle).value_or(nullptr);
    if (!freed->command) return;
    buffer->session = nullptr;
    if (event != nullptr) *event = freed.release();
  }));
  polaris_buffer_destroy(buffer);
}

polaris_error_t* polaris_device_malloc_host(const polaris_device_t* device,
                                            size_t size,
                                            polaris_host_buffer_t** buffer) {
  return Create(buffer, [&] {
    ThrowIfFailed(internal::RefuseIfUnusable());
    const auto& session = Unwrap(device).session;
    auto made = std::make_unique<polaris_host_buffer_t>(
        polaris_host_buffer_t{session->host_heap(), session, size});
    made->data = ValueOrThrow(made->heap->Allocate(session->link(), size));
    return made.release();
  });
}

void* polaris_host_buffer_data(const polaris_host_buffer_t* buffer) {
  return buffer == nullptr ? nullptr : buffer->data;
}

size_t polaris_host_buffer_size(const polaris_host_buffer_t* buffer) {
  return buffer == nullptr ? 0 : buffer->size;
}

void polaris_host_buffer_destroy(polaris_host_buffer_t* buffer) {
  // If this fails, the memory is freed with the rest of its heap.
  if (buffer != nullptr && !internal::Unusable()) {
    polaris_error_destroy(Catch([&] {
      const auto session = buffer->session.lock();
      buffer->heap->Free(session ? &session->link() : nullptr, buffer->data,
                         buffer->size);
    }));
  }
  delete buffer;
}

}  // extern "C"
}  // namespace polaris::c_api
