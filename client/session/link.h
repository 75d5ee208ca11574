#ifndef CLIENT_SESSION_LINK_H_
#define CLIENT_SESSION_LINK_H_

#include <array>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "base/mutex.h"
#include "client/transport/carrier.h"
#include "client/transport/round_trip.h"
#include "polaris/v1/accelerator.pb.h"

namespace polaris::internal {

// Keeps a session alive, and connected to its daemon. A heartbeat thread renews
// the lease. When the connection for commands breaks or goes silent, that
// thread makes a new one, and keeps trying for as long as the lease lasts. If
// it cannot, the session is lost. Bulk connections are made again on demand.
// Thread-safe.
class Link final : public Carrier {
 public:
  // Opens a session with the first of `endpoints` that gives one. With
  // `timing`, results say when the daemon ran their commands.
  static absl::StatusOr<std::unique_ptr<Link>> Open(
      const std::vector<Endpoint>& endpoints, const Settings& settings,
      bool timing, absl::Time deadline);
  ~Link() override { Close(); }

  const std::string& server() const { return server_; }
  const Settings& settings() const { return settings_; }
  const v1::OpenSessionResponse& granted() const { return granted_; }
  RoundTrip& round_trip() { return round_trip_; }

  // As Check(), but if the daemon has hung up, it waits to learn whether the
  // session can be resumed.
  absl::Status Verify();
  // Ends the session. If that takes over a few seconds, it is left to expire.
  void Close();

  absl::Status Check() override;
  absl::StatusOr<std::shared_ptr<Channel>> GetChannel(Route route) override;
  absl::StatusOr<std::shared_ptr<Channel>> GetBulkChannel(
      unsigned number) override;
  bool reconnecting() override;
  Timeouts TimeoutsFor(Route route) override;
  absl::Status Report(Channel& channel, const absl::Status& status) override;
  void RepeatAcknowledgement(uint64_t queue, uint64_t sequence) override;
  absl::Status Lose(absl::string_view reason) override;

 private:
  Link(const Endpoint& endpoint, Settings settings);

  absl::Duration lease() const {
    return absl::Milliseconds(granted_.lease_ms());
  }
  absl::Duration allowed_silence();
  // From the files; or as last read, if they cannot be read just now.
  absl::StatusOr<Credentials> LoadCredentials();
  // One try at a connection for commands, on which `first_call` must succeed.
  // Fails as Channel::ExplainFirstFailure() does.
  absl::Status Connect(const Timeouts& timeouts,
                       absl::FunctionRef<absl::Status(Channel&)> first_call);
  absl::Status OpenSession(bool timing, absl::Time deadline);
  void OpenWatch(Channel& channel);
  absl::Status LoseWith(absl::string_view message);
  absl::Status LoseAsTheDaemonSays(const absl::Status& status);

  // These run on the heartbeat thread.
  void RunHeartbeats();
  // Returns false if the connection must be replaced.
  bool SendHeartbeat(Channel& channel);
  void FollowTokenFile(Channel& channel);
  void Reconnect(Channel& broken);
  absl::Status Resume(Channel& channel, const std::string& old_token,
                      const Timeouts& timeouts);

  const Endpoint endpoint_;
  const std::string server_;
  const Settings settings_;
  v1::OpenSessionResponse granted_;
  RoundTrip round_trip_;
  std::thread heartbeat_thread_;

  // Only the heartbeat thread uses these two, once it has started.
  //
  // A Submit stream with no commands. Its status says why the session ended,
  // even when the daemon is gone by the time that anyone asks.
  std::unique_ptr<Stream> watch_;
  bool last_heartbeat_timed_out_ = false;

  Mutex mutex_;
  CondVar changed_;
  absl::Status lost_ ABSL_GUARDED_BY(mutex_);
  absl::StatusOr<Credentials> credentials_ ABSL_GUARDED_BY(mutex_);
  // While `connected_` is false, this is broken, or new and not yet proven.
  std::shared_ptr<Channel> commands_ ABSL_GUARDED_BY(mutex_);
  bool connected_ ABSL_GUARDED_BY(mutex_) = false;
  // Whether the last try at reconnecting was turned away.
  bool refused_ ABSL_GUARDED_BY(mutex_) = false;
  std::array<std::shared_ptr<Channel>, kMostCopyConnections> bulk_
      ABSL_GUARDED_BY(mutex_);
  // For how long a connection that has been asked something may be silent.
  absl::Duration allowed_silence_ ABSL_GUARDED_BY(mutex_);
  // When the heartbeat thread last ran. If that is long ago, the process was
  // stopped, as by a debugger.
  absl::Time awake_at_ ABSL_GUARDED_BY(mutex_);
  // By queue. See RepeatAcknowledgement().
  std::map<uint64_t, uint64_t> acknowledged_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace polaris::internal

#endif  // CLIENT_SESSION_LINK_H_
