// Not part of the API: the definitions of polaris/client.h, which includes
// this.
#ifndef POLARIS_INTERNAL_CLIENT_INLINE_H_
#define POLARIS_INTERNAL_CLIENT_INLINE_H_

#include <algorithm>
#include <tuple>
#include <utility>

#include "polaris/client.h"
#include "polaris/internal/convert.h"

namespace polaris {

// Between the classes and their handles.
struct internal::Bridge {
  // Calls a function of the C API whose last argument gives a new handle.
  template <typename Object, typename Function, typename... Arguments>
  static Object Make(Function function, const Arguments&... arguments) {
    Object object;
    decltype(object.c_handle()) handle = nullptr;
    Check(function(arguments..., &handle));
    Adopt(object, handle);
    return object;
  }

  static Event TakeEvent(polaris_event_t* handle) {
    Event event;
    Adopt(event, handle);
    return event;
  }

  static polaris_buffer_t* Release(Buffer& buffer) {
    return buffer.handle_.release();
  }

  static Event Run(const Queue& queue, std::string_view kernel,
                   const std::vector<Argument>& arguments,
                   const KernelOptions& options, int mode) {
    std::vector<polaris_argument_t> values;
    values.reserve(arguments.size());
    for (const Argument& argument : arguments)
      values.push_back(argument.c_value());
    return Make<Event>(polaris_queue_run, queue.c_handle(),
                       CString(std::string(kernel)), values.data(),
                       values.size(), CKernelOptions(options).get(), mode);
  }

