#ifndef BASE_LOG_WRITER_H_
#define BASE_LOG_WRITER_H_

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <string>
#include <thread>

#include "base/mutex.h"

namespace polaris {

// Writes lines to a descriptor on a thread of its own, so that no caller waits
// for a slow reader. Thread-safe.
class LogWriter {
 public:
  // Makes the line that stands in for `count` dropped ones.
  using GapLine = std::function<std::string(uint64_t count)>;

  // At most `capacity` bytes wait to be written.
  LogWriter(int descriptor, uint64_t capacity, GapLine gap_line);
  // Waits for the reader to take all lines.
  ~LogWriter();

  // Drops the line if there is no room for it.
  void Write(std::string line);
  // Waits for the lines so far, for a second at most. After one such wait has
  // run out, it returns at once until the reader has caught up.
  void Flush();

  uint64_t dropped() const { return dropped_; }

 private:
  void Work();
  void Enqueue(std::string line) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void EnqueueGapLine() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const int descriptor_;
  const uint64_t capacity_;
  const GapLine gap_line_;
  std::atomic<uint64_t> dropped_ = 0;

  Mutex mutex_;
  CondVar changed_;
  // The front line is the one being written.
  std::deque<std::string> lines_ ABSL_GUARDED_BY(mutex_);
  uint64_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  // Lines that have left the queue.
  uint64_t finished_ ABSL_GUARDED_BY(mutex_) = 0;
  // Lines dropped since the last one that was queued.
  uint64_t gap_ ABSL_GUARDED_BY(mutex_) = 0;
  bool stuck_ ABSL_GUARDED_BY(mutex_) = false;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread thread_;
};

}  // namespace polaris

#endif  // BASE_LOG_WRITER_H_
