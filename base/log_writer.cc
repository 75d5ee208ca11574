#include "base/log_writer.h"

#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <string_view>
#include <utility>

namespace polaris {

void LogWriter::Write(std::string line) {
  MutexLock lock(mutex_);
  if (waiting_bytes_ + line.size() <= capacity_) {
    waiting_bytes_ += line.size();
    gap_ = nullptr;
    return thread_.Post([this, line = std::move(line)] {
      WriteNow(line);
      waiting_bytes_ -= line.size();
    });
  }
  if (!gap_) {
    gap_ = std::make_shared<uint64_t>(0);
    thread_.Post([this, gap = gap_] {
      MutexLock lock(mutex_);
      if (gap_ == gap) gap_ = nullptr;
      lock.Unlock();
      WriteNow(gap_line_(*gap));
    });
  }
  ++*gap_;
  ++dropped_;
}

void LogWriter::Flush() {
  using std::chrono::seconds;
  MutexLock lock(mutex_);
  if (timed_out_flush_.valid() &&
      timed_out_flush_.wait_for(seconds(0)) != std::future_status::ready)
    return;
  std::packaged_task<void()> mark([] {});
  const std::shared_future<void> reached = mark.get_future();
  thread_.Post(std::move(mark));
  lock.Unlock();
  if (reached.wait_for(seconds(1)) == std::future_status::ready) return;
  lock.Lock();
  timed_out_flush_ = reached;
}

void LogWriter::WriteNow(std::string_view line) {
  while (!line.empty()) {
    const ssize_t count = write(descriptor_, line.data(), line.size());
    if (count >= 0) {
      line.remove_prefix(count);
    } else if (errno == EAGAIN) {
      pollfd room{descriptor_, POLLOUT, 0};
      poll(&room, 1, /*timeout=*/-1);
    } else if (errno != EINTR) {
      ++dropped_;
      return;
    }
  }
}

}  // namespace polaris
