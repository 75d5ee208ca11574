#include "client/pool/device_id_map.h"

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"

namespace polaris::internal {
namespace {

// A little more memory in use is no reason to prefer another card.
constexpr int kMemorySteps = 8;

int FaultLevel(const ListedDevice& listed) {
  if (!listed.device.problem().empty()) return 3;
  if (!listed.device.reserved_by().empty() && !listed.device.own()) return 2;
  return listed.device.hung_compute_units().empty() ? 0 : 1;
}

// At least 1.
double CountWorking(const KnownDaemon& daemon) {
  const auto working = std::count_if(
      daemon.devices.begin(), daemon.devices.end(),
      [](const ListedDevice& each) { return FaultLevel(each) < 2; });
  return std::max(static_cast<double>(working), 1.0);
}

// A session belongs to a daemon, so its working devices share the count.
double LoadOf(const KnownDaemon& daemon, const ListedDevice& listed,
              double more_sessions = 0) {
  return (listed.sessions + more_sessions) / CountWorking(daemon) +
         listed.device.waiting_launches();
}

// Less is better.
auto RankOf(const KnownDaemon& daemon, const ListedDevice& listed) {
  double size = 1;
  double used = 0;
  for (const v1::Bank& bank : listed.device.banks()) {
    size += static_cast<double>(bank.size());
    used += static_cast<double>(bank.used());
  }
  return std::tuple(FaultLevel(listed), LoadOf(daemon, listed),
                    listed.device.running_launches(),
                    static_cast<int>(kMemorySteps * used / size));
}

// Whether polaris_get_devices() cannot tell them apart.
bool AreAlike(const ListedDevice& a, const ListedDevice& b) {
  const auto kernels = [](const ListedDevice& listed) {
    std::set<std::string> names;
    for (const v1::Kernel& kernel : listed.device.kernels())
      names.insert(kernel.name());
    return names;
  };
  return a.device.platform() == b.device.platform() && kernels(a) == kernels(b);
}

bool Lists(const KnownDaemon& daemon, const ListedDevice& listed) {
  return listed.index < std::ssize(daemon.devices);
}

// For a daemon that did not answer a survey.
void NoteNoReply(KnownDaemon& daemon, const absl::Status& why) {
  daemon.answered =
      daemon.HasSession() && !daemon.session->link().reconnecting();
  daemon.refusal = why;
}

}  // namespace

std::shared_ptr<KnownDaemon> DeviceIdMap::Claim(
    std::vector<std::shared_ptr<KnownDaemon>>& unheard,
    const SurveyReply& answer) {
  const std::string& instance = answer.listing.instance();
  auto found = std::find_if(unheard.begin(), unheard.end(), [&](auto& each) {
    return !instance.empty() && each->instance == instance;
  });
  // A daemon that restarts at its address keeps its IDs.
  if (found == unheard.end() && answer.endpoint.name.size > 0) {
    found = std::find_if(unheard.begin(), unheard.end(), [&](auto& each) {
      return each->endpoint.Uri() == answer.endpoint.Uri();
    });
  }
  if (found == unheard.end()) return nullptr;
  std::shared_ptr<KnownDaemon> daemon = std::move(*found);
  unheard.erase(found);
  return daemon;
}

void DeviceIdMap::RecordReplies(const std::vector<SurveyReply>& answers) {
  std::vector<std::shared_ptr<KnownDaemon>> unheard = daemons_;
  for (const SurveyReply& answer : answers) {
    if (!answer.status.ok()) continue;
    std::shared_ptr<KnownDaemon> daemon = Claim(unheard, answer);
    if (!daemon)
      daemon = daemons_.emplace_back(std::make_shared<KnownDaemon>());
    daemon->endpoint = answer.endpoint;
    // Its name may have led to another daemon before, which is still in use.
    daemon->endpoint.has_siblings |=
        std::any_of(daemons_.begin(), daemons_.end(), [&](const auto& other) {
          return other != daemon && other->HasSession() &&
                 other->session->link().server() == answer.server;
        });
    daemon->instance = answer.listing.instance();
    daemon->answered = true;
    daemon->gone = false;
    daemon->refusal = answer.CheckAccepting();
    daemon->devices =
        ListedDevice::AllOf(answer.listing, daemon->endpoint.ToString());
  }
  for (const SurveyReply& answer : answers) {
    if (answer.status.ok()) continue;
    if (answer.endpoint.name.size == 0) {
      // A look-up that fails says nothing of the daemons behind the name.
      std::erase_if(unheard, [&](const std::shared_ptr<KnownDaemon>& daemon) {
        if (daemon->endpoint.address.ToString() != answer.server) return false;
        NoteNoReply(*daemon, answer.status);
        return true;
      });
    } else if (const std::shared_ptr<KnownDaemon> daemon =
                   Claim(unheard, answer)) {
      NoteNoReply(*daemon, answer.status);
      if (absl::IsUnavailable(answer.status) ||
          absl::IsPermissionDenied(answer.status)) {
        daemon->answered = false;
        daemon->gone = true;
      }
    }
  }
  for (const std::shared_ptr<KnownDaemon>& daemon : unheard) {
    // A daemon that drains leaves DNS before its sessions end.
    daemon->answered = daemon->HasSession();
    daemon->gone = true;
    daemon->refusal = absl::UnavailableError("no name leads to it any more");
  }
}

void DeviceIdMap::Update(const std::vector<SurveyReply>& answers) {
  RecordReplies(answers);
  std::set<std::pair<const KnownDaemon*, int>> placed;
  for (auto& [daemon, info] : by_id_) {
    if (Lists(*daemon, info)) info = daemon->devices[info.index];
    placed.emplace(daemon.get(), info.index);
  }
  std::vector<Assignment> newcomers;
  for (const std::shared_ptr<KnownDaemon>& daemon : daemons_) {
    if (!daemon->refusal.ok() && !daemon->HasSession()) continue;
    for (const ListedDevice& device : daemon->devices) {
      if (placed.contains({daemon.get(), device.index})) continue;
      newcomers.push_back({daemon, device});
    }
  }
  std::shuffle(newcomers.begin(), newcomers.end(), random_);
  std::stable_sort(newcomers.begin(), newcomers.end(),
                   [](const Assignment& a, const Assignment& b) {
                     return RankOf(*a.daemon, a.info) <
                            RankOf(*b.daemon, b.info);
                   });
  for (Assignment& newcomer : newcomers) Admit(std::move(newcomer));
  std::erase_if(daemons_, [&](const std::shared_ptr<KnownDaemon>& daemon) {
    return std::none_of(
        by_id_.begin(), by_id_.end(),
        [&](const Assignment& place) { return place.daemon == daemon; });
  });
}

void DeviceIdMap::Admit(Assignment newcomer) {
  for (Assignment& place : by_id_) {
    const KnownDaemon& old = *place.daemon;
    if (!old.HasSession() && (old.gone || !Lists(old, place.info)) &&
        place.info.device.platform() == newcomer.info.device.platform()) {
      place = std::move(newcomer);
      return;
    }
  }
  by_id_.push_back(std::move(newcomer));
}

void DeviceIdMap::Reset(std::shared_ptr<Session> session,
                        const Endpoint& endpoint) {
  const auto daemon = std::make_shared<KnownDaemon>();
  daemon->endpoint = endpoint;
  daemon->devices = *session->devices();
  daemon->session = std::move(session);
  daemons_ = {daemon};
  by_id_.clear();
  for (const ListedDevice& device : daemon->devices) {
    by_id_.push_back({daemon, device});
  }
}

absl::Status DeviceIdMap::Check(int id) const {
  const auto& [daemon, info] = by_id_[id];
  if (!Lists(*daemon, info)) {
    return absl::UnavailableError("it no longer has this device");
  }
  return daemon->HasSession() ? absl::OkStatus() : daemon->refusal;
}

std::vector<PoolDevice> DeviceIdMap::Snapshot() const {
  std::vector<PoolDevice> devices;
  devices.reserve(by_id_.size());
  for (int id = 0; id < size(); ++id) {
    const auto& [daemon, info] = by_id_[id];
    const absl::Status status = daemon->answered ? Check(id) : daemon->refusal;
    auto shown = std::make_shared<ListedDevice>(info);
    shown->id = id;
    shown->available = status.ok();
    if (!status.ok()) {
      shown->device.set_problem(
          absl::StrCat("its daemon cannot be used: ", status.message()));
    }
    devices.push_back(
        {std::move(shown), Lists(*daemon, info) ? daemon->session : nullptr});
  }
  return devices;
}

std::vector<int> DeviceIdMap::Alternatives(int id, Move move) {
  const Assignment& own = by_id_[id];
  std::vector<int> others;
  for (int other = 0; other < size(); ++other) {
    const auto& [daemon, info] = by_id_[other];
    if (daemon == own.daemon || !daemon->answered || !Check(other).ok()) {
      continue;
    }
    if (move == Move::kShare ||
        (!daemon->session && FaultLevel(info) <= FaultLevel(own.info) &&
         AreAlike(info, own.info))) {
      others.push_back(other);
    }
  }
  std::shuffle(others.begin(), others.end(), random_);
  return others;
}

std::optional<int> DeviceIdMap::Best(int id, Move move) {
  const Assignment& own = by_id_[id];
  const std::vector<int> others = Alternatives(id, move);
  if (others.empty()) return std::nullopt;
  const auto rank = [&](int other) {
    const auto& [daemon, info] = by_id_[other];
    return std::tuple(!info.device.problem().empty(), !AreAlike(info, own.info),
                      RankOf(*daemon, info));
  };
  return *std::min_element(others.begin(), others.end(),
                           [&](int a, int b) { return rank(a) < rank(b); });
}

std::optional<DeviceIdMap::Rebalancing> DeviceIdMap::FindRebalancing(
    int id, Move move) {
  const Assignment& own = by_id_[id];
  std::vector<int> others = Alternatives(id, move);
  std::erase_if(others, [&](int other) {
    const ListedDevice& info = by_id_[other].info;
    return FaultLevel(info) > FaultLevel(own.info) || !AreAlike(info, own.info);
  });
  const auto load_at = [this](int at, double more_sessions = 0) {
    return LoadOf(*by_id_[at].daemon, by_id_[at].info, more_sessions);
  };
  const double cards = CountWorking(*own.daemon);
  double total = load_at(id) * cards;
  for (const int other : others) total += load_at(other);
  const double mean = total / (cards + static_cast<double>(others.size()));
  std::erase_if(others, [&](int other) {
    return load_at(other) >= mean || load_at(other, 1) >= load_at(id);
  });
  if (others.empty() || load_at(id) <= mean) return std::nullopt;
  std::vector<double> room;
  room.reserve(others.size());
  for (const int other : others) room.push_back(mean - load_at(other));
  std::discrete_distribution<size_t> choose(room.begin(), room.end());
  return Rebalancing{(load_at(id) - mean) * cards, others[choose(random_)]};
}

void DeviceIdMap::Apply(int id, int other, Move move) {
  if (move == Move::kSwap) {
    std::swap(by_id_[id], by_id_[other]);
  } else {
    by_id_[id] = by_id_[other];
  }
}

}  // namespace polaris::internal
