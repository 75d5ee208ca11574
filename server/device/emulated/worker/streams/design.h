#ifndef SERVER_DEVICE_EMULATED_WORKER_STREAMS_DESIGN_H_
#define SERVER_DEVICE_EMULATED_WORKER_STREAMS_DESIGN_H_

#include <atomic>
#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/descriptors.h"
#include "base/mutex.h"
#include "server/device/emulated/worker/streams/stream.h"
#include "server/device/emulated/worker_protocol.h"

namespace polaris::server::emulated {

// What other threads know of an actor. The design's mutex guards all but the
// atomics.
struct ActorState {
  enum class Order { kNone, kRestart, kStop };

  // Whether it cannot go on until another actor acts.
  bool IsStalled() const;

  // Its waits, as of its last sleep or round of polls.
  std::vector<Wait> waits;
  Instant stalled_since;
  bool asleep = false;
  // It has polled in vain, and has moved no word since.
  std::atomic<bool> polling = false;
  Instant last_pause;
  // How much CPU time its thread had used then.
  Span work_at_last_pause = {};
  // Its kernel has returned, and it waits for the unit's tasks.
  bool settling = false;
  // It is inside a dataflow region.
  bool in_region = false;
  // It could do something else than wait, and has been told to.
  bool has_alternative = false;
  bool nudged = false;

  // The rest is for tasks. A held one sleeps, since its arguments are stale.
  bool held = false;
  bool has_values = false;
  bool has_pointers = false;
  bool is_renewed = false;
  Order order = Order::kNone;
  CondVar wake;
};

// A compute unit. The design's mutex guards `launched` and `tasks`.
struct Unit {
  struct Port {
    uint32_t id;
    // A kernel takes the address of this for that of an hls::stream.
    Stream* stream;
  };

  // Whether its kernel is running, or would if it could.
  bool is_active() const { return free_running || launched; }

  uint32_t index = 0;
  std::string name;
  bool free_running = false;
  std::vector<Port> ports;
  Actor* main = nullptr;
  std::atomic<bool> has_tasks = false;
  bool launched = false;
  std::vector<Actor*> tasks;
};

// The compute units of this worker, and the streams between them. It puts their
// threads to sleep and wakes them, and notices when they are stuck. Between
// launches they all sleep. Thread-safe.
class Design {
 public:
  // Call it once: after libraries have started their threads, and before any
  // kernel's code runs.
  static void Create(const wire::Setup& setup);
  static Design& Get() { return *instance_; }

  Unit& unit(size_t index) { return units_[index]; }
  // Whether streams between its units may hold words.
  bool has_state() const { return has_links_; }
  bool has_launches() const { return launches_ > 0; }
  Stream& FindPipe(const std::string& name, size_t depth, size_t word_size);

  // Sleeps until one of the waits is over, or the actor has an order. Returns
  // true if the actor should take its alternative instead.
  bool Sleep(Actor& actor, std::vector<Wait> waits, bool has_alternative);
  // As Sleep(), for an actor that polls. It returns soon, as the actor may have
  // other work.
  bool Pause(Actor& actor, std::vector<Wait> waits, bool has_alternative);
  // Wakes whoever sleeps at that side of the stream.
  void Wake(Stream& stream, Side side);

  void BeginLaunch(Unit& unit);
  void EndLaunch(Unit& unit);

  void AddTask(Actor& task);
  // Returns when the task and the others of its unit have done what they can,
  // and the task sleeps. Only the unit's main actor may call it.
  void HoldTask(Actor& task);
  void ReleaseTask(Actor& task, ActorState::Order order);
  void RemoveTask(Actor& task);

  Mutex& mutex() ABSL_LOCK_RETURNED(mutex_) { return mutex_; }

 private:
  explicit Design(const wire::Setup& setup);

  void Doze(Actor& actor, Instant until) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool MustRest(Instant now) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Looks whether a launched unit is stuck, and helps it on or fails it.
  void Judge(Unit& unit) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Settle(Unit& unit) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void AwaitHeldTasks(const Unit& unit) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  size_t CountThreads() const;
  bool HasOtherThreads() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  static inline Design* instance_ = nullptr;

  const Span stream_timeout_;
  // The folder of this process's threads, which confinement will hide.
  const Descriptor threads_;
  // The main thread, and any that a library started.
  const size_t first_threads_;
  std::deque<Unit> units_;
  std::atomic<bool> has_links_ = false;

  Mutex mutex_;
  // Changed with the mutex held.
  std::atomic<size_t> launches_ = 0;
  // When a launch last began or ended.
  Instant last_launch_ ABSL_GUARDED_BY(mutex_);
  Instant last_judged_ ABSL_GUARDED_BY(mutex_);
  // The start of the last stall that the log was told of.
  Instant reported_stall_ ABSL_GUARDED_BY(mutex_);
  // Each with its size of word.
  std::map<std::string, std::pair<Stream*, size_t>> pipes_
      ABSL_GUARDED_BY(mutex_);
};

}  // namespace polaris::server::emulated

#endif  // SERVER_DEVICE_EMULATED_WORKER_STREAMS_DESIGN_H_
