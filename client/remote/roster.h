// Which device of a pool each ID names. It asks no daemon anything.
#ifndef CLIENT_REMOTE_ROSTER_H_
#define CLIENT_REMOTE_ROSTER_H_

#include <memory>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "client/remote/connection.h"
#include "client/remote/survey.h"
#include "polaris/types.h"

namespace polaris::internal {

// A daemon, as it was last heard of.
struct Member {
  bool HasSession() const {
    return connection && connection->link().Check().ok();
  }

  Peer peer{};
  std::string instance{};
  // A link that works counts as an answer.
  bool answered = true;
  // Whether it has refused us or left DNS. Silence does not show that.
  bool gone = false;
  // OK if it would give a session.
  absl::Status welcome{};
  std::vector<DeviceInfo> devices{};
  // A lost one stays until it is replaced.
  std::shared_ptr<Connection> connection{};
};

// What an ID stands for at one moment.
struct Seat {
  std::shared_ptr<const DeviceInfo> info;
  // Null if no session was opened.
  std::shared_ptr<Connection> connection;
  // Whether its daemon is there, and has a session or would give one.
  bool offered;
};

// IDs count from 0, and none is ever withdrawn. Not thread-safe.
class Roster {
 public:
  // How an ID may come by another's device.
  enum class Move {
    // They trade devices that are alike, and that the program has not seen.
    kSwap,
    // Both then name it.
    kShare,
  };

  // For a daemon with more than its share of the load.
  struct Relief {
    // How many sessions should leave.
    double excess;
    // Where one could go. The more room a device has, the likelier it is.
    int other;
  };

  // Takes in a survey. New devices come best first, and each takes the ID of
  // one whose daemon has gone, or else the next.
  void Update(const std::vector<Answer>& answers);
  // For a daemon that is in no pool, whose own numbers are the IDs.
  void Reset(std::shared_ptr<Connection> connection, const Peer& peer);

  int size() const { return static_cast<int>(places_.size()); }
  const std::shared_ptr<Member>& member(int id) const {
    return places_[id].member;
  }
  // OK if the device has a session, or should get one.
  absl::Status Check(int id) const;
  std::vector<Seat> Seats() const;

  // The ID of the best device that `id` could move to, on another daemon.
  std::optional<int> Best(int id, Move move);
  // Nothing, unless a session that `id` has would be better off elsewhere.
  std::optional<Relief> FindRelief(int id, Move move);
  void Apply(int id, int other, Move move);

 private:
  struct Place {
    std::shared_ptr<Member> member;
    // The last that was heard of it.
    DeviceInfo info;
  };

  // The one that `answer` is about, if any is left among `unheard`.
  static std::shared_ptr<Member> Claim(
      std::vector<std::shared_ptr<Member>>& unheard, const Answer& answer);
  void Hear(const std::vector<Answer>& answers);
  void Admit(Place newcomer);
  // The IDs of all devices that `id` could move to, in random order.
  std::vector<int> Alternatives(int id, Move move);

  std::vector<std::shared_ptr<Member>> members_;
  std::vector<Place> places_;
  std::minstd_rand random_{std::random_device()()};
};

}  // namespace polaris::internal

#endif  // CLIENT_REMOTE_ROSTER_H_
