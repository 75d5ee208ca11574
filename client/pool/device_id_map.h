// Which device of a pool each ID names. It asks no daemon anything.
#ifndef CLIENT_POOL_DEVICE_ID_MAP_H_
#define CLIENT_POOL_DEVICE_ID_MAP_H_

#include <memory>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "client/pool/survey.h"
#include "client/session/session.h"
#include "polaris/types.h"

namespace polaris::internal {

// A daemon, as it was last heard of.
struct KnownDaemon {
  bool HasSession() const { return session && session->link().Check().ok(); }

  Endpoint endpoint{};
  std::string instance{};
  // Whether it answered the last survey, or has a session whose link works.
  bool answered = true;
  // Whether it has refused us or left DNS. Silence does not show that.
  bool gone = false;
  // Why it would give no session; OK if it would give one.
  absl::Status refusal{};
  std::vector<ListedDevice> devices{};
  // A session that is lost stays here until it is replaced.
  std::shared_ptr<Session> session{};
};

// What an ID stands for at one moment.
struct PoolDevice {
  std::shared_ptr<const ListedDevice> info;
  // Null if no session was opened.
  std::shared_ptr<Session> session;
};

// IDs count from 0, and none is ever withdrawn. Not thread-safe.
class DeviceIdMap {
 public:
  // How an ID can be given the device that another ID names.
  enum class Move {
    // The two IDs trade devices, which are alike and which the program has not
    // seen.
    kSwap,
    // Both IDs then name that device.
    kShare,
  };

  // For a daemon with more than its share of the load.
  struct Rebalancing {
    // How many sessions should leave.
    double excess;
    // Where one could go. The more room a device has, the likelier it is.
    int other;
  };

  // Takes in a survey. New devices come best first, and each takes the ID of
  // one whose daemon has gone, or else the next.
  void Update(const std::vector<SurveyReply>& answers);
  // For a daemon that is in no pool, whose own numbers are the IDs.
  void Reset(std::shared_ptr<Session> session, const Endpoint& endpoint);

  int size() const { return static_cast<int>(by_id_.size()); }
  const std::shared_ptr<KnownDaemon>& daemon(int id) const {
    return by_id_[id].daemon;
  }
  // OK if the device has a session, or should get one.
  absl::Status Check(int id) const;
  std::vector<PoolDevice> Snapshot() const;

  // The ID of the best device that `id` could move to, on another daemon.
  std::optional<int> Best(int id, Move move);
  // Nothing, unless the session of `id` would be better off on another daemon.
  std::optional<Rebalancing> FindRebalancing(int id, Move move);
  void Apply(int id, int other, Move move);

 private:
  struct Assignment {
    std::shared_ptr<KnownDaemon> daemon;
    // The device as it was last listed.
    ListedDevice info;
  };

  // Removes from `unheard`, and returns, the daemon that `answer` is from, if
  // any.
  static std::shared_ptr<KnownDaemon> Claim(
      std::vector<std::shared_ptr<KnownDaemon>>& unheard,
      const SurveyReply& answer);
  void RecordReplies(const std::vector<SurveyReply>& answers);
  void Admit(Assignment newcomer);
  // The IDs of all devices that `id` could move to, in random order.
  std::vector<int> Alternatives(int id, Move move);

  std::vector<std::shared_ptr<KnownDaemon>> daemons_;
  std::vector<Assignment> by_id_;
  std::minstd_rand random_{std::random_device()()};
};

}  // namespace polaris::internal

#endif  // CLIENT_POOL_DEVICE_ID_MAP_H_
