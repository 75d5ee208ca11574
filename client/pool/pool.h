#ifndef CLIENT_POOL_POOL_H_
#define CLIENT_POOL_POOL_H_

#include <atomic>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/mutex.h"
#include "client/pool/device_id_map.h"
#include "client/pool/options.h"

namespace polaris::internal {

// The daemons of one Client, and its sessions with them. With a lone daemon,
// the session is opened at once and nothing is surveyed. Thread-safe. A daemon
// that has gone never holds up the use of a session with another.
class Pool {
 public:
  // By ID.
  using Devices = std::shared_ptr<const std::vector<PoolDevice>>;

  // Fails if no daemon would give a session. This and OpenDevice() first wait
  // for a name that leads only to absent daemons to get new addresses.
  static absl::StatusOr<std::shared_ptr<Pool>> Open(
      const ClientOptions& options);

  explicit Pool(PoolOptions where)
      : where_(std::move(where)),
        pooled_(where_.servers.size() > 1 || !IsLone(where_.servers[0])) {}

  // Whether the servers could lead to more than one daemon.
  bool pooled() const { return pooled_; }

  // As they were last listed.
  Devices devices();
  // Asks the daemons, for a caller that sees which device each ID names.
  absl::StatusOr<Devices> List();
  // Up to a second old, for a caller that sees only platforms and kernels.
  // Until such an ID is opened, it may trade its device for one that is alike.
  absl::StatusOr<Devices> ListRecent();

  // The device, with a session that was not known to be lost.
  absl::StatusOr<PoolDevice> OpenDevice(int id);
  // As Client::lost().
  bool Lost();

 private:
  // Whether a survey gives daemons that were silent as much time as the rest.
  enum class SilentDaemons { kWaitFor, kSkip };

  // Repeats `attempt`, for up to the options' `dns_wait`, while it fails
  // because of addresses that may be out of date.
  absl::Status RetryWhileNamesMayBeStale(
      absl::FunctionRef<absl::Status()> attempt) ABSL_LOCKS_EXCLUDED(changing_);
  absl::StatusOr<PoolDevice> OpenDeviceOnce(int id);
  // List() for a lone daemon, through its session.
  absl::StatusOr<Devices> Relist();

  // Looks the names up and asks the daemons. Fails if none would give a
  // session.
  absl::Status Refresh(SilentDaemons silent = SilentDaemons::kWaitFor)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(changing_);
  // Threads that waited while another refreshed take its result.
  absl::Status RefreshUnlessDoneSince(
      Instant time, SilentDaemons silent = SilentDaemons::kWaitFor)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(changing_);
  SilentDaemons SilentDaemonsInListing() const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(changing_);
  absl::Status Discover(SilentDaemons silent)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(changing_);
  absl::Status ConnectToLone() ABSL_EXCLUSIVE_LOCKS_REQUIRED(changing_);
  absl::Status NoSuchDevice(int id) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(changing_);
  // Opens a session for `id`. If its daemon gives none, the ID may move to
  // another device, where that cannot surprise the program.
  absl::Status Connect(int id) ABSL_EXCLUSIVE_LOCKS_REQUIRED(changing_);
  absl::Status Connect(KnownDaemon& daemon, absl::Duration timeout)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(changing_);
  // Moves a new session elsewhere if too many clients chose its daemon at once.
  void Rebalance(int id, DeviceIdMap::Move move)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(changing_);
  // Makes the present IDs those that devices() gives, and returns them.
  Devices Publish() ABSL_EXCLUSIVE_LOCKS_REQUIRED(changing_);

  const PoolOptions where_;
  const bool pooled_;
  std::atomic<Instant> listed_at_;
  // Set by a survey in which a name had addresses, but no daemon would give a
  // session. Only a survey that finds such a daemon clears it, since a name may
  // have no address between an old daemon and its successor.
  std::atomic<bool> names_may_be_stale_ = false;

  // Held across round trips. The use of an open session does not need it.
  Mutex changing_ ABSL_ACQUIRED_BEFORE(mutex_);
  DeviceIdMap ids_ ABSL_GUARDED_BY(changing_);
  Endpoint lone_endpoint_ ABSL_GUARDED_BY(changing_){};
  absl::Status last_refresh_ ABSL_GUARDED_BY(changing_);
  // Of the last survey: who did not answer in time, and how long the others
  // took.
  std::set<std::string> silent_ ABSL_GUARDED_BY(changing_);
  Span slowest_answer_ ABSL_GUARDED_BY(changing_){};
  // When a survey last gave silent daemons their full time.
  Instant patient_at_ ABSL_GUARDED_BY(changing_);
  // Why the last survey found no device.
  absl::Status absence_ ABSL_GUARDED_BY(changing_);
  // Whether the program has seen which device each ID names.
  bool shown_ ABSL_GUARDED_BY(changing_) = false;

  Mutex mutex_;
  Devices devices_ ABSL_GUARDED_BY(mutex_);
  // Null if pooled(). It changes only under both locks, so either is enough to
  // read it.
  std::shared_ptr<Session> lone_;
};

}  // namespace polaris::internal

#endif  // CLIENT_POOL_POOL_H_
