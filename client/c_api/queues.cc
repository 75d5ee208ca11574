// polaris/c_api.h: queues. Each call becomes commands for the queue's driver.
#include <algorithm>
#include <span>

#include "base/status.h"
#include "client/boundary/process.h"
#include "client/c_api/handles.h"
#include "client/queue/copies.h"

namespace polaris::c_api {
namespace {

using internal::Command;
using internal::CommandPtr;
using internal::CopyMode;
using internal::HostRows;

// Queues leave this many to the session's own allocations and frees.
constexpr uint64_t kSpareQueues = 24;
// What the daemon holds for an argument that it has parsed.
constexpr uint64_t kBytesPerArgument = 128;
// Above this, the daemon reads shared memory sooner than it could be sent.
constexpr uint64_t kLargestDetachedShared = 256 * kKiB;

// One call of a queue, which has the queue to itself. Failures throw.
class QueueCall {
 public:
  // Runs `make(QueueCall&)`, and gives the caller the event of its last
  // command.
  template <typename Make>
  static polaris_error_t* Do(polaris_queue_t* queue, int mode,
                             polaris_event_t** event, Make make) {
    if (event != nullptr) *event = nullptr;
    return Catch([&] {
      if (mode < POLARIS_BLOCKING || mode > POLARIS_DETACHED) {
        ThrowIfFailed(Invalid("mode ", mode,
                              " is neither POLARIS_BLOCKING, POLARIS_QUEUED "
                              "nor POLARIS_DETACHED"));
      }
      ThrowIfFailed(internal::RefuseIfUnusable());
      // Made first, so that no call fails after it has queued a command.
      auto handle = event ? std::make_unique<polaris_event_t>() : nullptr;
      QueueCall call(Unwrap(queue), mode);
      MutexLock lock(queue->mutex);
      make(call);
      if (event == nullptr) return;
      handle->command = std::move(call.last_);
      *event = handle.release();
    });
  }

  // Refuses a place that is on another daemon of a pool.
  uint64_t HandleOf(const polaris_location_t& place) const {
    if (place.daemon != session_.daemon() && place.handle != 0) {
      ThrowIfFailed(absl::UnimplementedError(absl::StrCat(
          "a buffer is on another daemon than ", session_.link().server(),
          "; copy between daemons through host memory")));
    }
    return place.handle;
  }

  void Put(const polaris_location_t& place, v1::Location& out) const {
    out.set_handle(HandleOf(place));
    out.set_offset(place.offset);
  }

  // Several commands need a blocking call.
  void Submit(std::span<const CommandPtr> commands) {
    queue_.mutex.AssumeHeld();
    Command& first = *commands.front();
    for (const CommandPtr& command : commands) command->trace.called = called_;
    first.waits.dependencies.swap(queue_.waits);
    const absl::Status status = mode_ == POLARIS_BLOCKING
                                    ? queue_.driver->Run(commands)
                                    : queue_.driver->Enqueue(commands.front());
    // It was never queued, so the waits are the next call's.
    if (first.driver == nullptr) queue_.waits.swap(first.waits.dependencies);
    ThrowIfFailed(status);
    last_ = commands.back();
  }
  void Submit(const CommandPtr& command) { Submit({&command, 1}); }

  void Transfer(bool download, const polaris_location_t& place, size_t pitch,
                const HostRows& host) {
    const internal::DeviceRows device{
        HandleOf(place), {place.offset, host.width, host.height, pitch}};
    ThrowIfFailed(CheckHostRows(host));
    const Rect addresses{reinterpret_cast<uintptr_t>(host.first), host.width,
                         host.height, host.pitch};
    const auto shared =
        host.pointers ? std::nullopt : session_.host_heap()->Locate(addresses);
    CopyMode mode =
        mode_ == POLARIS_BLOCKING ? CopyMode::kBlocking : CopyMode::kQueued;
    if (mode_ == POLARIS_DETACHED && !download) {
      const bool small =
          addresses.size() <=
          (shared ? kLargestDetachedShared : internal::kLargestInPieces);
      mode = small ? CopyMode::kDetached : CopyMode::kBlocking;
      if (!small) mode_ = POLARIS_BLOCKING;
    }
    if (!shared || mode == CopyMode::kDetached) {
      for (const CommandPtr& each :
           PlanCopy(session_.queue_context(), download, device, host, mode)) {
        Submit(each);
      }
      return;
    }
    const CommandPtr command =
        SharedCopy(download, device, *shared, host.pitch);
    if (download) {
      command->request.revoke_memory = [&heap = *session_.host_heap(),
                                        addresses] { heap.Revoke(addresses); };
    }
    Submit(command);
  }

