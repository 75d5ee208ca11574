// The functions through which a packed kernel reaches its worker. They are part
// of the packed format, so none may change or go. Kernels use them through the
// HLS headers only. Those are all C++11.
#ifndef POLARIS_HLS_RUNTIME_H_
#define POLARIS_HLS_RUNTIME_H_

#include <stddef.h>

// Weak, so that a kernel links although only the worker defines them.
#ifndef POLARIS_HLS_FUNCTION
#define POLARIS_HLS_FUNCTION \
  extern "C" __attribute__((__weak__, __visibility__("default")))
#endif

struct polaris_stream;
struct polaris_task;
struct polaris_region;

// A stream has one reader and one writer at a time, which pass the same `size`.
// `file` and `line` say where it was declared. `depth` is 0 if none is given.
POLARIS_HLS_FUNCTION polaris_stream* polaris_stream_open(const char* file,
                                                         int line,
                                                         size_t depth);
POLARIS_HLS_FUNCTION void polaris_stream_close(polaris_stream* stream);
POLARIS_HLS_FUNCTION void polaris_stream_name(polaris_stream* stream,
                                              const char* name);
// These two wait.
POLARIS_HLS_FUNCTION void polaris_stream_read(polaris_stream* stream,
                                              void* word, size_t size);
POLARIS_HLS_FUNCTION void polaris_stream_write(polaris_stream* stream,
                                               const void* word, size_t size);
POLARIS_HLS_FUNCTION bool polaris_stream_can_read(polaris_stream* stream);
POLARIS_HLS_FUNCTION bool polaris_stream_can_write(polaris_stream* stream);
POLARIS_HLS_FUNCTION size_t polaris_stream_size(polaris_stream* stream);
POLARIS_HLS_FUNCTION size_t polaris_stream_capacity(polaris_stream* stream);

// A function with its arguments, which a task calls again and again.
struct polaris_task_body {
  void* closure;
  void (*call)(void* closure);
  void (*destroy)(void* closure);
  // Bytes that are the same for two bodies that do the same.
  const void* identity;
  size_t identity_size;
  // Whether any argument is a copy, and whether any of those is a pointer.
  bool has_values;
  bool has_pointers;
  // Whether the code that starts the task runs again in each launch.
  bool is_renewed;
};

// Starts a task if `task` is null, and otherwise gives it a new body. Returns
// the task, which owns the closure.
POLARIS_HLS_FUNCTION polaris_task* polaris_task_start(
    polaris_task* task, const polaris_task_body* body);
// Lets the task finish what it has been given, and then ends it.
POLARIS_HLS_FUNCTION void polaris_task_stop(polaris_task* task);

#ifndef POLARIS_HLS_IN_HOST
// One pass through a dataflow region.
POLARIS_HLS_FUNCTION polaris_region* polaris_region_enter();
POLARIS_HLS_FUNCTION void polaris_region_leave(polaris_region* region);
// The statement that follows is another stage.
POLARIS_HLS_FUNCTION void polaris_region_next(polaris_region* region);
// Runs a stage on a stack of its own. Returns when that has ended, or cannot go
// on without a later stage.
POLARIS_HLS_FUNCTION void polaris_region_run(polaris_region* region,
                                             void (*stage)(void* closure),
                                             void* closure);
// Returns when all stages have ended.
POLARIS_HLS_FUNCTION void polaris_region_join(polaris_region* region);

// For --sanitize. The first fails the launch unless the bytes may be used.
POLARIS_HLS_FUNCTION void polaris_check_access(const void* start, size_t size,
                                               bool is_write);
// Of the `padded_size` bytes at `start`, only the first `size` may be used.
POLARIS_HLS_FUNCTION void polaris_guard_variable(const void* start, size_t size,
                                                 size_t padded_size);
// Frames are about to be left without returning from them.
POLARIS_HLS_FUNCTION void polaris_forget_frames();
#endif

#endif  // POLARIS_HLS_RUNTIME_H_
