// polaris/c_api.h: events.
#include <algorithm>
#include <cstring>
#include <system_error>

#include "base/status.h"
#include "base/thread_pool.h"
#include "client/boundary/process.h"
#include "client/c_api/handles.h"

namespace polaris::c_api {
namespace {

using internal::QueueDriver;

// A longer wait would overflow the clock.
constexpr Span kLongestWait = std::chrono::years(100);

// It lasts as long as the process, and takes no signals.
ThreadPool& StartCallbackThread() {
  ThreadPool* thread = nullptr;
  try {
    internal::WithSignalsBlocked([&] { thread = new ThreadPool(1); });
  } catch (const std::system_error& error) {
    ThrowIfFailed(Exhausted("cannot start a thread: ", error.what()));
  }
  return *thread;
}

void Wait(const polaris_event_t* event,
          absl::Status (*wait)(internal::Command&)) {
  if (polaris_event_state(event) == POLARIS_EVENT_SUCCEEDED) return;
  ThrowIfFailed(internal::RefuseIfUnusable());
  ThrowIfFailed(wait(*event->command));
}

}  // namespace

extern "C" {

void polaris_event_destroy(polaris_event_t* event) { delete event; }

polaris_error_t* polaris_event_wait(const polaris_event_t* event) {
  return Catch([&] { Wait(event, QueueDriver::WaitClearingFailure); });
}

polaris_error_t* polaris_event_peek(const polaris_event_t* event) {
  return Catch([&] { Wait(event, QueueDriver::WaitKeepingFailure); });
}

int polaris_event_state(const polaris_event_t* event) {
  if (event == nullptr) return POLARIS_EVENT_SUCCEEDED;
  if (!event->command->done()) return POLARIS_EVENT_PENDING;
  return event->command->failed() ? POLARIS_EVENT_FAILED
                                  : POLARIS_EVENT_SUCCEEDED;
}

bool polaris_event_wait_for(const polaris_event_t* event,
                            uint64_t nanoseconds) {
  if (event == nullptr || event->command->done() || internal::Unusable())
    return true;
  const Span limit(std::min<uint64_t>(nanoseconds, kLongestWait.count()));
  bool ended = false;
  polaris_error_destroy(
      Catch([&] { ended = QueueDriver::AwaitFor(*event->command, limit); }));
  return ended;
}

polaris_error_t* polaris_event_notify(const polaris_event_t* event,
                                      void (*callback)(void* data),
                                      void* data) {
  return Catch([&] {
    if (callback == nullptr) RefuseNull("the callback");
    ThrowIfFailed(internal::RefuseIfUnusable());
    static ThreadPool& thread = StartCallbackThread();
    const auto post = [callback, data] {
      thread.Post([callback, data] {
        // By then the program has destroyed what the callback uses.
        if (!internal::Exiting()) callback(data);
      });
    };
    event == nullptr ? post() : event->command->OnDone(post);
  });
}

polaris_error_t* polaris_event_launch_info(const polaris_event_t* event,
                                           polaris_launch_info_t* info) {
  return Catch([&] {
    const size_t room = NotNull(info, "the place for the result").struct_size;
    CheckStructSize(room, "polaris_launch_info_t");
    Wait(event, QueueDriver::WaitClearingFailure);
    polaris_launch_info_t known = {std::min(room, sizeof known), "", 0, 0};
    if (event != nullptr) {
      const LaunchInfo& launch = event->command->outcome.launch;
      known.compute_unit = launch.compute_unit.c_str();
      known.queue_nanoseconds = launch.queue_time.count();
      known.device_nanoseconds = launch.device_time.count();
    }
    std::memcpy(info, &known, known.struct_size);
  });
}

}  // extern "C"
}  // namespace polaris::c_api
