#include "server/scheduler/bank_turns.h"

#include <utility>

#include "absl/algorithm/container.h"
#include "server/scheduler/residency.h"

namespace polaris::server {
namespace {

// An idle tenant keeps banks that no launch wants for this long, so that
// others' new buffers do not come in between two of its launches.
constexpr Span kIdleHold = std::chrono::seconds(1);

}  // namespace

// A turn begins with its moves, and the stay after them is a multiple of their
// cost.
Instant BankTurns::Turn::stays_until() const {
  return began + (1 + Residency::kStayToCost) * cost;
}

void BankTurns::Turn::Begin(Instant now) {
  began = now;
  cost = Span::zero();
  served = false;
  debt = 0;
}

void BankTurns::Turn::Charge(Span time) {
  const double share = std::chrono::duration<double>(time).count() / weight;
  use += share;
  debt += share;
}

void BankTurns::ReleaseAll() {
  due_.clear();
  for (auto& [tenant, turn] : turns_) {
    SetHeld(tenant, turn, {});
    turn.idle_since.reset();
  }
}

Instant BankTurns::Review(const UnitTable& units, Backlog::LineRange waiting,
                          Instant now) {
  const auto is_checked = [](const auto& line) {
    return line.second.front().launch.bytes_touched.has_value();
  };
  if (!needs_review_ && absl::c_all_of(waiting, is_checked)) {
    return Instant::max();
  }
  std::vector<const LaunchJob*> blocked = FindBlocked(units, waiting, now);
  ReleaseIdleHolders(now);
  for (const LaunchJob* launch : blocked) {
    CancelCreditAgainst(launch->owner.tenant);
  }
  const auto rank = [this](const LaunchJob* launch) {
    return std::pair(turns_.at(launch->owner.tenant).use, launch->arrived);
  };
  absl::c_sort(blocked, [&](auto a, auto b) { return rank(a) < rank(b); });

  // No tenant takes banks ahead of one that has used less, even if that one's
  // turn is not yet due.
  std::vector<Request> ahead;
  due_.clear();
  Instant again = Instant::max();
  for (const LaunchJob* launch : blocked) {
    const TenantId tenant = launch->owner.tenant;
    std::optional<BankAccess> chosen;
    // When it is due, and whether running launches must end first.
    std::pair<Instant, bool> soonest;
    for (const Unit* unit : units.UsableBy(*launch)) {
      const BankAccess access = unit->AccessOf(*launch);
      if (!AnotherHas(&Turn::held, tenant, access) ||
          AnotherRequests(ahead, tenant, access)) {
        continue;
      }
      const std::pair wait(DueAt(tenant, access, now),
                           AnotherHas(&Turn::running, tenant, access));
      if (!chosen || wait < soonest) {
        chosen = access;
        soonest = wait;
      }
    }
    if (!chosen) continue;
    ahead.push_back({tenant, *chosen});
    const auto [due, in_use] = soonest;
    if (due > now) {
      again = std::min(again, due);
      continue;
    }
    due_.push_back({tenant, *chosen});
    if (!in_use) TakeOver(tenant, *chosen, now);
  }
  needs_review_ =
      !blocked.empty() || absl::c_any_of(turns_, [](const auto& each) {
        return each.second.held.exclusive.any();
      });
  return again;
}

std::vector<const LaunchJob*> BankTurns::FindBlocked(const UnitTable& units,
                                                     Backlog::LineRange waiting,
                                                     Instant now) {
  for (auto& [tenant, turn] : turns_) {
    if (const auto since = std::exchange(turn.idle_since, std::nullopt)) {
      turn.Charge(std::max(std::min(now, turn.busy_until()), *since) - *since);
    }
    turn.running = turn.busy = {};
    turn.wanted.reset();
    turn.contested = false;
  }
  for (const Unit* unit : units.active()) {
    if (!unit->job) continue;
    Turn& turn = turns_[unit->job->owner.tenant];
    const BankAccess access = unit->AccessOf(*unit->job);
    turn.running.Add(access);
    if (unit->state != Unit::State::kHung) turn.busy.Add(access);
  }
  std::vector<const LaunchJob*> blocked;
  for (const auto& [key, line] : waiting) {
    const LaunchJob& launch = line.front();
    Turn& turn = turns_[key.tenant];
    BankSet wanted;
    bool can_start = false;
    for (const Unit* unit : units.UsableBy(launch)) {
      const BankAccess access = unit->AccessOf(launch);
      if (AnotherHas(&Turn::held, key.tenant, access)) {
        wanted |= access.banks;
      } else {
        turn.busy.Add(access);
        can_start |= unit->state == Unit::State::kIdle;
      }
    }
    if (can_start || wanted.none()) continue;
    turn.wanted |= wanted;
    blocked.push_back(&launch);
  }
  return blocked;
}

void BankTurns::ReleaseIdleHolders(Instant now) {
  for (auto next = turns_.begin(); next != turns_.end();) {
    const auto each = next++;
    auto& [tenant, turn] = *each;
    if (turn.running.banks.any() || turn.busy.banks.any() ||
        turn.wanted.any() || now < turn.busy_until() + kIdleHold) {
      continue;
    }
    SetHeld(tenant, turn, {});
    if (turn.debt == 0) turns_.erase(each);
  }
}

// Holders are ahead of a waiter by its debt at most: not by the time that they
// were away, nor by its contests in other banks. Use never falls, so each
// tenant that passes a waiter soon has more, and nobody starves.
void BankTurns::CancelCreditAgainst(TenantId waiter) {
  const Turn& own = turns_.at(waiter);
  for (auto& [tenant, holder] : turns_) {
    if ((holder.held.banks & own.wanted).none()) continue;
    holder.use = std::max(holder.use, own.use - own.debt);
  }
}

Instant BankTurns::DueAt(TenantId tenant, const BankAccess& access,
                         Instant now) {
  // When all holders are idle, and when each is idle or has had a whole stay.
  Instant all_idle = now;
  Instant all_stayed = now;
  std::optional<double> most_use;
  for (auto& [other, holder] : turns_) {
    if (other == tenant || !holder.held.ConflictsWith(access)) continue;
    const bool busy = holder.busy.ConflictsWith(access);
    const Instant idle = busy ? Instant::max() : holder.busy_until();
    if (idle <= now) continue;
    holder.contested = true;
    if (holder.busy.banks.none()) holder.idle_since = now;
    const Instant stayed =
        holder.served ? holder.stays_until() : Instant::max();
    all_idle = std::max(all_idle, idle);
    all_stayed = std::max(all_stayed, std::min(idle, stayed));
    most_use = std::max(most_use.value_or(holder.use), holder.use);
  }
  if (!most_use) return now;
  return turns_.at(tenant).use <= *most_use ? all_stayed : all_idle;
}

void BankTurns::TakeOver(TenantId tenant, const BankAccess& access,
                         Instant now) {
  for (auto& [other, holder] : turns_) {
    if (other == tenant) continue;
    BankAccess left = holder.held;
    left.exclusive &= ~access.banks;
    left.banks &= ~access.exclusive;
    SetHeld(other, holder, left);
  }
  Turn& turn = turns_.at(tenant);
  turn.Begin(now);
  turn.busy.Add(access);
  BankAccess held = turn.held;
  held.Add(access);
  SetHeld(tenant, turn, held);
}

void BankTurns::SetHeld(TenantId tenant, Turn& turn, const BankAccess& held) {
  if (held.exclusive != turn.held.exclusive) {
    memory_.Claim({tenant, held.exclusive});
    needs_review_ = true;
  }
  turn.held = held;
}

bool BankTurns::Allows(TenantId tenant, const BankAccess& access) const {
  if (access.exclusive.none() && !needs_review_) return true;
  return !AnotherHas(&Turn::held, tenant, access) &&
         !AnotherRequests(due_, tenant, access);
}

void BankTurns::OnLaunchAssigned(const LaunchOwner& owner,
                                 const BankAccess& access, Instant now) {
  Turn& turn = turns_[owner.tenant];
  if (turn.held.banks.none()) turn.Begin(now);
  // Past its stay, a tenant is let in only if it owes nobody who waits.
  if (now >= turn.stays_until()) turn.debt = 0;
  turn.served = true;
  turn.weight = owner.weight;
  BankAccess held = turn.held;
  held.Add(access);
  SetHeld(owner.tenant, turn, held);
}

void BankTurns::AddCost(TenantId tenant, Span time) {
  turns_[tenant].cost += time;
}

void BankTurns::OnLaunchEnded(const LaunchOwner& owner, Span time,
                              Instant now) {
  Turn& turn = turns_[owner.tenant];
  if (turn.contested) turn.Charge(time);
  turn.last_ended = now;
  turn.last_time = time;
  turn.last_session = owner.session;
}

void BankTurns::OnSessionClosed(SessionId session) {
  for (auto& [tenant, turn] : turns_) {
    if (turn.last_session == session) turn.last_ended = Instant::min();
  }
}

bool BankTurns::AnotherRequests(const std::vector<Request>& requests,
                                TenantId tenant, const BankAccess& access) {
  return absl::c_any_of(requests, [&](const Request& request) {
    return request.tenant != tenant && request.access.ConflictsWith(access);
  });
}

bool BankTurns::AnotherHas(BankAccess Turn::*which, TenantId tenant,
                           const BankAccess& access) const {
  return absl::c_any_of(turns_, [&](const auto& each) {
    return each.first != tenant && (each.second.*which).ConflictsWith(access);
  });
}

}  // namespace polaris::server
