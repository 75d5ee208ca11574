#ifndef CLIENT_COMPAT_OPERATION_H_
#define CLIENT_COMPAT_OPERATION_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <type_traits>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/numeric/int128.h"
#include "client/compat/runtime.h"

namespace polaris::compat {

// A number for one of the shipped kernels, as the bytes of the type that
// kernels/kernels.h gives it. The daemon would convert a plain number to the
// type in the xclbin, which Vitis may have changed.
template <typename T>
Argument BytesOf(std::type_identity_t<T> number) {
  return Argument::Bytes(&number, sizeof(number));
}

// One call of polaris.h that takes device pointers. It turns them into
// locations, and keeps mapped memory coherent around the work. Failures throw
// polaris::Error.
class Operation {
 public:
  // A number of bytes, wide enough that products of sizes cannot wrap.
  using Bytes = absl::uint128;
  // From a pointer to the end of its block.
  static constexpr Bytes kRest = absl::Uint128Max();

  explicit Operation(std::shared_ptr<Context> context);
  explicit Operation(const PolarisContext* visible);

  bool pipelined() const { return context_->pipelined; }
  const Device& device() const { return context_->device; }

  // For a copy, whose pointers may be on other daemons of the pool.
  void AllowOtherDaemons() { any_daemon_ = true; }

  // The work touches at most `size` bytes from `pointer`. `name` is for
  // messages.
  Location Input(const char* name, const void* pointer, Bytes size);
  Location Output(const char* name, const void* pointer, Bytes size);

  // Whether these bytes meet an output that was named before.
  bool MeetsOutput(const void* pointer, Bytes size) const;

  // As Input(), but if the bytes meet an output, the work gets a copy of them
  // instead, so that it cannot read what it has just written.
  Location StableInput(const char* name, const void* pointer, Bytes size);

  // Whether mapped memory is among the inputs, which Run() does not bring back.
  bool HasMappedInput() const;
  // For the work to call, if it may have written the inputs after all.
  void TreatInputsAsOutputs();

  // Call one of these once, after all pointers have been named.
  void Run(absl::FunctionRef<void(Queue&)> work);
  // For one command that returns no data, and that the daemon will not refuse.
  // Under POLARIS_PIPELINE, it may only be queued.
  void Defer(absl::FunctionRef<polaris_error_t*(polaris_queue_t*, int mode,
                                                polaris_event_t**)>
                 command);
  // With `checked`, the kernel's size rule is known to be met, or may fail
  // later. `then` runs after a launch that waited, while mapped memory is still
  // held.
  void Launch(
      const char* kernel, const std::vector<Argument>& arguments, bool checked,
      absl::FunctionRef<void()> then = [] {});
  // Waits for the context's queued calls, from all threads, and for the daemon.
  void Synchronize();

 private:
  struct Range {
    const void* pointer;
    Target target;
    uint64_t size;
    bool written;
  };
  struct Snapshot {
    Location source;
    Buffer copy;
  };

  Location Add(const char* name, const void* pointer, Bytes size, bool written);
  void Do(Work work, bool defer);
  void DoCoherently(Queue& queue, absl::FunctionRef<void()> work);

  const std::shared_ptr<Context> context_;
  // Empty if the context is pipelined, since its thread then has a queue.
  std::optional<Queue> queue_;
  bool any_daemon_ = false;
  std::vector<Range> ranges_;
  std::vector<Snapshot> snapshots_;
};

}  // namespace polaris::compat

#endif  // CLIENT_COMPAT_OPERATION_H_