 private:
  template <typename Object, typename T>
  static void Adopt(Object& object, T* handle) {
    object.handle_.reset(handle);
  }
  static void Adopt(Event& event, polaris_event_t* handle) {
    event.handle_.reset(handle, polaris_event_destroy);
  }
  static void Adopt(Device& device, polaris_device_t* handle) {
    device.handle_.reset(handle, polaris_device_destroy);
    device.info_ =
        std::make_shared<DeviceInfo>(FromC(*polaris_device_info(handle)));
  }
};

inline Argument::Argument(const Buffer& buffer) : value_(buffer.At(0)) {}

inline Event Buffer::FreeAsync() {
  polaris_event_t* event = nullptr;
  polaris_buffer_destroy_async(handle_.release(), &event);
  return internal::Bridge::TakeEvent(event);
}

inline void Event::Wait() const {
  internal::Check(polaris_event_wait(c_handle()));
}

inline bool Event::WaitFor(std::chrono::nanoseconds limit) const {
  return polaris_event_wait_for(
      c_handle(), static_cast<uint64_t>(std::max<int64_t>(limit.count(), 0)));
}

inline void Event::Notify(std::function<void()> callback) const {
  using Callback = std::function<void()>;
  if (!callback)
    throw Error(ErrorCode::kInvalidArgument, "the callback is null");
  auto kept = std::make_unique<Callback>(std::move(callback));
  const auto call = [](void* data) noexcept {
    const std::unique_ptr<Callback> owned(static_cast<Callback*>(data));
    (*owned)();
  };
  internal::Check(polaris_event_notify(c_handle(), call, kept.get()));
  std::ignore = kept.release();
}

inline LaunchInfo Event::launch() const {
  polaris_launch_info_t info{};
  info.struct_size = sizeof info;
  internal::Check(polaris_event_launch_info(c_handle(), &info));
  return {info.compute_unit, std::chrono::nanoseconds(info.queue_nanoseconds),
          std::chrono::nanoseconds(info.device_nanoseconds)};
}

template <typename Function, typename... Arguments>
void Queue::Block(Function function, const Arguments&... arguments) {
  internal::Check(
      function(c_handle(), arguments..., POLARIS_BLOCKING, nullptr));
}

template <typename Function, typename... Arguments>
Event Queue::Enqueue(Function function, const Arguments&... arguments) {
  return internal::Bridge::Make<Event>(function, c_handle(), arguments...,
                                       POLARIS_QUEUED);
}

inline std::string Queue::Run(std::string_view kernel,
                              const std::vector<Argument>& arguments,
                              const KernelOptions& options) {
  return internal::Bridge::Run(*this, kernel, arguments, options,
                               POLARIS_BLOCKING)
      .launch()
      .compute_unit;
}

inline Event Queue::RunAsync(std::string_view kernel,
                             const std::vector<Argument>& arguments,
                             const KernelOptions& options) {
  return internal::Bridge::Run(*this, kernel, arguments, options,
                               POLARIS_QUEUED);
}

inline uint32_t Queue::ReadRegister(std::string_view kernel, uint64_t offset,
                                    const KernelOptions& options) {
  uint32_t value = 0;
  internal::Check(polaris_queue_read_register(
      c_handle(), internal::CString(std::string(kernel)),
      internal::CKernelOptions(options).get(), offset, &value));
  return value;
}

inline void Queue::WriteRegister(std::string_view kernel, uint64_t offset,
                                 uint32_t value, const KernelOptions& options) {
  Block(polaris_queue_write_register, internal::CString(std::string(kernel)),
        internal::CKernelOptions(options).get(), offset, value);
}

inline Event Queue::WriteRegisterAsync(std::string_view kernel, uint64_t offset,
                                       uint32_t value,
                                       const KernelOptions& options) {
  return Enqueue(polaris_queue_write_register,
                 internal::CString(std::string(kernel)),
                 internal::CKernelOptions(options).get(), offset, value);
}

inline bool Queue::WaitForInterrupt(std::string_view kernel,
                                    std::chrono::nanoseconds limit,
                                    const KernelOptions& options) {
  bool interrupted = false;
  internal::Check(polaris_queue_wait_for_interrupt(
      c_handle(), internal::CString(std::string(kernel)),
      internal::CKernelOptions(options).get(),
      static_cast<uint64_t>(std::max<int64_t>(limit.count(), 0)),
      &interrupted));
  return interrupted;
}

inline void Queue::WaitFor(const Event& event) {
  internal::Check(polaris_queue_wait_for(c_handle(), event.c_handle()));
}

inline void Queue::Free(std::vector<Buffer> buffers) {
  std::vector<polaris_buffer_t*> handles;
  handles.reserve(buffers.size());
  for (Buffer& buffer : buffers) {
    handles.push_back(internal::Bridge::Release(buffer));
  }
  internal::Check(
      polaris_queue_free(c_handle(), handles.data(), handles.size()));
}

inline Buffer Device::Malloc(uint64_t size, std::optional<int> bank) const {
  using internal::Bridge;
  return bank ? Bridge::Make<Buffer>(polaris_device_malloc_in_bank, c_handle(),
                                     size, *bank)
              : Bridge::Make<Buffer>(polaris_device_malloc, c_handle(), size);
}

inline Buffer Device::MallocFor(uint64_t size, std::string_view kernel,
                                int argument,
                                const KernelOptions& options) const {
  return internal::Bridge::Make<Buffer>(
      polaris_device_malloc_for, c_handle(), size,
      internal::CString(std::string(kernel)), argument,
      internal::CKernelOptions(options).get());
}

inline uint64_t Device::AddressOf(Location place, std::string_view kernel,
                                  int argument,
                                  const KernelOptions& options) const {
  uint64_t address = 0;
  internal::Check(polaris_device_get_address(
      c_handle(), place.c_value(), internal::CString(std::string(kernel)),
      argument, internal::CKernelOptions(options).get(), &address));
  return address;
}

inline HostBuffer Device::MallocHost(size_t size) const {
  return internal::Bridge::Make<HostBuffer>(polaris_device_malloc_host,
                                            c_handle(), size);
}

inline XclbinInfo Device::AddXclbin(const void* data, size_t size) const {
  polaris_xclbin_info_t* info = nullptr;
  internal::Check(polaris_device_add_xclbin(c_handle(), data, size, &info));
  const internal::Handle<polaris_xclbin_info_t, polaris_xclbin_info_destroy>
      owned(info);
  return {info->name, internal::FromC(info->kernels, info->kernel_count)};
}

inline DeviceInfo Device::FetchInfo() const {
  return internal::GetDevices(polaris_device_fetch_info, c_handle()).front();
}

inline void Device::CheckSession() const {
  internal::Check(polaris_device_check_session(c_handle()));
}

inline Queue Device::CreateQueue() const {
  return internal::Bridge::Make<Queue>(polaris_queue_create, c_handle());
}

inline void Device::InjectFault(Fault fault, int at_launch) const {
  internal::Check(polaris_device_inject_fault(
      c_handle(), static_cast<int>(fault), at_launch));
}

inline Client::Client(const ClientOptions& options) {
  const polaris_client_options_t values = internal::ToC(options);
  polaris_client_t* handle = nullptr;
  internal::Check(polaris_client_create(&values, &handle));
  handle_.reset(handle, polaris_client_destroy);
}

inline std::vector<DeviceInfo> Client::ListDevices() const {
  return internal::GetDevices(polaris_client_list_devices, c_handle());
}

inline std::vector<DeviceInfo> Client::PeekDevices() const {
  return internal::GetDevices(polaris_client_peek_devices, c_handle());
}

inline int Client::device_count() const {
  int count = 0;
  internal::Check(polaris_client_device_count(c_handle(), &count));
  return count;
}

inline Device Client::OpenDevice(int id) const {
  return internal::Bridge::Make<Device>(polaris_client_open_device, c_handle(),
                                        id);
}

inline bool Client::lost() const {
  bool answer = false;
  internal::Check(polaris_client_is_lost(c_handle(), &answer));
  return answer;
}

}  // namespace polaris

#endif  // POLARIS_INTERNAL_CLIENT_INLINE_H_
