// polaris/c_api.h: queues. Each call becomes commands for the queue's driver.
#include <algorithm>
#include <span>
#include <vector>

#include "client/c_api/queue_call.h"
#include "client/c_api/relay.h"

namespace polaris::c_api {

extern "C" {

polaris_error_t* polaris_queue_create(const polaris_device_t* device,
                                      polaris_queue_t** queue) {
  return Create(queue, [&] {
    auto driver = ValueOrThrow(
        Unwrap(device).session->queues().Take(internal::kSpareQueues));
    return new polaris_queue_t{device->session, std::move(driver),
                               static_cast<uint32_t>(device->info->index)};
  });
}

void polaris_queue_destroy(polaris_queue_t* queue) { delete queue; }

polaris_error_t* polaris_queue_write(polaris_queue_t* queue,
                                     polaris_location_t to, const void* from,
                                     size_t size, int mode,
                                     polaris_event_t** event) {
  return polaris_queue_write_2d(queue, to, size, from, size, size, 1, mode,
                                event);
}

polaris_error_t* polaris_queue_read(polaris_queue_t* queue, void* to,
                                    polaris_location_t from, size_t size,
                                    int mode, polaris_event_t** event) {
  return polaris_queue_read_2d(queue, to, size, from, size, size, 1, mode,
                               event);
}

polaris_error_t* polaris_queue_copy(polaris_queue_t* queue,
                                    polaris_location_t to,
                                    polaris_location_t from, size_t size,
                                    int mode, polaris_event_t** event) {
  return polaris_queue_copy_2d(queue, to, size, from, size, size, 1, mode,
                               event);
}

polaris_error_t* polaris_queue_fill(polaris_queue_t* queue,
                                    polaris_location_t to, uint8_t value,
                                    size_t size, int mode,
                                    polaris_event_t** event) {
  return QueueCall::Do(queue, mode, event, [&](QueueCall& call) {
    v1::MemsetRequest request;
    call.Put(to, *request.mutable_destination());
    request.set_value(value);
    request.set_size(size);
    const CommandPtr command =
        Command::Make("Fill", v1::Command::kMemset, request);
    command->request.handles = {to.handle};
    call.Submit(command);
  });
}

polaris_error_t* polaris_queue_write_2d(polaris_queue_t* queue,
                                        polaris_location_t to, size_t to_pitch,
                                        const void* from, size_t from_pitch,
                                        size_t width, size_t height, int mode,
                                        polaris_event_t** event) {
  return QueueCall::Do(queue, mode, event, [&](QueueCall& call) {
    call.Transfer(/*download=*/false, to, to_pitch,
                  {width, height, from, from_pitch});
  });
}

polaris_error_t* polaris_queue_read_2d(polaris_queue_t* queue, void* to,
                                       size_t to_pitch, polaris_location_t from,
                                       size_t from_pitch, size_t width,
                                       size_t height, int mode,
                                       polaris_event_t** event) {
  return QueueCall::Do(queue, mode, event, [&](QueueCall& call) {
    call.Transfer(/*download=*/true, from, from_pitch,
                  {width, height, to, to_pitch});
  });
}

polaris_error_t* polaris_queue_copy_2d(polaris_queue_t* queue,
                                       polaris_location_t to, size_t to_pitch,
                                       polaris_location_t from,
                                       size_t from_pitch, size_t width,
                                       size_t height, int mode,
                                       polaris_event_t** event) {
  return QueueCall::Do(queue, mode, event, [&](QueueCall& call) {
    if (to.handle != 0 && from.handle != 0 &&
        !internal::Session::IsSameDaemon(to.daemon, from.daemon)) {
      call.FinishNow();
      return CopyBetweenDaemons(to, {to.offset, width, height, to_pitch}, from,
                                {from.offset, width, height, from_pitch});
    }
    v1::Memcpy2DRequest request;
    request.set_kind(v1::COPY_KIND_DEVICE_TO_DEVICE);
    call.Put(to, *request.mutable_destination());
    call.Put(from, *request.mutable_source());
    request.set_destination_pitch(to_pitch);
    request.set_source_pitch(from_pitch);
    request.set_width(width);
    request.set_height(height);
    const CommandPtr command =
        Command::Make("Copy", v1::Command::kMemcpy2D, request);
    command->request.handles = {to.handle, from.handle};
    call.Submit(command);
  });
}

polaris_error_t* polaris_queue_write_rows(polaris_queue_t* queue,
                                          polaris_location_t to,
                                          size_t to_pitch,
                                          const void* const* from, size_t width,
                                          size_t height, int mode,
                                          polaris_event_t** event) {
  return QueueCall::Do(queue, mode, event, [&](QueueCall& call) {
    call.Transfer(/*download=*/false, to, to_pitch,
                  {.width = width, .height = height, .pointers = from});
  });
}

polaris_error_t* polaris_queue_read_rows(polaris_queue_t* queue,
                                         void* const* to,
                                         polaris_location_t from,
                                         size_t from_pitch, size_t width,
                                         size_t height, int mode,
                                         polaris_event_t** event) {
  return QueueCall::Do(queue, mode, event, [&](QueueCall& call) {
    call.Transfer(/*download=*/true, from, from_pitch,
                  {.width = width, .height = height, .pointers = to});
  });
}

polaris_error_t* polaris_queue_run(polaris_queue_t* queue, const char* kernel,
                                   const polaris_argument_t* arguments,
                                   size_t argument_count,
                                   const polaris_kernel_options_t* options,
                                   int mode, polaris_event_t** event) {
  return QueueCall::Do(queue, mode, event, [&](QueueCall& call) {
    call.Launch(kernel,
                Items(arguments, argument_count, "the array of arguments"),
                ReadStruct(options, "polaris_kernel_options_t"));
  });
}

polaris_error_t* polaris_queue_finish(polaris_queue_t* queue, int mode,
                                      polaris_event_t** event) {
  return QueueCall::Do(queue, mode, event, [](QueueCall& call) {
    call.Submit(Command::Make("Finish", v1::Command::kWait, v1::WaitRequest()));
  });
}

polaris_error_t* polaris_queue_wait_for(polaris_queue_t* queue,
                                        const polaris_event_t* event) {
  return QueueCall::Do(
      queue, POLARIS_QUEUED, nullptr, [&](QueueCall& /*call*/) {
        queue->mutex.AssumeHeld();
        if (event == nullptr || event->command->succeeded()) return;
        // The daemon can wait only for a command that has been given its place.
        internal::QueueDriver::AwaitFor(*event->command, Span::zero());
        // With no command to take them, they would pile up.
        if (queue->waits.size() == queue->waits.capacity()) {
          std::erase_if(queue->waits, [](const CommandPtr& each) {
            return each->succeeded();
          });
        }
        queue->waits.push_back(event->command);
      });
}

polaris_error_t* polaris_queue_free(polaris_queue_t* queue,
                                    polaris_buffer_t* const* buffers,
                                    size_t count) {
  polaris_error_t* const error =
      QueueCall::Do(queue, POLARIS_BLOCKING, nullptr, [&](QueueCall& call) {
        std::vector<polaris_buffer_t*> ours;
        for (polaris_buffer_t* each :
             Items(buffers, count, "the array of buffers")) {
          if (each != nullptr && each->session == queue->session)
            ours.push_back(each);
        }
        if (ours.empty())
          call.Submit(
              Command::Make("Finish", v1::Command::kWait, v1::WaitRequest()));
        for (std::span rest(ours); !rest.empty();) {
          const auto batch =
              rest.first(std::min<size_t>(rest.size(), kMaxBatchCommands));
          rest = rest.subspan(batch.size());
          std::vector<uint64_t> handles;
          for (const polaris_buffer_t* each : batch)
            handles.push_back(each->handle);
          call.Submit(queue->session->MakeFrees(std::move(handles)));
          for (polaris_buffer_t* each : batch) each->session = nullptr;
        }
      });
  // This frees those of other sessions, and any that the queue could not.
  for (size_t i = 0; buffers != nullptr && i < count; ++i)
    polaris_buffer_destroy(buffers[i]);
  return error;
}

}  // extern "C"
}  // namespace polaris::c_api
