#ifndef SERVER_SESSION_SESSION_TABLE_H_
#define SERVER_SESSION_SESSION_TABLE_H_

#include <atomic>
#include <chrono>
#include <deque>
#include <future>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/any_invocable.h"
#include "base/mutex.h"
#include "server/command/session_evictor.h"
#include "server/session/client_connection.h"
#include "server/session/reservations.h"
#include "server/session/session.h"

namespace polaris::server {

// All sessions of the daemon. Thread-safe.
class SessionTable final : public SessionEvictor {
 public:
  struct Options {
    // The default lease, and the shortest.
    std::chrono::milliseconds grace = std::chrono::seconds(10);
    // Also the longest silence of a client that is still connected.
    std::chrono::milliseconds longest_lease = std::chrono::hours(1);
    Clock now = std::chrono::steady_clock::now;
  };

  // The cards must outlive the table.
  SessionTable(const Cards& cards, Options options);
  // Stops, and waits until every session and its work are gone.
  ~SessionTable() override;

  const Cards& cards() const { return environment_->cards; }
  const Session::Environment& environment() const { return *environment_; }
  // Random, so that clients can tell when two addresses lead to one daemon.
  const std::string& instance() const { return instance_; }

  // The session belongs to the identity's tenant. Any other tenant that shows
  // its token is told that there is no such session.
  absl::StatusOr<v1::OpenSessionResponse> Open(
      const v1::OpenSessionRequest& request,
      const std::shared_ptr<const Identity>& identity, absl::string_view peer,
      const std::shared_ptr<const ClientConnection>& connection = nullptr);

  // How Open() would fail now for want of room, or because the daemon drains.
  absl::Status Refusal(const Tenant& tenant);

  // Renews the lease too. `connection` is the one that the call came on, if
  // that is known.
  absl::StatusOr<std::shared_ptr<Session>> Find(
      absl::string_view token, const std::shared_ptr<const Identity>& identity,
      const std::shared_ptr<const ClientConnection>& connection = nullptr);

  // Calls `done` once the session's memory is free, on any thread.
  void Close(absl::string_view token, const Identity& identity,
             absl::AnyInvocable<void(absl::Status)> done);

  // As Close(), for the session with this id, at an administrator's request.
  void End(uint64_t id, const Tenant& administrator,
           absl::AnyInvocable<void(absl::Status)> done);

  // See Reserve in accelerator.proto.
  absl::StatusOr<v1::ReserveResponse> Reserve(
      absl::string_view token, const Identity& identity,
      const v1::ReserveRequest& request);

  // The cards as a session of this reservation would see them.
  absl::StatusOr<CardView> ViewOf(absl::string_view reservation,
                                  const Tenant& tenant);

  // See Reservations::WaitingFor().
  std::vector<std::string> WaitingFor(const Card& card);

  // Ends the sessions of reservations whose time is up.
  void ExpireReservations();

  // Adds the sessions of tenant `only` to `out`; if that is null, all.
  void List(const Tenant* only, v1::ListSessionsResponse& out);

  // Closes the sessions whose latest call was by an identity now revoked. One
  // whose client has moved on to the tenant's next token stays.
  void CloseRevoked();

  size_t size() {
    MutexLock lock(mutex_);
    return by_token_.size();
  }

  // Closes the sessions whose lease has run out, unless they are paused. A
  // paused session loses its turn at a stateful xclbin if another waits for it.
  // Returns how soon to call this again.
  std::chrono::nanoseconds ExpireLeases();

  void MakeRoom(const absl::Status& failure,
                absl::AnyInvocable<void(bool)> then) override;
  bool HasPausedSessionOn(const Card& card) override;

  // Refuses new sessions from now on. Open ones carry on.
  void Drain() { draining_ = true; }
  // Takes no lock.
  bool draining() const { return draining_; }
  // Whether there is no session, not even one that is still being closed.
  bool idle();

  // Closes all sessions, and refuses new ones.
  void Stop();

 private:
  // An open session.
  struct Record {
    void NoteConnection(const std::shared_ptr<const ClientConnection>& used);
    bool IsConnected() const;
    // Whether its client has been silent for its lease.
    bool IsOverdue(Instant now) const {
      return now >= session->LastHeard() + session->lease();
    }

    std::shared_ptr<Session> session;
    std::shared_ptr<const Identity> identity;
    Budget::Charge charge;
    std::string peer;
    Instant opened;
    // The connections that its latest calls came on, the newest last.
    std::vector<std::shared_ptr<const ClientConnection>> connections = {};
    // When it was last found paused. If its connection then closes, it has one
    // more lease to open another.
    Instant last_paused = Instant::min();
    // Set if it was opened for a reservation.
    std::shared_ptr<Reservation> reservation = nullptr;
  };
  using Records = absl::flat_hash_map<std::string, Record>;
  struct Ending {
    std::string tenant;
    absl::Status why;
  };

  absl::StatusOr<Budget::Charge> ChargeSession(const Tenant& tenant) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Overdue sessions that together hold what `failure` was short of, the
  // longest silent first. Empty if even all of them would not be enough.
  std::vector<Records::iterator> SessionsToEvict(const absl::Status& failure)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void EvictSessions(const absl::Status& failure)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<Records::iterator> Lookup(absl::string_view token,
                                           const Identity& identity)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Records::iterator FindById(SessionId id)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Closes the sessions of reservations whose holders BeginClosing() has
  // closed. That does not, since its callers go on iterating.
  void CloseEndedReservations() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void BeginClosing(Records::iterator entry, SessionEnd how, std::string reason,
                    absl::AnyInvocable<void(absl::Status)> done = nullptr)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Options options_;
  const std::string instance_;
  std::atomic<bool> draining_ = false;
  std::atomic<size_t> closing_ = 0;
  WorkerThreads workers_;
  std::future<void> environment_released_;
  std::shared_ptr<const Session::Environment> environment_;

  Mutex mutex_;
  bool stopped_ ABSL_GUARDED_BY(mutex_) = false;
  Records by_token_ ABSL_GUARDED_BY(mutex_);
  Reservations reservations_ ABSL_GUARDED_BY(mutex_);
  // Each with the reason, until CloseEndedReservations().
  std::map<std::shared_ptr<Reservation>, std::string> ended_reservations_
      ABSL_GUARDED_BY(mutex_);
  // The latest sessions to end, so that a client which was away learns why.
  absl::flat_hash_map<std::string, Ending> endings_ ABSL_GUARDED_BY(mutex_);
  std::deque<std::string> endings_by_age_ ABSL_GUARDED_BY(mutex_);
  // Sessions that are being closed to make room, and the waiting requests.
  size_t making_room_ ABSL_GUARDED_BY(mutex_) = 0;
  std::vector<absl::AnyInvocable<void(bool)>> waiting_for_room_
      ABSL_GUARDED_BY(mutex_);
};

}  // namespace polaris::server

#endif  // SERVER_SESSION_SESSION_TABLE_H_
