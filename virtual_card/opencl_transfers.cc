// The part of the preloaded library that wraps XRT's OpenCL.
//
// Many hosts queue a transfer with no events, and go on as if it had ended. On
// a local card it usually has; across a network it has not. OpenCL lets a
// command end early, so a transfer that has no wait list and asks for no event
// ends before its call returns. One that XRT holds back, as behind a user
// event, is not waited for.
//
// In a host that uses no events at all, a transfer that reads the card's memory
// also waits for the kernels that were queued before it.
//
// Like interpose.cc, this links only the C library.

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <ctime>

#include "virtual_card/driver_api.h"

// XRT's own definition of an OpenCL function, once IsXrt() has been true.
#define XRT(function) \
  POLARIS_FIND_ONCE(function, dlsym(xrt_library.load(), #function))

// The definition that serves an OpenCL object. RTLD_NEXT would miss a loader
// that a plug-in has loaded for itself.
#define REAL(function, object)   \
  (IsXrt(object) ? XRT(function) \
                 : POLARIS_FIND_ONCE(function, FindNext(#function)))

namespace polaris::virtual_card {
namespace {

// A kernel may be waiting for the host's next call, such as the launch of its
// partner on a stream. So a transfer waits for kernels no longer than this.
constexpr time_t kSecondsForKernels = 5;

constinit std::atomic<void*> xrt_library = nullptr;
// Once set, the host is left to order its kernels itself.
constinit std::atomic<bool> host_uses_events = false;
// Set while a callback of the host runs, on a thread that XRT needs for
// commands.
constinit thread_local bool in_callback = false;

void* FindNext(const char* function) {
  void* const next = dlsym(RTLD_NEXT, function);
  return next != nullptr ? next
                         : dlsym(dlopen("libOpenCL.so.1", RTLD_LAZY), function);
}

// An OpenCL object begins with the address of its platform's table of
// functions.
bool IsXrt(const void* object) {
  static constinit std::atomic<const void*> xrt_table = nullptr;
  static constinit std::atomic<const void*> other_table = nullptr;
  if (object == nullptr) return false;
  const void* const table = *static_cast<const void* const*>(object);
  if (table == xrt_table || table == other_table) return table == xrt_table;
  Dl_info library{};
  if (getenv(kFolderVariable) == nullptr || dladdr(table, &library) == 0 ||
      strstr(library.dli_fname, "libxilinxopencl") == nullptr) {
    other_table = table;
    return false;
  }
  xrt_library = dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  xrt_table = table;
  return true;
}

// The commands of each queue that have no events of the host's, and had not
// ended when their calls returned. Thread-safe. It uses pthreads and malloc,
// because base/mutex.h and containers need the C++ runtime.
class PendingCommands {
 public:
  void Add(cl_command_queue queue, cl_event event) {
    pthread_mutex_lock(&mutex_);
    Queue* entry = *Find(queue);
    if (entry == nullptr) {
      entry = static_cast<Queue*>(malloc(sizeof(Queue)));
      if (entry != nullptr) {
        *entry = {this, queue, 0, false, first_};
        first_ = entry;
      }
    }
    if (entry != nullptr) ++entry->commands;
    pthread_mutex_unlock(&mutex_);
    if (entry != nullptr && XRT(clSetEventCallback)(event, CL_COMPLETE, Remove,
                                                    entry) != CL_SUCCESS) {
      Remove(event, CL_COMPLETE, entry);
    }
  }

  void Await(cl_command_queue queue) {
    timespec deadline{};
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += kSecondsForKernels;
    pthread_mutex_lock(&mutex_);
    for (bool late = false; Queue* const entry = *Find(queue);) {
      entry->given_up |= late;
      if (entry->given_up) break;
      late = pthread_cond_timedwait(&emptied_, &mutex_, &deadline) != 0;
    }
    pthread_mutex_unlock(&mutex_);
  }

 private:
  // A queue is in the list only while it has pending commands.
  struct Queue {
    PendingCommands* owner;
    cl_command_queue queue;
    int commands;
    // A wait for these commands has timed out, so later transfers do not wait.
    bool given_up;
    Queue* next;
  };

  // The link that points to the queue's entry, or else the last one. Needs the
  // lock.
  Queue** Find(cl_command_queue queue) {
    Queue** link = &first_;
    while (*link != nullptr && (*link)->queue != queue) link = &(*link)->next;
    return link;
  }

  static void Remove(cl_event /*event*/, cl_int /*status*/, void* argument) {
    auto* const entry = static_cast<Queue*>(argument);
    PendingCommands& self = *entry->owner;
    pthread_mutex_lock(&self.mutex_);
    if (--entry->commands == 0) {
      *self.Find(entry->queue) = entry->next;
      free(entry);
      pthread_cond_broadcast(&self.emptied_);
    }
    pthread_mutex_unlock(&self.mutex_);
  }

  pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t emptied_ = PTHREAD_COND_INITIALIZER;
  Queue* first_ = nullptr;
};

constinit PendingCommands pending_commands;

// The call that queues one command. The destructor waits for a transfer to end,
// or adds the command to the pending ones.
class EnqueueCall {
 public:
  enum Kind { kKernel, kWritesCard, kReadsCard };

  // `waits` and `event` are the host's arguments.
  EnqueueCall(Kind kind, cl_command_queue queue, cl_uint waits, cl_event* event)
      : kind_(kind), queue_(queue), event_(event) {
    if (!IsXrt(queue)) return;
    if (waits > 0 || event != nullptr) {
      host_uses_events = true;
    } else if (!in_callback) {
      event_ = &own_event_;
      if (kind == kReadsCard && !host_uses_events)
        pending_commands.Await(queue);
    }
  }
  EnqueueCall(const EnqueueCall&) = delete;

  ~EnqueueCall() {
    if (own_event_ == nullptr) return;
    cl_int status = CL_QUEUED;
    XRT(clGetEventInfo)
    (own_event_, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status,
     nullptr);
    if (kind_ != kKernel && status != CL_QUEUED) {
      XRT(clWaitForEvents)(1, &own_event_);
    } else if (!host_uses_events) {
      pending_commands.Add(queue_, own_event_);
    }
    XRT(clReleaseEvent)(own_event_);
  }

  // To pass to the real function.
  cl_event* event() const { return event_; }

 private:
  const Kind kind_;
  const cl_command_queue queue_;
  cl_event* event_;
  cl_event own_event_ = nullptr;
};

struct Callback {
  void (*function)(cl_event, cl_int, void*);
  void* argument;
};

void RunCallback(cl_event event, cl_int status, void* wrapped) {
  const Callback callback = *static_cast<Callback*>(wrapped);
  free(wrapped);
  const bool outer = in_callback;
  in_callback = true;
  callback.function(event, status, callback.argument);
  in_callback = outer;
}

}  // namespace

// OpenCL's headers give their parameters longer names.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

cl_event clCreateUserEvent(cl_context context, cl_int* error) {
  if (IsXrt(context)) host_uses_events = true;
  return REAL(clCreateUserEvent, context)(context, error);
}

cl_int clSetEventCallback(cl_event event, cl_int status,
                          void (*function)(cl_event, cl_int, void*),
                          void* argument) {
  if (function == nullptr || !IsXrt(event)) {
    return REAL(clSetEventCallback, event)(event, status, function, argument);
  }
  auto* const wrapped = static_cast<Callback*>(malloc(sizeof(Callback)));
  if (wrapped == nullptr) return CL_OUT_OF_HOST_MEMORY;
  *wrapped = {function, argument};
  const cl_int result =
      XRT(clSetEventCallback)(event, status, RunCallback, wrapped);
  if (result != CL_SUCCESS) free(wrapped);
  return result;
}

cl_int clEnqueueTask(cl_command_queue queue, cl_kernel kernel, cl_uint waits,
                     const cl_event* list, cl_event* event) {
  const EnqueueCall command(EnqueueCall::kKernel, queue, waits, event);
  return REAL(clEnqueueTask, queue)(queue, kernel, waits, list,
                                    command.event());
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel,
                              cl_uint dimensions, const size_t* offset,
                              const size_t* global, const size_t* local,
                              cl_uint waits, const cl_event* list,
                              cl_event* event) {
  const EnqueueCall command(EnqueueCall::kKernel, queue, waits, event);
  return REAL(clEnqueueNDRangeKernel, queue)(queue, kernel, dimensions, offset,
                                             global, local, waits, list,
                                             command.event());
}

cl_int clEnqueueMigrateMemObjects(cl_command_queue queue, cl_uint count,
                                  const cl_mem* buffers,
                                  cl_mem_migration_flags flags, cl_uint waits,
                                  const cl_event* list, cl_event* event) {
  const bool to_host = (flags & CL_MIGRATE_MEM_OBJECT_HOST) != 0;
  const EnqueueCall command(
      to_host ? EnqueueCall::kReadsCard : EnqueueCall::kWritesCard, queue,
      waits, event);
  return REAL(clEnqueueMigrateMemObjects, queue)(queue, count, buffers, flags,
                                                 waits, list, command.event());
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer,
                           cl_bool blocking, size_t offset, size_t size,
                           void* to, cl_uint waits, const cl_event* list,
                           cl_event* event) {
  const EnqueueCall command(EnqueueCall::kReadsCard, queue, waits, event);
  return REAL(clEnqueueReadBuffer, queue)(queue, buffer, blocking, offset, size,
                                          to, waits, list, command.event());
}

cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem buffer,
                            cl_bool blocking, size_t offset, size_t size,
                            const void* from, cl_uint waits,
                            const cl_event* list, cl_event* event) {
  const EnqueueCall command(EnqueueCall::kWritesCard, queue, waits, event);
  return REAL(clEnqueueWriteBuffer, queue)(queue, buffer, blocking, offset,
                                           size, from, waits, list,
                                           command.event());
}

void* clEnqueueMapBuffer(cl_command_queue queue, cl_mem buffer,
                         cl_bool blocking, cl_map_flags flags, size_t offset,
                         size_t size, cl_uint waits, const cl_event* list,
                         cl_event* event, cl_int* error) {
  const EnqueueCall command((flags & CL_MAP_READ) != 0
                                ? EnqueueCall::kReadsCard
                                : EnqueueCall::kWritesCard,
                            queue, waits, event);
  return REAL(clEnqueueMapBuffer, queue)(queue, buffer, blocking, flags, offset,
                                         size, waits, list, command.event(),
                                         error);
}

cl_int clEnqueueUnmapMemObject(cl_command_queue queue, cl_mem buffer,
                               void* mapped, cl_uint waits,
                               const cl_event* list, cl_event* event) {
  const EnqueueCall command(EnqueueCall::kWritesCard, queue, waits, event);
  return REAL(clEnqueueUnmapMemObject, queue)(queue, buffer, mapped, waits,
                                              list, command.event());
}

cl_int clEnqueueCopyBuffer(cl_command_queue queue, cl_mem from, cl_mem to,
                           size_t from_offset, size_t to_offset, size_t size,
                           cl_uint waits, const cl_event* list,
                           cl_event* event) {
  const EnqueueCall command(EnqueueCall::kReadsCard, queue, waits, event);
  return REAL(clEnqueueCopyBuffer, queue)(queue, from, to, from_offset,
                                          to_offset, size, waits, list,
                                          command.event());
}

cl_int clEnqueueFillBuffer(cl_command_queue queue, cl_mem buffer,
                           const void* pattern, size_t pattern_size,
                           size_t offset, size_t size, cl_uint waits,
                           const cl_event* list, cl_event* event) {
  const EnqueueCall command(EnqueueCall::kWritesCard, queue, waits, event);
  return REAL(clEnqueueFillBuffer, queue)(queue, buffer, pattern, pattern_size,
                                          offset, size, waits, list,
                                          command.event());
}

cl_int clEnqueueReadBufferRect(cl_command_queue queue, cl_mem buffer,
                               cl_bool blocking, const size_t* origin,
                               const size_t* host_origin, const size_t* region,
                               size_t row_pitch, size_t slice_pitch,
                               size_t host_row_pitch, size_t host_slice_pitch,
                               void* to, cl_uint waits, const cl_event* list,
                               cl_event* event) {
  const EnqueueCall command(EnqueueCall::kReadsCard, queue, waits, event);
  // XRT does this one within the call.
  return REAL(clEnqueueReadBufferRect, queue)(
      queue, buffer, blocking, origin, host_origin, region, row_pitch,
      slice_pitch, host_row_pitch, host_slice_pitch, to, waits, list, event);
}

cl_int clEnqueueReadImage(cl_command_queue queue, cl_mem image,
                          cl_bool blocking, const size_t* origin,
                          const size_t* region, size_t row_pitch,
                          size_t slice_pitch, void* to, cl_uint waits,
                          const cl_event* list, cl_event* event) {
  const EnqueueCall command(EnqueueCall::kReadsCard, queue, waits, event);
  return REAL(clEnqueueReadImage, queue)(queue, image, blocking, origin, region,
                                         row_pitch, slice_pitch, to, waits,
                                         list, command.event());
}

cl_int clEnqueueWriteImage(cl_command_queue queue, cl_mem image,
                           cl_bool blocking, const size_t* origin,
                           const size_t* region, size_t row_pitch,
                           size_t slice_pitch, const void* from, cl_uint waits,
                           const cl_event* list, cl_event* event) {
  const EnqueueCall command(EnqueueCall::kWritesCard, queue, waits, event);
  return REAL(clEnqueueWriteImage, queue)(queue, image, blocking, origin,
                                          region, row_pitch, slice_pitch, from,
                                          waits, list, command.event());
}

// See xrt_addresses.cc.
void* clGetExtensionFunctionAddressForPlatform(cl_platform_id platform,
                                               const char* func_name) {
  const DriverApi* driver = LoadedDriver();
  if (driver != nullptr && func_name != nullptr &&
      strcmp(func_name, "xclGetMemObjDeviceAddress") == 0) {
    driver->address_asked();
  }
  return REAL(clGetExtensionFunctionAddressForPlatform, platform)(platform,
                                                                  func_name);
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace polaris::virtual_card
