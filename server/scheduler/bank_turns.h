#ifndef SERVER_SCHEDULER_BANK_TURNS_H_
#define SERVER_SCHEDULER_BANK_TURNS_H_

#include <algorithm>
#include <chrono>
#include <map>
#include <optional>
#include <vector>

#include "server/scheduler/backlog.h"
#include "server/scheduler/unit_table.h"

namespace polaris::server {

// How long others wait for a tenant's next launch, after one that took `time`.
// A program that waits for each result has nothing queued for a round trip.
inline Span WaitForNextLaunch(Span time) {
  return std::clamp<Span>(time / 4, std::chrono::microseconds(500),
                          std::chrono::milliseconds(5));
}

// Decides which tenants may launch in each bank of a card. Any number of them
// hold a bank for checked launches, or else one holds it exclusively. A tenant
// that wants a bank which others hold takes its turn by weight. Not
// thread-safe.
class BankTurns {
 public:
  // Banks that a tenant holds exclusively are claimed for it in `memory`.
  explicit BankTurns(DeviceMemory& memory) : memory_(memory) {}

  // For a newly loaded xclbin: nobody holds any bank. Tenants' use is kept.
  void ReleaseAll();

  // Passes banks to the tenants whose turn has come. Returns when to call it
  // again, if no launch arrives or ends before. `waiting` has the backlog's
  // lines for the loaded xclbin.
  Instant Review(const UnitTable& units, Backlog::LineRange waiting,
                 Instant now);

  // Whether such a launch may have a compute unit now.
  bool Allows(TenantId tenant, const BankAccess& access) const;
  // A launch that Allows() let in has been given a compute unit.
  void OnLaunchAssigned(const LaunchOwner& owner, const BankAccess& access,
                        Instant now);
  // Records time spent moving buffers in or out for the tenant's turn.
  void AddCost(TenantId tenant, Span time);
  void OnLaunchEnded(const LaunchOwner& owner, Span time, Instant now);
  void OnSessionClosed(SessionId session);

 private:
  // One tenant's turn, and its standing among the others. Its stay is the time
  // for which it may keep others waiting.
  struct Turn {
    // Until when it counts as busy although it has no launch.
    Instant busy_until() const {
      return last_ended + std::max(cost / 2, WaitForNextLaunch(last_time));
    }
    Instant stays_until() const;
    void Begin(Instant now);
    void Charge(Span time);

    BankAccess held;
    Instant began;
    // The time of the moves that this turn has needed.
    Span cost{0};
    bool served = false;
    Instant last_ended = Instant::min();
    Span last_time{0};
    SessionId last_session = 0;

    uint32_t weight = 1;
    // Seconds of contested use, divided by the weight.
    double use = 0;
    // The part of `use` that others could not cut short: the tenant's latest
    // stay, or its latest launches.
    double debt = 0;
    // Set while it keeps another waiting, with no launch of its own.
    std::optional<Instant> idle_since;

    // As of the last Review():
    BankAccess running;
    // Its launches that run or may start, but not hung ones.
    BankAccess busy;
    // What its other launches wait for.
    BankSet wanted;
    // Whether it keeps another tenant waiting.
    bool contested = false;
  };

  struct Request {
    TenantId tenant;
    BankAccess access;
  };

  static bool AnotherRequests(const std::vector<Request>& requests,
                              TenantId tenant, const BankAccess& access);
  // Whether `access` conflicts with that member of another tenant's turn.
  bool AnotherHas(BankAccess Turn::*which, TenantId tenant,
                  const BankAccess& access) const;
  // Brings each Turn up to date. Returns the launches at the front of a line
  // that cannot start until their tenant gets a turn.
  std::vector<const LaunchJob*> FindBlocked(const UnitTable& units,
                                            Backlog::LineRange waiting,
                                            Instant now);
  void ReleaseIdleHolders(Instant now);
  void CancelCreditAgainst(TenantId waiter);
  // When the tenants that hold the banks must let this one have them.
  Instant DueAt(TenantId tenant, const BankAccess& access, Instant now);
  void TakeOver(TenantId tenant, const BankAccess& access, Instant now);
  void SetHeld(TenantId tenant, Turn& turn, const BankAccess& held);

  DeviceMemory& memory_;
  std::map<TenantId, Turn> turns_;
  // Turns that are due. No launch starts that would delay one.
  std::vector<Request> due_;
  // Set while a bank is held exclusively, or a launch waits for a turn.
  bool needs_review_ = false;
};

}  // namespace polaris::server

#endif  // SERVER_SCHEDULER_BANK_TURNS_H_
