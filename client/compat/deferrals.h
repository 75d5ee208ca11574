// POLARIS_PIPELINE=1: calls of polaris.h that return no data are queued.
#ifndef CLIENT_COMPAT_DEFERRALS_H_
#define CLIENT_COMPAT_DEFERRALS_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "client/compat/objects.h"

namespace polaris::compat {

// Keeps the results what they would be if each call had waited. Each thread has
// a queue for each device, so its calls stay in order, and threads still run
// side by side. A call also waits for those of other queues that wrote its
// blocks, or read the blocks that it writes. Thread-safe. Failures throw
// polaris::Error.
//
// After a failure, a queue skips calls until its own thread has been told. That
// another thread was told excuses only the calls on which its call depended.
// The failure is dropped sooner only if no context and no block is left that a
// skipped call could mislead about.
class Deferrals {
 public:
  // Past this many busy queues, calls wait as usual.
  static constexpr size_t kMostQueues = 64;

  // Never used twice, unlike a context's address.
  using ContextId = uint64_t;

  struct Use {
    // The block's first address.
    uintptr_t block;
    bool written;
  };

  // With `defer`, what `work` does to its queue is only queued.
  void Run(const Device& device, ContextId context, std::span<const Use> uses,
           bool defer, absl::FunctionRef<void(Queue&)> work);

  // For a block that is being freed.
  void Forget(uintptr_t block);
  // Frees a buffer once the queued calls that use it have ended.
  void Free(const Device& device, ContextId context, Buffer buffer);
  // Waits for the buffers of this device's session that Free() was given.
  void AwaitFrees(const Device& device);

  // Both wait for the context's calls, and throw the first failure that is
  // still news. Close() is for a caller that cannot pass that on, so it excuses
  // nothing.
  void Synchronize(ContextId context);
  void Close(ContextId context);

  // Lets go of the idle queues, and so of their sessions. Waits for no call.
  void DropIdle();
  // Gives up the sessions with this server, and their queued calls.
  void Abandon(std::string_view server);

 private:
  // As a thread's number, it marks a queue of frees.
  static constexpr uint64_t kNoThread = 0;

  struct Strand {
    uint64_t thread;
    Device device;
    Queue queue;
    Event last{};
    // Each context's last call, until the context has been told of its failure.
    std::map<ContextId, Event> calls{};
  };
  struct Lease {
    size_t index = kMostQueues;
    // Null if all are busy.
    std::shared_ptr<Strand> strand;
  };
  struct Touch {
    size_t strand;
    ContextId context;
    bool written;
    Event event;
  };

  Lease Take(uint64_t thread, const Device& device);
  absl::Status Await(ContextId context);

  // These need the lock.
  //
  // Whether it skips calls for a failure that no longer concerns anyone.
  bool IsSpent(size_t strand) const;
  // Whether its place is vacant, or it is of no more use to anyone.
  bool IsDead(size_t strand) const;
  bool IsIdle(size_t strand) const;

  std::mutex free_mutex_;
  std::mutex mutex_;
  // Null where one was dropped.
  std::vector<std::shared_ptr<Strand>> strands_;
  // For each block, each strand's last write, and its last read since.
  absl::flat_hash_map<uintptr_t, std::vector<Touch>> touches_;
};

// Whether the daemon is sure to accept this launch, but for its size rule, and
// it can change nothing but its buffers. If not, the launch should wait, so
// that the daemon refuses it at once and in its own words.
bool CanDefer(const Device& device, std::string_view kernel,
              const std::vector<Argument>& arguments);

}  // namespace polaris::compat

#endif  // CLIENT_COMPAT_DEFERRALS_H_
