#ifndef CLIENT_REMOTE_LINK_H_
#define CLIENT_REMOTE_LINK_H_

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "client/remote/channel.h"
#include "client/remote/round_trip.h"
#include "client/remote/trace.h"
#include "polaris/v1/accelerator.pb.h"

namespace polaris::internal {

// Whether a call's status may come from its connection, not from its command.
// A token that has been replaced counts, since reconnecting rereads it.
bool MayBeBreak(const absl::Status& status);
// Whether the daemon refused a call as it opened, and so read none of it.
bool WasTurnedAway(const absl::Status& status);

// A session, and the two connections that carry it: one for commands, and one
// for bulk data, so that heartbeats and small commands do not wait behind that.
// A thread renews the lease and, within it, replaces the first connection when
// it breaks or goes silent. Thread-safe. A status of NOT_FOUND means that the
// session is lost, which is for good.
class Link {
 public:
  // With the first of `peers` that gives a session.
  static absl::StatusOr<std::unique_ptr<Link>> Open(
      const std::vector<Peer>& peers, const Settings& settings,
      absl::Time deadline);
  ~Link() { Close(); }

  const std::string& server() const { return server_; }
  const Settings& settings() const { return settings_; }
  const std::string& session() const { return granted_.session(); }
  const v1::Limits& limits() const { return granted_.limits(); }
  absl::Duration lease() const {
    return absl::Milliseconds(granted_.lease_ms());
  }
  // For how long a connection that has been asked something may be silent.
  absl::Duration patience();

  RoundTrip& round_trip() { return round_trip_; }
  // Null unless the session is traced.
  Timeline* timeline() const { return timeline_.get(); }

  // Whether Control() and Bulk() would wait.
  bool reconnecting();
  // Fails if the session is known to be lost.
  absl::Status Check();
  // As Check(), but if the daemon has hung up, it waits to learn what that
  // means.
  absl::Status Verify();

  // Both wait while the session is being reconnected.
  absl::StatusOr<std::shared_ptr<Channel>> Control();
  absl::StatusOr<std::shared_ptr<Channel>> Bulk();

  // Takes the status of a call on either, and has the connection replaced if it
  // may be at fault. Fails if the session is lost.
  absl::Status Report(Channel& channel, const absl::Status& status);

  // Has each new connection repeat an acknowledgement that no command follows.
  void KeepAcknowledging(uint64_t queue, uint64_t sequence);

  // Keeps the first reason, and makes all calls in flight fail.
  absl::Status Lose(absl::string_view reason);
  // Ends the session, or within a few seconds leaves that to the lease.
  void Close();

 private:
  Link(const Peer& peer, const Settings& settings);

  // From the files; or as last read, if they cannot be read just now.
  absl::StatusOr<Credentials> LoadCredentials();
  // One try at a connection for commands, on which `greet` must succeed. Fails
  // as Probe() does, or with the daemon's refusal.
  absl::Status Connect(const Patience& patience, bool probe_first,
                       absl::FunctionRef<absl::Status(Channel&)> greet);
  absl::Status OpenSession(absl::Time deadline);
  void OpenWatch(Channel& channel);
  absl::Status LoseWith(absl::string_view message);
  absl::Status LoseAsTheDaemonSays(const absl::Status& status);

  // These are for the keeper's thread.
  void Keep();
  // Returns false if the connection must be replaced.
  bool Beat(Channel& channel);
  void FollowTokenFile(Channel& channel);
  void Reconnect(Channel& broken);
  absl::Status Resume(Channel& channel, const std::string& old_token,
                      const Patience& patience);

  const Peer peer_;
  const std::string server_;
  const Settings settings_;
  const std::unique_ptr<Timeline> timeline_ = Timeline::Open(server_);
  v1::OpenSessionResponse granted_;
  RoundTrip round_trip_;
  // A Submit stream with no commands. Its status says why the session ended,
  // even when the daemon is gone by the time that anyone asks.
  std::unique_ptr<Stream> watch_;
  std::thread keeper_;
  // Whether no heartbeat has been answered since one went unanswered.
  bool stalled_ = false;

  std::mutex mutex_;
  std::condition_variable changed_;
  absl::Status lost_;
  absl::StatusOr<Credentials> credentials_;
  // While `up_` is false, this is broken or still on trial.
  std::shared_ptr<Channel> control_;
  bool up_ = false;
  // Whether the last try at reconnecting was turned away.
  bool refused_ = false;
  std::shared_ptr<Channel> bulk_;
  absl::Duration patience_;
  // When the keeper last tried to renew the lease.
  absl::Time awake_at_;
  std::map<uint64_t, uint64_t> acknowledged_;
};

// Paces the repeats of something that keeps failing though the session lives.
class Retries {
 public:
  explicit Retries(Link& link) : link_(link) {}

  // Pauses before the next try. If there has been no progress for long, it
  // gives the session up instead, since the command may or may not have run.
  absl::Status Next(const absl::Status& failure);
  // As Next(), but it never gives up.
  absl::Status WaitForRoom();
  void Progress() { failures_ = 0; }
  int failures() const { return failures_; }

 private:
  Link& link_;
  int failures_ = 0;
  absl::Time since_;
};

}  // namespace polaris::internal

#endif  // CLIENT_REMOTE_LINK_H_
