#include "base/log_writer.h"

#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <string_view>
#include <utility>

namespace polaris {
namespace {

bool WriteWhole(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno == EAGAIN) {
      pollfd room{descriptor, POLLOUT, 0};
      poll(&room, 1, /*timeout=*/-1);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

}  // namespace

LogWriter::LogWriter(int descriptor, uint64_t capacity, GapLine gap_line)
    : descriptor_(descriptor),
      capacity_(capacity),
      gap_line_(std::move(gap_line)),
      thread_([this] { Work(); }) {}

LogWriter::~LogWriter() {
  {
    MutexLock lock(mutex_);
    stopping_ = true;
  }
  changed_.SignalAll();
  thread_.join();
}

void LogWriter::Write(std::string line) {
  MutexLock lock(mutex_);
  if (bytes_ + line.size() > capacity_) {
    ++gap_;
    ++dropped_;
    return;
  }
  EnqueueGapLine();
  Enqueue(std::move(line));
  changed_.SignalAll();
}

void LogWriter::Flush() {
  MutexLock lock(mutex_);
  const uint64_t last = finished_ + lines_.size();
  const Instant deadline = SteadyNow() + std::chrono::seconds(1);
  while (!stuck_ && finished_ < last) {
    if (!changed_.WaitUntil(mutex_, deadline)) stuck_ = finished_ < last;
  }
}

void LogWriter::Enqueue(std::string line) {
  bytes_ += line.size();
  lines_.push_back(std::move(line));
}

void LogWriter::EnqueueGapLine() {
  if (gap_ > 0) Enqueue(gap_line_(std::exchange(gap_, 0)));
}

void LogWriter::Work() {
  MutexLock lock(mutex_);
  while (true) {
    while (!stopping_ && lines_.empty()) changed_.Wait(mutex_);
    if (lines_.empty()) return;
    const std::string& line = lines_.front();
    lock.Unlock();
    if (!WriteWhole(descriptor_, line)) ++dropped_;
    lock.Lock();
    bytes_ -= line.size();
    lines_.pop_front();
    ++finished_;
    if (lines_.empty()) {
      stuck_ = false;
      EnqueueGapLine();
    }
    changed_.SignalAll();
  }
}

}  // namespace polaris
