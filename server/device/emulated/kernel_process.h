#ifndef SERVER_DEVICE_EMULATED_KERNEL_PROCESS_H_
#define SERVER_DEVICE_EMULATED_KERNEL_PROCESS_H_

#include <sys/types.h>

#include <atomic>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/clock.h"
#include "base/descriptors.h"
#include "base/mutex.h"
#include "server/device/device.h"
#include "server/device/emulated/kernel_output.h"
#include "server/device/emulated/staging_area.h"
#include "server/device/emulated/worker_protocol.h"

namespace polaris::server::emulated {

// A polaris-worker process, or "worker", which runs the packed kernels of a
// WorkerPlan. It dies with this object, and with the thread that made it.
// Nothing that it sends is trusted. Its units may have launches at the same
// time, one each. A failure's message says what the kernel did, with no
// subject, as in "crashed on a null pointer".
class KernelProcess {
 public:
  // What watches over the process while a call waits for it.
  struct Supervision {
    // Null to drop what the process prints.
    KernelOutput* output;
    // The call gives up, with CANCELLED, once this is readable.
    int stop;
    // Gets the bytes of memory that the process has to itself, every few
    // milliseconds and at the end of all but brief launches. A failure ends the
    // process.
    absl::FunctionRef<absl::Status(uint64_t)> check_memory;
    // The call also gives up then.
    Instant deadline = Instant::max();
  };

  // `code` has a file with the module of each unit. Returns once it is loaded.
  static absl::StatusOr<std::unique_ptr<KernelProcess>> Spawn(
      const wire::Setup& setup, std::span<const int> code,
      const Supervision& supervision);
  ~KernelProcess();

  // Hands a launch to the process, and does not wait. `kernel` and `launch`
  // must last until Finish() has returned.
  void Begin(size_t unit, const xclbin::Kernel& kernel, const Launch& launch);
  // Waits for the launch's end until `deadline`. If this returns true, the
  // launch has succeeded and Finish() will not wait.
  bool SucceedsBy(Instant deadline, size_t unit,
                  const Supervision& supervision);
  // Returns once the kernel's writes are in the banks and its output is in the
  // log. A failure ends the process, and so the launches on its other units.
  absl::Status Finish(size_t unit, const xclbin::Kernel& kernel,
                      const Launch& launch, const Supervision& supervision);

  // After Finish() has succeeded: how long the launch took, as the process
  // claims.
  Span TimeOfLaunch(size_t unit) const {
    return Span(ports_[unit].answer->reply->nanoseconds);
  }

  bool has_ended() const;
  // Whether static variables or streams may hold something.
  bool has_state() const { return has_state_; }
  // Why the process is not fully confined, or nothing.
  const std::string& confinement_gaps() const { return confinement_gaps_; }

 private:
  struct Answer {
    // OK if the process replied or died.
    absl::Status watched;
    std::optional<wire::Reply> reply = {};
    std::string text = {};

    bool is(wire::Reply::Kind kind) const {
      return reply && reply->kind == kind;
    }
  };

  // For the launch on one unit.
  struct Port {
    std::string name;
    bool has_streams = false;
    Descriptor socket;
    StagingArea staging;
    Instant began;
    // How long launches have run since the memory was checked at the end of
    // one.
    Span unchecked_time = {};
    // These are set once the launch has ended.
    std::optional<Answer> answer;
    std::optional<StagingArea::Overrun> overrun;
  };

  KernelProcess() = default;

  absl::Status Execute(const wire::Setup& setup, std::span<const int> code);
  absl::Status ReceiveStatm(const Supervision& supervision);
  // Records the launch's end, and collects what it wrote.
  static void TakeAnswer(Port& port, Answer answer);
  Answer Await(Port& port, const Supervision& supervision);
  // Does not wait. Returns nothing if no answer has come and the process lives.
  std::optional<Answer> Receive(Port& port, const Supervision& supervision);
  // Returns once the process has sent something or died, or must stop.
  absl::Status Watch(const Port& port, const Supervision& supervision);
  // Runs the launch again to find where it overran a buffer.
  std::string FindOverrun(Port& port, const xclbin::Kernel& kernel,
                          const Launch& launch, size_t region, Span time,
                          const Supervision& supervision);
  // Ends the process, and returns the failure of the launch on `unit`.
  // `overrun` is what the launch's canaries showed.
  absl::Status Fail(size_t unit, const Answer& answer,
                    const absl::Status& overrun, KernelOutput* output);
  // The bytes of the process's heap, stack and statics that have been touched.
  uint64_t PrivateMemory() const;
  // Passes on what the kernel has printed. Returns false if there was nothing.
  bool ReadOutput(KernelOutput* output) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Kills the process, and returns its wait status.
  std::optional<int> End() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  std::deque<Port> ports_;
  Descriptor pipe_;
  // The process's /proc/PID/statm, once it has sent that.
  Descriptor statm_;
  std::string confinement_gaps_;
  std::atomic<bool> has_state_ = false;

  mutable Mutex mutex_;
  // 0 once it has ended.
  pid_t pid_ ABSL_GUARDED_BY(mutex_) = 0;
  // What the launches on other units are told of the first failure.
  std::string cause_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace polaris::server::emulated

#endif  // SERVER_DEVICE_EMULATED_KERNEL_PROCESS_H_
