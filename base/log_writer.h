#ifndef BASE_LOG_WRITER_H_
#define BASE_LOG_WRITER_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <future>
#include <string>

#include "base/mutex.h"
#include "base/thread_pool.h"

namespace polaris {

// Writes lines to a descriptor on a thread of its own, so that no caller waits
// for a slow reader. Thread-safe.
class LogWriter {
 public:
  // Makes the line that stands in for `count` dropped ones.
  using GapLine = std::function<std::string(uint64_t count)>;

  // At most `capacity` bytes wait to be written.
  // The destructor waits for the reader to take all lines.
  LogWriter(int descriptor, uint64_t capacity, GapLine gap_line)
      : descriptor_(descriptor),
        capacity_(capacity),
        gap_line_(std::move(gap_line)) {}

  // Drops the line if there is no room for it.
  void Write(std::string line);

  // Waits for the lines so far, for a second at most. After one such wait has
  // run out, it returns at once until the reader has taken those lines.
  void Flush();

  uint64_t dropped() const { return dropped_; }

 private:
  void WriteNow(std::string_view line);

  const int descriptor_;
  const uint64_t capacity_;
  const GapLine gap_line_;
  std::atomic<uint64_t> dropped_ = 0;
  std::atomic<uint64_t> waiting_bytes_ = 0;

  Mutex mutex_;
  // Counts the lines dropped in a row, until the line that says so is made.
  std::shared_ptr<uint64_t> gap_ ABSL_GUARDED_BY(mutex_);
  std::shared_future<void> timed_out_flush_ ABSL_GUARDED_BY(mutex_);
  ThreadPool thread_{1};
};

}  // namespace polaris

#endif  // BASE_LOG_WRITER_H_
