#include "server/scheduler/unit_table.h"

#include "absl/strings/str_join.h"
#include "server/scheduler/wiring.h"

namespace polaris::server {

UnitTable::UnitTable(const ApprovedXclbin* xclbin, bool confined,
                     DeviceMemory& memory)
    : by_kernel_(xclbin ? xclbin->metadata().kernels.size() : 0) {
  for (size_t k = 0; k < by_kernel_.size(); ++k) {
    for (size_t i = 0; i < xclbin->metadata().kernels[k].units.size(); ++i) {
      Unit& unit = by_kernel_[k].emplace_back(k, i, memory);
      if (!confined) unit.reach = ReachOf(xclbin->metadata(), k, i);
    }
  }
}

bool UnitTable::busy() const {
  return AnyActive([](const Unit& unit) {
    return unit.state != State::kIdle && unit.state != State::kHung;
  });
}

bool UnitTable::placing() const {
  return AnyActive([](const Unit& unit) {
    return unit.state == State::kPlacing || unit.state == State::kBlocked ||
           unit.state == State::kPlaced;
  });
}

std::vector<std::string> UnitTable::HungUnits() const {
  std::vector<std::string> names;
  for (const std::deque<Unit>& units : by_kernel_) {
    for (const Unit& unit : units) {
      if (unit.state != State::kHung) continue;
      names.push_back(unit.job->launch.entry.kernel().units[unit.index].name);
    }
  }
  return names;
}

void UnitTable::Describe(Instant now, Activity& activity) const {
  for (const std::deque<Unit>& each : by_kernel_) activity.units += each.size();
  for (const Unit* unit : active_) {
    if (unit->state == State::kRunning) {
      ++activity.running;
      activity.BusyTimeOf(unit->job->launch.entry) += now - unit->started;
    } else if (unit->job) {
      ++(unit->state == State::kHung ? activity.hung_units : activity.waiting);
    }
  }
}

absl::Status UnitTable::CheckHangs(const LaunchJob& job, bool loaded,
                                   const std::string& device) const {
  const auto hung = [](const Unit& unit) { return unit.state == State::kHung; };
  if (!AnyActive(hung) || (loaded && !UsableBy(job).empty())) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(absl::StrCat(
      job.launch.entry.kernel().name,
      loaded ? " has no working compute unit"
             : absl::StrCat(" needs xclbin ", job.launch.entry.xclbin->name,
                            " to be loaded, which cannot be done"),
      " while ", absl::StrJoin(HungUnits(), ", "), " of ", device,
      " is hung; the device needs a reset (`xbutil reset`, or `polarisctl "
      "fault reset` if it is emulated)"));
}

absl::InlinedVector<const Unit*, 4> UnitTable::UsableBy(
    const LaunchJob& job) const {
  absl::InlinedVector<const Unit*, 4> usable;
  for (const size_t index : job.launch.units) {
    const Unit& unit = by_kernel_[job.launch.entry.index][index];
    const auto bars_it = [&](const Unit& other) {
      return other.state == State::kHung &&
             (&other == &unit ||
              (other.job->owner.tenant != job.owner.tenant &&
               other.AccessOf(*other.job).ConflictsWith(unit.AccessOf(job))));
    };
    if (!AnyActive(bars_it)) usable.push_back(&unit);
  }
  return usable;
}

// New launches could take the room that a blocked launch waits for. Yet other
// tenants go on while it must wait anyway, for a launch that is older or of its
// own tenant. Otherwise that tenant could stop the card at will.
bool UnitTable::IsHeldBack(TenantId tenant) const {
  return AnyActive([&](const Unit& blocked) {
    if (!blocked.lacks_room_since) return false;
    const TenantId waiter = blocked.job->owner.tenant;
    return waiter == tenant || !AnyActive([&](const Unit& unit) {
             return unit.state == State::kRunning &&
                    (unit.started <= *blocked.lacks_room_since ||
                     unit.job->owner.tenant == waiter);
           });
  });
}

}  // namespace polaris::server
