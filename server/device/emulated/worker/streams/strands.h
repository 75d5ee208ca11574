#ifndef SERVER_DEVICE_EMULATED_WORKER_STREAMS_STRANDS_H_
#define SERVER_DEVICE_EMULATED_WORKER_STREAMS_STRANDS_H_

#include <ucontext.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "server/device/emulated/worker/stack.h"
#include "server/device/emulated/worker/streams/stream.h"

// One pass through a dataflow region.
struct polaris_region {
  // How many of its stages have a strand and have not ended.
  size_t unfinished = 0;
  // The stage of the enclosing region.
  uint64_t outer_stage = 0;
};

namespace polaris::server::emulated {

// The stacks among which one thread takes turns: its own, and one for each
// dataflow stage that has begun and not ended. Stages run in turn, each to its
// end, for as long as they can. Not thread-safe.
class Strands {
 public:
  // `stall` is called while no strand can go on. It waits until one of Waits()
  // may be over, or calls StartLaterStage().
  explicit Strands(std::function<void()> stall);
  ~Strands();

  // Returns when the stage has ended, or after StartLaterStage().
  void Run(polaris_region& region, uint64_t stage, void (*function)(void*),
           void* closure);
  void Join(const polaris_region& region);
  // Returns when the wait is over.
  void Await(Wait wait);
  // Lets each other strand that can go on have a turn.
  void Yield();

  // Lets the innermost region that has an unfinished stage go on to its next.
  bool CanStartLaterStage() const;
  void StartLaterStage();

  std::vector<Wait> Waits() const;
  // The number of the stage that the running strand is in.
  uint64_t& stage() { return current_->stage; }

 private:
  struct Strand {
    enum class State { kReady, kWaiting, kRunsStage, kJoining, kEnded };

    bool CanGoOn() const;

    State state = State::kReady;
    // For kWaiting and kJoining.
    std::optional<Wait> wait;
    const polaris_region* joined = nullptr;
    uint64_t stage = 0;
    ucontext_t context = {};
    // The rest is for stages. `starter` is null once it has gone on.
    Strand* starter = nullptr;
    polaris_region* region = nullptr;
    void (*function)(void*) = nullptr;
    void* closure = nullptr;
    Stack* stack = nullptr;
  };

  static void RunStages();
  Strand& TakeSpare();
  // Returns when the running strand can go on.
  void Schedule();
  void SwitchTo(Strand& next);

  const std::function<void()> stall_;
  std::vector<std::unique_ptr<Strand>> all_;
  // Those that have not ended, the oldest first, and the others.
  std::vector<Strand*> active_;
  std::vector<Strand*> spare_;
  Strand* current_;
};

}  // namespace polaris::server::emulated

#endif  // SERVER_DEVICE_EMULATED_WORKER_STREAMS_STRANDS_H_
