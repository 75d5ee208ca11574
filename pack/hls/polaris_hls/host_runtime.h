// The functions of runtime.h for a program that is not a packed kernel, such as
// a host or a test bench. Its streams have no bound. Users compile it, so it
// cannot use base/mutex.h.
#ifndef POLARIS_HLS_HOST_RUNTIME_H_
#define POLARIS_HLS_HOST_RUNTIME_H_

#include <sys/stat.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#define POLARIS_HLS_IN_HOST
#define POLARIS_HLS_FUNCTION inline
#include "runtime.h"

namespace polaris_hls {

// Thrown in a task's thread, to end it.
struct TaskEnded {};

// One lock serves all streams and tasks of the program.
struct HostState {
  // Never destroyed, since tasks may still run when the program exits.
  static HostState& Get() {
    static HostState* const state = new HostState;
    return *state;
  }

  std::mutex mutex;
  std::condition_variable changed;
  // How many words have been written, and how many threads have looked at an
  // empty stream since the last one.
  uint64_t writes = 0;
  size_t starved = 0;
};

inline size_t CountThreads() {
  struct stat threads;
  return stat("/proc/self/task", &threads) == 0 ? threads.st_nlink - 2
                                                : SIZE_MAX;
}

inline polaris_task*& CurrentTask() {
  static thread_local polaris_task* task = nullptr;
  return task;
}

}  // namespace polaris_hls

struct polaris_stream {
  std::string name;
  std::deque<char> bytes;
  size_t words = 0;
};

struct polaris_task {
  std::shared_ptr<void> closure;
  void (*call)(void*) = nullptr;
  std::string identity;
  // Whether it has moved a word in this call of its body.
  bool moved = false;
  bool restart = false;
  bool stop = false;
  std::thread thread;
};

namespace polaris_hls {

// Call with the lock held, when this thread has found a stream empty.
inline void EndTaskIfAsked() {
  polaris_task* const task = CurrentTask();
  if (task == nullptr) return;
  if (task->stop || (task->restart && !task->moved)) throw TaskEnded();
}

inline void RunTask(polaris_task* task) {
  HostState& state = HostState::Get();
  CurrentTask() = task;
  std::unique_lock<std::mutex> lock(state.mutex);
  while (!task->stop) {
    const std::shared_ptr<void> closure = task->closure;
    void (*const call)(void*) = task->call;
    task->restart = task->moved = false;
    lock.unlock();
    try {
      call(closure.get());
    } catch (const TaskEnded&) {
    }
    lock.lock();
    if (task->moved || task->restart) continue;
    state.changed.wait_for(lock, std::chrono::microseconds(100));
  }
}

}  // namespace polaris_hls

inline polaris_stream* polaris_stream_open(const char* file, int line, size_t) {
  polaris_stream* const stream = new polaris_stream;
  stream->name = std::string(file) + ":" + std::to_string(line);
  return stream;
}

inline void polaris_stream_close(polaris_stream* stream) { delete stream; }

inline void polaris_stream_name(polaris_stream* stream, const char* name) {
  stream->name = name;
}

inline void polaris_stream_read(polaris_stream* stream, void* word,
                                size_t size) {
  polaris_hls::HostState& state = polaris_hls::HostState::Get();
  std::unique_lock<std::mutex> lock(state.mutex);
  for (uint64_t counted = UINT64_MAX; stream->words == 0;) {
    polaris_hls::EndTaskIfAsked();
    if (counted != state.writes) ++state.starved;
    counted = state.writes;
    if (polaris_hls::CurrentTask() == nullptr &&
        state.starved >= polaris_hls::CountThreads()) {
      std::fflush(stdout);
      std::fprintf(stderr,
                   "hls::stream %s is read while empty, and nothing can fill "
                   "it\n",
                   stream->name.c_str());
      std::abort();
    }
    state.changed.wait_for(lock, std::chrono::milliseconds(100));
  }
  std::copy_n(stream->bytes.begin(), size, static_cast<char*>(word));
  stream->bytes.erase(stream->bytes.begin(), stream->bytes.begin() + size);
  --stream->words;
  if (polaris_task* task = polaris_hls::CurrentTask()) task->moved = true;
}

inline void polaris_stream_write(polaris_stream* stream, const void* word,
                                 size_t size) {
  polaris_hls::HostState& state = polaris_hls::HostState::Get();
  const std::lock_guard<std::mutex> lock(state.mutex);
  if (polaris_task* task = polaris_hls::CurrentTask()) task->moved = true;
  const char* const bytes = static_cast<const char*>(word);
  stream->bytes.insert(stream->bytes.end(), bytes, bytes + size);
  ++stream->words;
  ++state.writes;
  state.starved = 0;
  state.changed.notify_all();
}

inline size_t polaris_stream_size(polaris_stream* stream) {
  const std::lock_guard<std::mutex> lock(polaris_hls::HostState::Get().mutex);
  if (stream->words == 0) polaris_hls::EndTaskIfAsked();
  return stream->words;
}

inline bool polaris_stream_can_read(polaris_stream* stream) {
  return polaris_stream_size(stream) > 0;
}

inline bool polaris_stream_can_write(polaris_stream*) { return true; }
inline size_t polaris_stream_capacity(polaris_stream*) { return SIZE_MAX; }

inline polaris_task* polaris_task_start(polaris_task* task,
                                        const polaris_task_body* body) {
  polaris_hls::HostState& state = polaris_hls::HostState::Get();
  const std::lock_guard<std::mutex> lock(state.mutex);
  const std::string identity(static_cast<const char*>(body->identity),
                             body->identity_size);
  if (task == nullptr) task = new polaris_task;
  task->closure.reset(body->closure, body->destroy);
  task->call = body->call;
  task->restart |= identity != task->identity;
  task->identity = identity;
  if (!task->thread.joinable()) {
    task->thread = std::thread(polaris_hls::RunTask, task);
  }
  state.starved = 0;
  state.changed.notify_all();
  return task;
}

inline void polaris_task_stop(polaris_task* task) {
  polaris_hls::HostState& state = polaris_hls::HostState::Get();
  std::unique_lock<std::mutex> lock(state.mutex);
  task->stop = true;
  state.starved = 0;
  state.changed.notify_all();
  lock.unlock();
  task->thread.join();
  delete task;
}

#endif  // POLARIS_HLS_HOST_RUNTIME_H_
