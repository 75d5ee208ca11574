#ifndef CLIENT_C_API_QUEUE_CALL_H_
#define CLIENT_C_API_QUEUE_CALL_H_

#include <algorithm>
#include <span>

#include "base/status.h"
#include "client/boundary/process.h"
#include "client/c_api/handles.h"
#include "client/queue/copies.h"

namespace polaris::c_api {

using internal::Command;
using internal::CommandPtr;
using internal::CopyMode;
using internal::HostRows;

// What the daemon holds for an argument that it has parsed.
inline constexpr uint64_t kBytesPerArgument = 128;
// Above this, the daemon reads shared memory sooner than it could be sent.
inline constexpr uint64_t kLargestDetachedShared = 256 * kKiB;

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
      if (mode < POLARIS_BLOCKING || mode > POLARIS_BLOCKING_BRIEFLY) {
        ThrowIfFailed(Invalid(
            "mode ", mode,
            " is neither POLARIS_BLOCKING, POLARIS_QUEUED nor another mode"));
      }
      ThrowIfFailed(internal::RefuseIfUnusable());
      // Made first, so that no call fails after it has queued a command.
      auto handle = event ? std::make_unique<polaris_event_t>() : nullptr;
      QueueCall call(Unwrap(queue), mode);
      MutexLock lock(queue->mutex);
      make(call);
      if (mode == POLARIS_BLOCKING_BRIEFLY &&
          internal::QueueDriver::AwaitBriefly(*call.last_)) {
        return ThrowIfFailed(
            internal::QueueDriver::WaitClearingFailure(*call.last_));
      }
      if (event == nullptr) return;
      handle->command = std::move(call.last_);
      *event = handle.release();
    });
  }

  // Refuses a place that is on another daemon of a pool.
  uint64_t HandleOf(const polaris_location_t& place) const {
    if (!internal::Session::IsSameDaemon(place.daemon, session_.daemon()) &&
        place.handle != 0) {
      ThrowIfFailed(absl::UnimplementedError(absl::StrCat(
          "a buffer is on another daemon than ", session_.link().server(),
          "; copy it to a buffer of that daemon first")));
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
    const absl::Status status =
        mode_ == POLARIS_BLOCKING
            ? queue_.driver->Run(commands)
            : queue_.driver->Enqueue(
                  commands.front(),
                  /*caller_waits=*/mode_ == POLARIS_BLOCKING_BRIEFLY);
    // It was never queued, so the waits are the next call's.
    if (first.driver == nullptr) queue_.waits.swap(first.waits.dependencies);
    ThrowIfFailed(status);
    last_ = commands.back();
  }
  void Submit(const CommandPtr& command) { Submit({&command, 1}); }

  // Waits for all that is queued, whatever the mode.
  void FinishNow() {
    mode_ = POLARIS_BLOCKING;
    Submit(Command::Make("Finish", v1::Command::kWait, v1::WaitRequest()));
  }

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
           PlanCopy(session_.queues(), download, device, host, mode)) {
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

  // Returns the command, whose outcome has the value if the call blocks.
  CommandPtr AccessRegister(v1::AccessRegisterRequest::Operation operation,
                            const char* kernel,
                            const polaris_kernel_options_t* options,
                            uint64_t offset, uint32_t value) {
    ThrowIfFailed(session_.CheckCanReserve());
    v1::AccessRegisterRequest request;
    request.set_device(queue_.device);
    request.set_operation(operation);
    NameKernel(session_, kernel == nullptr ? "" : kernel,
               ReadStruct(options, "polaris_kernel_options_t"), request);
    request.set_offset(offset);
    request.set_value(value);
    CommandPtr command =
        Command::Make("Register", v1::Command::kAccessRegister, request);
    command->request.overhead +=
        kBytesPerArgument * request.compute_units_size();
    Submit(command);
    return command;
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

}  // namespace polaris::c_api

#endif  // CLIENT_C_API_QUEUE_CALL_H_
