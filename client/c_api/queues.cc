// polaris/c_api.h: queues and events.
#include <algorithm>
#include <chrono>
#include <cstring>
#include <memory>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/c_api/errors.h"
#include "client/c_api/handles.h"

namespace polaris::c_api {
namespace {

// A longer wait would overflow the clock.
constexpr std::chrono::nanoseconds kLongestWait = std::chrono::years(100);

internal::Manner MannerOf(int mode) {
  if (mode == POLARIS_BLOCKING) return internal::Manner::kWait;
  if (mode == POLARIS_QUEUED) return internal::Manner::kAsync;
  throw Error(ErrorCode::kInvalidArgument,
              absl::StrCat("mode ", mode,
                           " is neither POLARIS_BLOCKING nor POLARIS_QUEUED"));
}

// The handle is made first, so that no call fails after it has queued a
// command.
polaris_error_t* Submit(polaris_event_t** event,
                        absl::FunctionRef<internal::Event()> submit) {
  if (event == nullptr) return Catch([&] { submit(); });
  return Create(event, [&] {
    auto handle = std::make_unique<polaris_event_t>();
    handle->object = submit();
    return handle.release();
  });
}

const internal::Event& EventOf(const polaris_event_t* event) {
  static const auto& ended = *new internal::Event;
  return event == nullptr ? ended : event->object;
}

Argument ReadArgument(const polaris_argument_t& argument) {
  switch (argument.kind) {
    case POLARIS_ARGUMENT_NULL:
      return nullptr;
    case POLARIS_ARGUMENT_BUFFER:
      return Location(argument.value.buffer);
    case POLARIS_ARGUMENT_INT:
      return argument.value.int_value;
    case POLARIS_ARGUMENT_UINT:
      return argument.value.uint_value;
    case POLARIS_ARGUMENT_FLOAT:
      return argument.value.float_value;
    case POLARIS_ARGUMENT_BYTES: {
      const auto [data, size] = argument.value.bytes;
      if (data == nullptr && size > 0) RefuseNull("an argument's data");
      return Argument::Bytes(size == 0 ? "" : data, size);
    }
    default:
      throw Error(ErrorCode::kInvalidArgument,
                  absl::StrCat("there is no kind of argument ", argument.kind));
  }
}

}  // namespace

extern "C" {

void polaris_event_destroy(polaris_event_t* event) { delete event; }

polaris_error_t* polaris_event_wait(const polaris_event_t* event) {
  return Catch([&] { EventOf(event).Wait(); });
}

bool polaris_event_wait_for(const polaris_event_t* event,
                            uint64_t nanoseconds) {
  const std::chrono::nanoseconds limit(
      std::min<uint64_t>(nanoseconds, kLongestWait.count()));
  bool ended = false;
  polaris_error_destroy(Catch([&] { ended = EventOf(event).WaitFor(limit); }));
  return ended;
}

polaris_error_t* polaris_event_notify(const polaris_event_t* event,
                                      void (*callback)(void* data),
                                      void* data) {
  return Catch([&] {
    if (callback == nullptr) RefuseNull("the callback");
    EventOf(event).Notify([callback, data] { callback(data); });
  });
}

polaris_error_t* polaris_event_launch_info(const polaris_event_t* event,
                                           polaris_launch_info_t* info) {
  return Catch([&] {
    const size_t room = NotNull(info, "the place for the result").struct_size;
    CheckStructSize(room, "polaris_launch_info_t");
    const LaunchInfo& launch = EventOf(event).launch();
    const polaris_launch_info_t known = {
        std::min(room, sizeof known), launch.compute_unit.c_str(),
        launch.queue_time.count(), launch.device_time.count()};
    std::memcpy(info, &known, known.struct_size);
  });
}

polaris_error_t* polaris_queue_create(const polaris_device_t* device,
                                      polaris_queue_t** queue) {
  return Create(
      queue, [&] { return new polaris_queue_t{Unwrap(device).CreateQueue()}; });
}

void polaris_queue_destroy(polaris_queue_t* queue) { delete queue; }

polaris_error_t* polaris_queue_write(polaris_queue_t* queue,
                                     polaris_location_t to, const void* from,
                                     size_t size, int mode,
                                     polaris_event_t** event) {
  return Submit(event, [&] {
    return Unwrap(queue).Write(Location(to), from, size, MannerOf(mode));
  });
}

polaris_error_t* polaris_queue_read(polaris_queue_t* queue, void* to,
                                    polaris_location_t from, size_t size,
                                    int mode, polaris_event_t** event) {
  return Submit(event, [&] {
    return Unwrap(queue).Read(to, Location(from), size, MannerOf(mode));
  });
}

polaris_error_t* polaris_queue_copy(polaris_queue_t* queue,
                                    polaris_location_t to,
                                    polaris_location_t from, size_t size,
                                    int mode, polaris_event_t** event) {
  return Submit(event, [&] {
    return Unwrap(queue).Copy(Location(to), Location(from), size,
                              MannerOf(mode));
  });
}

polaris_error_t* polaris_queue_fill(polaris_queue_t* queue,
                                    polaris_location_t to, uint8_t value,
                                    size_t size, int mode,
                                    polaris_event_t** event) {
  return Submit(event, [&] {
    return Unwrap(queue).Fill(Location(to), value, size, MannerOf(mode));
  });
}

polaris_error_t* polaris_queue_write_2d(polaris_queue_t* queue,
                                        polaris_location_t to, size_t to_pitch,
                                        const void* from, size_t from_pitch,
                                        size_t width, size_t height, int mode,
                                        polaris_event_t** event) {
  return Submit(event, [&] {
    return Unwrap(queue).Write2D(Location(to), to_pitch, from, from_pitch,
                                 width, height, MannerOf(mode));
  });
}

polaris_error_t* polaris_queue_read_2d(polaris_queue_t* queue, void* to,
                                       size_t to_pitch, polaris_location_t from,
                                       size_t from_pitch, size_t width,
                                       size_t height, int mode,
                                       polaris_event_t** event) {
  return Submit(event, [&] {
    return Unwrap(queue).Read2D(to, to_pitch, Location(from), from_pitch, width,
                                height, MannerOf(mode));
  });
}

polaris_error_t* polaris_queue_copy_2d(polaris_queue_t* queue,
                                       polaris_location_t to, size_t to_pitch,
                                       polaris_location_t from,
                                       size_t from_pitch, size_t width,
                                       size_t height, int mode,
                                       polaris_event_t** event) {
  return Submit(event, [&] {
    return Unwrap(queue).Copy2D(Location(to), to_pitch, Location(from),
                                from_pitch, width, height, MannerOf(mode));
  });
}

polaris_error_t* polaris_queue_write_rows(polaris_queue_t* queue,
                                          polaris_location_t to,
                                          size_t to_pitch,
                                          const void* const* from, size_t width,
                                          size_t height) {
  return Catch([&] {
    Unwrap(queue).WriteRows(Location(to), to_pitch, from, width, height);
  });
}

polaris_error_t* polaris_queue_read_rows(polaris_queue_t* queue,
                                         void* const* to,
                                         polaris_location_t from,
                                         size_t from_pitch, size_t width,
                                         size_t height) {
  return Catch([&] {
    Unwrap(queue).ReadRows(to, Location(from), from_pitch, width, height);
  });
}

polaris_error_t* polaris_queue_run(polaris_queue_t* queue, const char* kernel,
                                   const polaris_argument_t* arguments,
                                   size_t argument_count,
                                   const polaris_kernel_options_t* options,
                                   int mode, polaris_event_t** event) {
  return Submit(event, [&] {
    std::vector<Argument> values;
    const auto given =
        Items(arguments, argument_count, "the array of arguments");
    values.reserve(given.size());
    for (const polaris_argument_t& each : given) {
      values.push_back(ReadArgument(each));
    }
    return Unwrap(queue).Run(&NotNull(kernel, "the kernel's name"), values,
                             ReadOptions(options), MannerOf(mode));
  });
}

polaris_error_t* polaris_queue_finish(polaris_queue_t* queue, int mode,
                                      polaris_event_t** event) {
  return Submit(event, [&] { return Unwrap(queue).Finish(MannerOf(mode)); });
}

polaris_error_t* polaris_queue_wait_for(polaris_queue_t* queue,
                                        const polaris_event_t* event) {
  return Catch([&] { Unwrap(queue).WaitFor(EventOf(event)); });
}

polaris_error_t* polaris_queue_free(polaris_queue_t* queue,
                                    polaris_buffer_t* const* buffers,
                                    size_t count) {
  polaris_error_t* const error = Catch([&] {
    std::vector<internal::Buffer> taken;
    for (polaris_buffer_t* buffer :
         Items(buffers, count, "the array of buffers")) {
      if (buffer != nullptr) taken.push_back(std::move(buffer->object));
    }
    Unwrap(queue).Free(std::move(taken));
  });
  for (size_t i = 0; buffers != nullptr && i < count; ++i) delete buffers[i];
  return error;
}

}  // extern "C"
}  // namespace polaris::c_api
