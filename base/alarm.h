#ifndef BASE_ALARM_H_
#define BASE_ALARM_H_

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "base/clock.h"

namespace polaris {

// A thread that sleeps until it is due. Thread-safe.
class Alarm {
 public:
  explicit Alarm(std::function<void()> ring);
  ~Alarm() { Stop(); }

  // It does not ring before this.
  void Start();

  // It rings once, at the earliest time given since it last rang.
  void RingBy(Instant time);

  // Waits for a ring in progress. There are no more after that.
  void Stop();

 private:
  void Run();

  const std::function<void()> ring_;
  std::mutex mutex_;
  std::condition_variable changed_;
  Instant due_ = Instant::max();
  bool stopped_ = false;
  std::thread thread_;
};

}  // namespace polaris

#endif  // BASE_ALARM_H_
