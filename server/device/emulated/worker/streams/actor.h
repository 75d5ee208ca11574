#ifndef SERVER_DEVICE_EMULATED_WORKER_STREAMS_ACTOR_H_
#define SERVER_DEVICE_EMULATED_WORKER_STREAMS_ACTOR_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "base/clock.h"
#include "server/device/emulated/worker/streams/design.h"
#include "server/device/emulated/worker/streams/strands.h"
#include "server/device/emulated/worker/streams/stream.h"

namespace polaris::server::emulated {

// Thrown in a task's thread when it has an order.
struct TaskInterrupted {};

// A thread that uses streams. Only that thread may call it, but for state() and
// the constant properties. Each `place` is a return address in the kernel.
class Actor {
 public:
  enum class Role {
    // It runs a unit's kernel.
    kMain,
    kTask,
    // Any other thread. It has no unit.
    kOther,
  };

  Actor(Unit* unit, Role role);

  static Actor& OfThisThread() {
    return current_ != nullptr ? *current_ : ForOtherThread();
  }
  void AdoptThisThread() { current_ = this; }

  Unit* unit() const { return unit_; }
  bool is_task() const { return role_ == Role::kTask; }
  // Whether it runs a kernel that a host starts.
  bool is_launched() const { return role_ == Role::kMain && !repeats_; }
  bool repeats() const { return repeats_; }
  ActorState& state() { return state_; }

  void Read(Stream& stream, void* word, size_t size, const void* place);
  void Write(Stream& stream, const void* word, size_t size, const void* place);
  bool Poll(Stream& stream, Side side, const void* place);
  size_t SizeOf(Stream& stream, const void* place);
  // Whether the stream takes any number of words from this actor.
  bool IsUnbounded(const Stream& stream) const;
  void Close(Stream& stream);

  void BeginLaunch();
  void EndLaunch();
  // Call these around each call of a task's or free-running kernel's function.
  void BeginRound();
  void EndRound();
  // Notes that this round has started a task.
  void NoteTask() { started_task_ = true; }
  // Whether this round has moved a word. Also for a thread that holds the task.
  bool has_moved_words() const { return moved_; }
  // Returns only by throwing TaskInterrupted.
  [[noreturn]] void SleepForGood();

  polaris_region* EnterRegion();
  void NextStage() { strands_.stage() = ++clock_; }
  void RunStage(polaris_region& region, void (*function)(void*), void* closure);
  void JoinStages(const polaris_region& region) { strands_.Join(region); }
  void LeaveRegion(polaris_region* region);
  bool in_region() const { return open_regions_ > 0; }

  // For the design: when it last rested between polls.
  Instant last_rest;

 private:
  static Actor& ForOtherThread();

  void NoteUse(Stream& stream, bool is_read, const void* place);
  void NoteMove(const Stream& stream);
  void NoteMiss(Stream& stream, Side side, const void* place);
  void NoteEarlyPoll(Stream& stream, const void* place);
  void CheckNotFedTooLate(Stream& stream);
  // Whether only this actor could end the waits.
  bool IsAlone(const std::vector<Wait>& waits) const;
  // Waits while no strand can go on.
  void Stall();
  void PauseBetweenPolls();
  void ObeyOrder();

  static inline thread_local Actor* current_ = nullptr;

  Unit* const unit_;
  const Role role_;
  // It calls one function again and again.
  const bool repeats_;
  ActorState state_;
  Strands strands_;

  // Polls in vain since a word last moved, and the streams of the latest.
  uint64_t misses_ = 0;
  std::vector<Wait> polled_;

  // What this round has done.
  bool used_streams_ = false;
  bool moved_ = false;
  bool moved_for_others_ = false;
  bool started_task_ = false;
  uint64_t idle_rounds_ = 0;
  // The read with which each round so far began. Its stream is null before the
  // first round.
  Wait first_read_;
  bool rounds_begin_alike_ = true;

  // Numbers the stages and the entries into regions.
  uint64_t clock_ = 0;
  size_t open_regions_ = 0;
  uint64_t outermost_entry_ = 0;
  std::vector<std::weak_ptr<Stream>> polled_too_early_;
};

}  // namespace polaris::server::emulated

#endif  // SERVER_DEVICE_EMULATED_WORKER_STREAMS_ACTOR_H_
