#ifndef CLIENT_SESSION_SESSION_H_
#define CLIENT_SESSION_SESSION_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "client/host_memory/host_heap.h"
#include "client/queue/queue_pool.h"
#include "client/session/link.h"
#include "client/session/listed_device.h"

namespace polaris::internal {

// A session with one daemon: its link, its queues, its host memory, and what is
// known of the daemon's devices. Thread-safe.
class Session {
 public:
  // By the daemon's own numbers.
  using Devices = std::shared_ptr<const std::vector<ListedDevice>>;

  // The session ends with the last reference, or at exit.
  static absl::StatusOr<std::shared_ptr<Session>> Open(
      const std::vector<Endpoint>& endpoints, const Settings& settings,
      absl::Time deadline);

  Link& link() const { return *link_; }
  QueueContext& queue_context() { return context_; }
  QueuePool& queues() { return queues_; }
  const std::shared_ptr<HostHeap>& host_heap() const { return host_heap_; }
  // Unique in the process.
  uint64_t id() const { return id_; }
  // For a Location. Its upper half tells the daemons of a pool apart, and its
  // lower half their sessions.
  uint64_t daemon() const { return daemon_; }
  static bool IsSameDaemon(uint64_t a, uint64_t b) {
    return (a ^ b) >> 32 == 0;
  }
  // The session with that daemon(), or null if it is gone.
  static std::shared_ptr<Session> Find(uint64_t daemon);

  // Fails if the daemon is too old for reservations, registers and addresses.
  absl::Status CheckCanReserve() const;

  // As they were last listed.
  Devices devices();
  absl::StatusOr<Devices> ListDevices();
  // The failure to find this device among those last listed.
  absl::Status NoSuchDevice(int id);
  absl::Status InjectFault(const v1::InjectFaultRequest& request);

  // Returns the handle. If memory is short, it waits for earlier calls of
  // FreeAsync() and tries again.
  absl::StatusOr<uint64_t> Malloc(const v1::MallocRequest& request);
  // Returns the address of the buffer's first byte.
  absl::StatusOr<uint64_t> FixAddress(const v1::FixAddressRequest& request);

  // Commands that free these buffers, once no queued command uses them.
  std::vector<CommandPtr> MakeFrees(std::vector<uint64_t> handles);
  absl::Status Free(uint64_t handle);
  // Such frees have a queue of their own, and so happen in order.
  absl::StatusOr<CommandPtr> FreeAsync(uint64_t handle);

 private:
  explicit Session(std::unique_ptr<Link> link);
  ~Session();

  static void CloseAll();
  // Runs one command on an idle queue.
  absl::Status Run(const CommandPtr& command);

  const std::unique_ptr<Link> link_;
  const std::unique_ptr<SessionTrace> trace_;
  const std::shared_ptr<HostHeap> host_heap_;
  const uint64_t id_;
  const uint64_t daemon_;
  QueueContext context_;
  QueuePool queues_{context_};

  Mutex mutex_;
  Devices devices_ ABSL_GUARDED_BY(mutex_);
  // Why there are no devices, if there are none.
  std::string absence_ ABSL_GUARDED_BY(mutex_);
  // Null until the first FreeAsync(), and then never replaced.
  QueuePool::Queue frees_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace polaris::internal

#endif  // CLIENT_SESSION_SESSION_H_
