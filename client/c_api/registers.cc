// polaris/c_api.h: registers and addresses.
#include <algorithm>
#include <chrono>
#include <thread>

#include "client/c_api/queue_call.h"
#include "polaris/internal/convert.h"

namespace polaris::c_api {
namespace {

using Access = v1::AccessRegisterRequest;

// A wait for an interrupt asks again after a tenth of its time so far, within
// these bounds.
constexpr Span kShortestInterruptPause = std::chrono::microseconds(50);
constexpr Span kLongestInterruptPause = std::chrono::milliseconds(10);

polaris_error_t* Fetch(Access::Operation operation, polaris_queue_t* queue,
                       const char* kernel,
                       const polaris_kernel_options_t* options, uint64_t offset,
                       uint32_t* value) {
  return QueueCall::Do(queue, POLARIS_BLOCKING, nullptr, [&](QueueCall& call) {
    NotNull(value, "the place for the result") = 0;
    *value = call.AccessRegister(operation, kernel, options, offset, 0)
                 ->outcome.number;
  });
}

v1::FixAddressRequest RequestFor(const polaris_device_t& device,
                                 const polaris_location_t& place) {
  if (!internal::Session::IsSameDaemon(place.daemon,
                                       device.session->daemon())) {
    ThrowIfFailed(
        Invalid("the buffer is not on ", device.session->link().server()));
  }
  v1::FixAddressRequest request;
  request.set_handle(place.handle);
  return request;
}

}  // namespace

extern "C" {

polaris_error_t* polaris_queue_write_register(
    polaris_queue_t* queue, const char* kernel,
    const polaris_kernel_options_t* options, uint64_t offset, uint32_t value,
    int mode, polaris_event_t** event) {
  return QueueCall::Do(queue, mode, event, [&](QueueCall& call) {
    call.AccessRegister(Access::OPERATION_WRITE, kernel, options, offset,
                        value);
  });
}

polaris_error_t* polaris_queue_read_register(
    polaris_queue_t* queue, const char* kernel,
    const polaris_kernel_options_t* options, uint64_t offset, uint32_t* value) {
  return Fetch(Access::OPERATION_READ, queue, kernel, options, offset, value);
}

polaris_error_t* polaris_queue_wait_for_interrupt(
    polaris_queue_t* queue, const char* kernel,
    const polaris_kernel_options_t* options, uint64_t nanoseconds,
    bool* interrupted) {
  return Create(interrupted, [&] {
    const Span limit(std::min<uint64_t>(nanoseconds, INT64_MAX));
    for (const Instant began = SteadyNow();;) {
      uint32_t came = 0;
      internal::Check(Fetch(Access::OPERATION_TAKE_INTERRUPT, queue, kernel,
                            options, 0, &came));
      const Span waited = SteadyNow() - began;
      if (came != 0 || waited >= limit) return came != 0;
      std::this_thread::sleep_for(
          std::min(std::clamp(waited / 10, kShortestInterruptPause,
                              kLongestInterruptPause),
                   limit - waited));
    }
  });
}

polaris_error_t* polaris_device_get_address(
    const polaris_device_t* device, polaris_location_t place,
    const char* kernel, int argument, const polaris_kernel_options_t* options,
    uint64_t* address) {
  return Create(address, [&] {
    v1::FixAddressRequest request = RequestFor(Unwrap(device), place);
    if (kernel != nullptr && *kernel != '\0') {
      if (argument < 0)
        ThrowIfFailed(Invalid("there is no argument ", argument));
      request.mutable_for_argument()->set_index(argument);
      NameKernel(*device->session, kernel,
                 ReadStruct(options, "polaris_kernel_options_t"),
                 *request.mutable_for_argument());
    }
    return ValueOrThrow(device->session->FixAddress(request)) + place.offset;
  });
}

polaris_error_t* polaris_device_set_address(const polaris_device_t* device,
                                            const polaris_buffer_t* buffer,
                                            uint64_t address) {
  return Catch([&] {
    v1::FixAddressRequest request = RequestFor(
        Unwrap(device), polaris_buffer_at(&NotNull(buffer, "the buffer"), 0));
    if (address == 0)
      ThrowIfFailed(Invalid("no buffer can have the address 0"));
    request.set_address(address);
    ThrowIfFailed(device->session->FixAddress(request).status());
  });
}

}  // extern "C"
}  // namespace polaris::c_api
