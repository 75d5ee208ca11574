#ifndef BASE_ALARM_H_
#define BASE_ALARM_H_

#include <functional>
#include <thread>

#include "base/clock.h"
#include "base/mutex.h"

namespace polaris {

// Calls `ring` on a thread of its own, at the times that it is set to.
// Thread-safe. grpc::Alarm would run it on a thread that must not block.
class Alarm {
 public:
  explicit Alarm(std::function<void()> ring);
  ~Alarm() { Stop(); }

  // Starts the thread. Times that were set earlier count from now on.
  void Start();

  // The alarm rings once, at the earliest time given since it last rang.
  void RingBy(Instant time);

  // Waits for a ring in progress. There are no more after that.
  void Stop();

 private:
  void Run();

  const std::function<void()> ring_;
  Mutex mutex_;
  CondVar changed_;
  Instant due_ ABSL_GUARDED_BY(mutex_) = Instant::max();
  bool stopped_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread thread_;
};

}  // namespace polaris

#endif  // BASE_ALARM_H_
