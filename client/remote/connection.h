#ifndef CLIENT_REMOTE_CONNECTION_H_
#define CLIENT_REMOTE_CONNECTION_H_

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "client/remote/host_heap.h"
#include "client/remote/link.h"
#include "client/remote/pending_frees.h"
#include "client/remote/piece_limit.h"
#include "client/remote/task.h"
#include "client/remote/window.h"
#include "polaris/types.h"

namespace polaris::internal {

// What the objects of one Client share for one daemon: the session, its lanes,
// and what is known of the devices, by their `index`. Thread-safe.
class Connection {
 public:
  // Gives a lane back to its connection, which must still exist.
  struct LaneReturner {
    void operator()(Lane* lane) const;
    Connection* connection;
  };
  using LaneLease = std::unique_ptr<Lane, LaneReturner>;
  using Devices = std::shared_ptr<const std::vector<DeviceInfo>>;

  // The session ends with the last reference, or at exit.
  static absl::StatusOr<std::shared_ptr<Connection>> Open(
      const std::vector<Peer>& peers, const Settings& settings,
      absl::Time deadline);

  Link& link() const { return *link_; }
  const std::shared_ptr<HostHeap>& host_heap() const { return host_heap_; }
  const Settings& settings() const { return link_->settings(); }
  const v1::Limits& limits() const { return link_->limits(); }
  // Tells the daemons of a pool apart, in a Location.
  uint64_t daemon() const { return daemon_; }

  // As they were last listed.
  Devices devices();
  absl::StatusOr<Devices> ListDevices();
  // The failure to find this device among those last listed.
  absl::Status NoSuchDevice(int id);
  absl::Status InjectFault(const v1::InjectFaultRequest& request);

  // Waits for the queued commands that use the buffer first.
  absl::Status Free(uint64_t handle);
  PendingFrees& pending_frees() { return pending_frees_; }

  // The pipelines that may have tasks which nobody waits for.
  void Enlist(std::shared_ptr<Pipeline> pipeline);
  void Delist(const Pipeline& pipeline);
  // From each of them, the last such task that uses one of these buffers.
  std::vector<TaskPtr> LastUses(std::vector<uint64_t> handles);
  // What their tasks cost, all together.
  std::atomic<uint64_t>& queued_bytes() { return queued_bytes_; }

  // An idle lane, as long as `spare` others could still be made.
  absl::StatusOr<LaneLease> TakeLane(uint64_t spare);
  // The number of a new queue for a lane that leaves its own, if any is left.
  std::optional<uint64_t> TakeSpareQueue();

  // Runs `copy` once few enough others are running.
  absl::Status WithRoomForBulk(absl::FunctionRef<absl::Status()> copy);
  // The most that one streamed download asks for. See copies.cc.
  PieceLimit& download_limit() { return download_limit_; }
  Window& window(bool upload) {
    return upload ? upload_window_ : download_window_;
  }

 private:
  // More would gain nothing, and each counts against the daemon's limits.
  static constexpr int kBulkStreams = 32;
  static constexpr uint64_t kSpareQueues = 16;

  explicit Connection(std::unique_ptr<Link> link);
  ~Connection();
  static void CloseAll();
  std::vector<std::shared_ptr<Pipeline>> pipelines();
  void FinishQueuedWork();

  const std::unique_ptr<Link> link_;
  const std::shared_ptr<HostHeap> host_heap_ = std::make_shared<HostHeap>();
  const uint64_t daemon_ = std::hash<std::string>()(link_->server());
  PendingFrees pending_frees_;
  PieceLimit download_limit_;
  Window upload_window_;
  Window download_window_;
  std::atomic<uint64_t> queued_bytes_ = 0;

  std::mutex mutex_;
  std::condition_variable bulk_stream_ended_;
  int bulk_streams_ = 0;
  Devices devices_;
  // Why there are none.
  std::string absence_;
  std::vector<std::unique_ptr<Lane>> idle_lanes_;
  std::vector<std::shared_ptr<Pipeline>> pipelines_;
  uint64_t lanes_ = 0;
  // That lanes have left. Each still counts against the daemon's limit.
  uint64_t left_queues_ = 0;
};

}  // namespace polaris::internal

#endif  // CLIENT_REMOTE_CONNECTION_H_
