#ifndef CLIENT_REMOTE_CONNECTION_H_
#define CLIENT_REMOTE_CONNECTION_H_

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/address.h"
#include "client/remote/channel.h"
#include "client/remote/settings.h"
#include "polaris/client.h"
#include "polaris/v1/accelerator.pb.h"

namespace polaris::internal {

// A session with one daemon, kept alive by a heartbeat. Thread-safe. A status
// of NOT_FOUND means that the session is lost, which is for good.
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
      const Address& address, const Settings& settings, absl::Time deadline);

  const Settings& settings() const { return settings_; }
  const v1::Limits& limits() const { return granted_.limits(); }
  // As they were last listed.
  Devices devices();
  absl::StatusOr<Devices> ListDevices(absl::Time deadline);
  absl::Status InjectFault(const v1::InjectFaultRequest& request);

  // Fails if the session is known to be lost.
  absl::Status Check();
  // As Check(), but also looks whether the daemon has hung up.
  absl::Status Probe();
  // What to report for the status of a call. It may find the session lost.
  absl::Status Explain(const absl::Status& status);

  // An idle lane, as long as `spare` others could still be made.
  absl::StatusOr<LaneLease> TakeLane(uint64_t spare);

  // For lanes.
  uint64_t NewQueueId() { return ++queue_ids_; }
  std::unique_ptr<Stream> OpenSubmit();
  // Runs `use` on a new call of `method`. Such calls have a connection of their
  // own, so that heartbeats and small commands do not wait behind bulk data.
  absl::Status WithBulkStream(absl::string_view method,
                              absl::FunctionRef<absl::Status(Stream&)> use);

 private:
  // More would gain nothing, and each counts against the daemon's limits.
  static constexpr int kBulkStreams = 32;

  Connection(std::string server, Settings settings);
  ~Connection();
  absl::Status Start(const Address& address, absl::Duration lease,
                     absl::Time deadline);
  void Beat();
  // Keeps the first reason, and makes all calls in flight fail.
  absl::Status Lose(absl::string_view reason);
  void Close();
  static void CloseAll();

  const std::string server_;
  const Settings settings_;
  std::unique_ptr<Channel> control_;
  std::unique_ptr<Channel> bulk_;
  v1::OpenSessionResponse granted_;
  std::atomic<uint64_t> queue_ids_ = 0;

  std::mutex mutex_;
  std::condition_variable became_lost_;
  std::condition_variable bulk_stream_ended_;
  int bulk_streams_ = 0;
  absl::Status lost_;
  Devices devices_;
  std::vector<std::unique_ptr<Lane>> idle_lanes_;
  uint64_t lanes_ = 0;
  std::thread heartbeat_;
};

}  // namespace polaris::internal

#endif  // CLIENT_REMOTE_CONNECTION_H_
