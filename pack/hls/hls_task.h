// hls::task: a function that runs again and again, beside its kernel.
#ifndef X_HLS_TASK_H
#define X_HLS_TASK_H

#include <functional>
#include <string>
#include <type_traits>
#include <utility>

#include "hls_stream.h"
#include "hls_streamofblocks.h"

#define hls_thread_local thread_local
#define HLS_TASK hls_thread_local hls::task
#define HLS_TASK_STREAM hls_thread_local hls::stream
#define HLS_TASK_STREAM_OF_BLOCKS hls_thread_local hls::stream_of_blocks
#define HLS_TASK_MERGE hls_thread_local hls::merge
#define HLS_TASK_SPLIT hls_thread_local hls::split

namespace polaris_hls {

// Collects a task's arguments. What cannot be copied, such as a stream, is kept
// by reference, and so is an array.
class TaskArguments {
 public:
  template <typename T>
  struct IsCopied
      : std::is_copy_constructible<typename std::remove_cv<T>::type> {};

  template <typename T>
  typename std::enable_if<IsCopied<T>::value, T>::type Keep(T& value) {
    using Target = typename std::remove_pointer<T>::type;
    const bool to_streams =
        std::is_class<Target>::value && !IsCopied<Target>::value;
    has_values |= !to_streams;
    has_pointers |= std::is_pointer<T>::value && !to_streams;
    Identify(value);
    return value;
  }

  template <typename T>
  typename std::enable_if<!IsCopied<T>::value, std::reference_wrapper<T>>::type
  Keep(T& object) {
    Identify(&object);
    return std::ref(object);
  }

  template <typename T>
  void Identify(const T& value) {
    if (std::is_empty<T>::value) return;
    identity.append(reinterpret_cast<const char*>(&value), sizeof(T));
  }

  std::string identity;
  bool has_values = false;
  bool has_pointers = false;
};

// Each call gets new copies of the arguments, which it may then change.
template <typename Function, typename... Kept>
struct TaskCall {
  static void Run(Function function, Kept... arguments) {
    function(arguments...);
  }
};

template <typename Function, typename... Kept>
std::function<void()>* NewTaskClosure(Function function, Kept... arguments) {
  return new std::function<void()>(
      [=] { TaskCall<Function, Kept...>::Run(function, arguments...); });
}

}  // namespace polaris_hls

namespace hls {

class task {
 public:
  task() {}
  // The packer turns this form into the two others, where the task is static:
  // a constructor would see the first launch's arguments only.
  template <typename Function, typename... Arguments>
  task(Function function, Arguments&&... arguments) {
    Start(/*is_renewed=*/false, function, arguments...);
  }
  ~task() {
    if (task_ != nullptr) polaris_task_stop(task_);
  }
  task(const task&) = delete;
  task& operator=(const task&) = delete;

  template <typename Function, typename... Arguments>
  void operator()(Function function, Arguments&&... arguments) {
    Start(/*is_renewed=*/true, function, arguments...);
  }

 private:
  using Closure = std::function<void()>;

  static void Call(void* closure) { (*static_cast<Closure*>(closure))(); }
  static void Destroy(void* closure) { delete static_cast<Closure*>(closure); }

  template <typename Function, typename... Arguments>
  void Start(bool is_renewed, Function function, Arguments&... arguments) {
    polaris_hls::TaskArguments kept;
    kept.Identify(function);
    polaris_task_body body;
    body.closure =
        polaris_hls::NewTaskClosure(function, kept.Keep(arguments)...);
    body.call = Call;
    body.destroy = Destroy;
    body.identity = kept.identity.data();
    body.identity_size = kept.identity.size();
    body.has_values = kept.has_values;
    body.has_pointers = kept.has_pointers;
    body.is_renewed = is_renewed;
    task_ = polaris_task_start(task_, &body);
  }

  polaris_task* task_ = nullptr;
};

}  // namespace hls

#endif  // X_HLS_TASK_H