  void Launch(const char* kernel, std::span<const polaris_argument_t> arguments,
              const polaris_kernel_options_t& options) {
    queue_.mutex.AssumeHeld();
    v1::RunKernelRequest& request = queue_.launch;
    request.set_device(queue_.device);
    NameKernel(session_, kernel, options, request);
    request.clear_work_group();
    if (options.work_group != nullptr) {
      PutWorkGroup(ReadStruct(options.work_group, "polaris_work_group_t"),
                   *request.mutable_work_group());
    }
    // The arguments of the last launch are written over, which saves
    // allocating.
    auto& written = *request.mutable_arguments();
    while (written.size() > std::ssize(arguments)) written.RemoveLast();
    decltype(internal::Request::handles) handles;
    for (int i = 0; i < std::ssize(arguments); ++i) {
      PutArgument(arguments[i],
                  i < written.size() ? written[i] : *written.Add());
      if (written[i].has_buffer())
        handles.push_back(written[i].buffer().handle());
    }
    const CommandPtr command = Command::Make(called_ == Instant() ? "" : kernel,
                                             v1::Command::kRunKernel, request);
    command->request.handles = std::move(handles);
    command->request.overhead +=
        kBytesPerArgument * (arguments.size() + options.compute_unit_count);
    Submit(command);
  }

 private:
  QueueCall(polaris_queue_t& queue, int mode)
      : queue_(queue),
        session_(*queue.session),
        mode_(mode),
        called_(session_.queue_context().trace ? SteadyNow() : Instant()) {}

  static void PutWorkGroup(const polaris_work_group_t& group,
                           v1::WorkGroup& out) {
    const auto put = [](const polaris_numbers_t& numbers, auto* field) {
      const auto items =
          Items(numbers.values, numbers.count, "a list of the work-group");
      field->Add(items.begin(), items.end());
    };
    put(group.global_size, out.mutable_global_size());
    put(group.local_size, out.mutable_local_size());
    put(group.global_offset, out.mutable_global_offset());
    put(group.group_id, out.mutable_group_id());
  }

  void PutArgument(const polaris_argument_t& argument,
                   v1::Argument& out) const {
    switch (argument.kind) {
      case POLARIS_ARGUMENT_NULL:
        out.mutable_null();
        return;
      case POLARIS_ARGUMENT_BUFFER:
        Put(argument.value.buffer, *out.mutable_buffer());
        return;
      case POLARIS_ARGUMENT_INT:
        return out.set_int_value(argument.value.int_value);
      case POLARIS_ARGUMENT_UINT:
        return out.set_uint_value(argument.value.uint_value);
      case POLARIS_ARGUMENT_FLOAT:
        return out.set_float_value(argument.value.float_value);
      case POLARIS_ARGUMENT_BYTES: {
        const auto bytes =
            Items(static_cast<const char*>(argument.value.bytes.data),
                  argument.value.bytes.size, "an argument's data");
        out.mutable_raw()->assign(bytes.begin(), bytes.end());
        return;
      }
      default:
        ThrowIfFailed(Invalid("there is no kind of argument ", argument.kind));
    }
  }

  polaris_queue_t& queue_;
  internal::Session& session_;
  int mode_;
  // Zero unless the session is traced.
  const Instant called_;
  CommandPtr last_;
};

}  // namespace

extern "C" {

polaris_error_t* polaris_queue_create(const polaris_device_t* device,
                                      polaris_queue_t** queue) {
  return Create(queue, [&] {
    auto driver =
        ValueOrThrow(Unwrap(device).session->queues().Take(kSpareQueues));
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
