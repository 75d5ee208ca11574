#include "client/pool/survey.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <exception>
#include <functional>
#include <random>
#include <set>
#include <utility>

#include "absl/time/clock.h"
#include "base/mutex.h"
#include "base/status.h"
#include "client/boundary/process.h"
#include "proto/errors.h"

namespace polaris::internal {
namespace {

// After the first good answer, the others get this, and twice what that took.
constexpr std::chrono::milliseconds kTimeForStragglers(500);
// In place of that, for those that were silent before.
constexpr std::chrono::milliseconds kTimeForTheSilent(20);
constexpr int kTriesToList = 3;

// Whether the addresses of a name are one daemon's, as those of localhost are.
bool IsOneDaemon(const std::vector<Endpoint>& endpoints) {
  return endpoints.size() == 1 ||
         (endpoints.size() == 2 && endpoints[0].IsLocal() &&
          endpoints[1].IsLocal() &&
          endpoints[0].name.family() != endpoints[1].name.family());
}

bool OffersDevice(const SurveyReply& answer) {
  const auto& devices = answer.listing.devices();
  return answer.CheckAccepting().ok() &&
         std::any_of(devices.begin(), devices.end(),
                     [](const auto& each) { return each.problem().empty(); });
}

// At most `most` of them, in an order that does not depend on the resolver's.
void SampleAndSort(std::vector<Endpoint>& endpoints, size_t most) {
  if (!IsOneDaemon(endpoints)) {
    for (Endpoint& endpoint : endpoints) endpoint.has_siblings = true;
  }
  if (endpoints.size() > most) {
    // The same for the whole process, so that its sample stays the same.
    static const uint32_t salt = std::random_device()();
    const auto lot = [](const Endpoint& endpoint) {
      return std::hash<std::string>()(absl::StrCat(salt, endpoint.Uri()));
    };
    std::sort(
        endpoints.begin(), endpoints.end(),
        [&](const Endpoint& a, const Endpoint& b) { return lot(a) < lot(b); });
    endpoints.resize(most);
  }
  std::sort(endpoints.begin(), endpoints.end(),
            [](const Endpoint& a, const Endpoint& b) {
              return std::memcmp(a.name.get(), b.name.get(),
                                 std::min(a.name.size, b.name.size)) < 0;
            });
}

// Daemons that listen on IPv4 alone are not down on IPv6, nor the reverse.
void DropUnusedFamily(std::vector<SurveyReply>& of_one_name) {
  std::set<int> used;
  for (const SurveyReply& each : of_one_name) {
    if (each.status.ok()) used.insert(each.endpoint.name.family());
  }
  if (used.empty()) return;
  std::erase_if(of_one_name, [&](const SurveyReply& each) {
    return !used.contains(each.endpoint.name.family());
  });
}

// One survey. Neither a look-up nor a diagnosis can be interrupted, so its
// threads are left behind, and each keeps it alive until the deadline at the
// latest.
class SurveyRound : public std::enable_shared_from_this<SurveyRound> {
 public:
  SurveyRound(const PoolOptions& where, Credentials credentials,
              std::set<std::string> silent)
      : servers_(where.servers),
        settings_(where.settings),
        credentials_(std::move(credentials)),
        silent_(std::move(silent)) {
    answers_.reserve(servers_.size());
    for (const Address& server : servers_) {
      answers_.push_back({{.server = server.ToString(),
                           .status = absl::DeadlineExceededError(
                               "looking up the name timed out")}});
    }
  }

  // The answers for each entry of the list.
  std::vector<std::vector<SurveyReply>> Run() {
    MutexLock lock(mutex_);
    for (size_t entry = 0; entry < servers_.size(); ++entry) {
      Start(entry, 0, [this, entry] { return LookUpAndAsk(entry); });
    }
    while (pending_ > 0 && SteadyNow() < end_) {
      if (offered_ && expected_ == 0) {
        const Instant now = SteadyNow();
        end_ = std::min(end_, now + kTimeForTheSilent + (now - start_));
      }
      changed_.WaitUntil(mutex_, end_);
    }
    over_ = true;
    for (std::vector<SurveyReply>& entry : answers_) {
      for (SurveyReply& each : entry) {
        if (each.status.ok() || !each.channel) continue;
        std::exchange(each.channel, nullptr)->Cut();
      }
    }
    return std::move(answers_);
  }

 private:
  // Runs `work` on a thread. Its failure becomes that answer's.
  void Start(size_t entry, size_t place, std::function<absl::Status()> work)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const bool expected = !silent_.contains(answers_[entry][place].Key());
    const auto run = [self = shared_from_this(), entry, place, expected,
                      work = std::move(work)] {
      absl::Status status;
      try {
        status = work();
      } catch (const std::exception& error) {
        status = absl::ResourceExhaustedError(error.what());
      }
      MutexLock lock(self->mutex_);
      if (!status.ok() && !self->over_) {
        self->answers_[entry][place].status = std::move(status);
      }
      --self->pending_;
      if (expected) --self->expected_;
      self->changed_.SignalAll();
    };
    try {
      StartThread(run).detach();
      ++pending_;
      if (expected) ++expected_;
    } catch (const std::exception& error) {
      answers_[entry][place].status =
          Exhausted("cannot start a thread: ", error.what());
    }
  }

  absl::Status LookUpAndAsk(size_t entry) {
    ASSIGN_OR_RETURN(std::vector<Endpoint> endpoints,
                     Endpoint::Resolve(servers_[entry], deadline_));
    SampleAndSort(endpoints, kMostAddresses / servers_.size());
    MutexLock lock(mutex_);
    if (over_) return absl::OkStatus();
    answers_[entry].resize(endpoints.size());
    for (size_t place = 0; place < endpoints.size(); ++place) {
      const Endpoint& endpoint = endpoints[place];
      answers_[entry][place] = {endpoint.ToString(), endpoint, NoAnswer()};
      Start(entry, place, [this, endpoint, entry, place] {
        return Ask(endpoint, entry, place);
      });
    }
    return absl::OkStatus();
  }

  absl::Status Ask(const Endpoint& endpoint, size_t entry, size_t place) {
    for (int tries = 1;; ++tries) {
      absl::Status status = AskOnce(endpoint, entry, place);
      // Either may be a connection that was cut by chance.
      if (tries == kTriesToList || IsOver() ||
          !(absl::IsAborted(status) || absl::IsUnauthenticated(status))) {
        return status;
      }
    }
  }

  absl::Status AskOnce(const Endpoint& endpoint, size_t entry, size_t place) {
    MutexLock lock(mutex_);
    if (over_) return NoAnswer();
    ASSIGN_OR_RETURN(const std::shared_ptr<Channel> channel,
                     Channel::Create(endpoint, credentials_));
    answers_[entry][place].channel = channel;
    lock.Unlock();

    v1::ListDevicesRequest request;
    request.set_reservation(settings_.reservation);
    v1::ListDevicesResponse listing;
    absl::Status status = channel->Call(
        "ListDevices", {kDialTimeout, deadline_}, request, listing);
    if (!status.ok())
      return channel->ExplainFirstFailure(status, settings_, deadline_);
    // An older daemon ignores the token, and would offer its shared cards.
    if (!settings_.reservation.empty() && !listing.devices().empty() &&
        !listing.devices(0).own()) {
      return absl::FailedPreconditionError("it knows nothing of reservations");
    }
    lock.Lock();
    if (over_) return status;
    SurveyReply& answer = answers_[entry][place];
    answer.status = absl::OkStatus();
    answer.listing = std::move(listing);
    answer.took = SteadyNow() - start_;
    if (OffersDevice(answer)) {
      offered_ = true;
      end_ = std::min(end_, start_ + kTimeForStragglers + 3 * answer.took);
    }
    return status;
  }

  bool IsOver() {
    MutexLock lock(mutex_);
    return over_;
  }

  const std::vector<Address> servers_;
  const Settings settings_;
  const Credentials credentials_;
  const std::set<std::string> silent_;
  const absl::Time deadline_ = absl::Now() + kDialTimeout;
  const Instant start_ = SteadyNow();

  Mutex mutex_;
  CondVar changed_;
  Instant end_ ABSL_GUARDED_BY(mutex_) =
      start_ + absl::ToChronoMilliseconds(kDialTimeout);
  int pending_ ABSL_GUARDED_BY(mutex_) = 0;
  // The pending threads whose daemons were not silent before.
  int expected_ ABSL_GUARDED_BY(mutex_) = 0;
  bool offered_ ABSL_GUARDED_BY(mutex_) = false;
  // Once this is set, Run() has taken the answers.
  bool over_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::vector<SurveyReply>> answers_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

absl::Status SurveyReply::CheckAccepting() const {
  const std::string& refusal = listing.refusal();
  if (!status.ok() || refusal.empty()) return status;
  const int code = listing.refusal_code();
  return WithDetail({code > 0 ? static_cast<absl::StatusCode>(code)
                              : absl::StatusCode::kUnavailable,
                     refusal},
                    {});
}

std::vector<SurveyReply> Survey(const PoolOptions& where,
                                std::set<std::string> silent) {
  absl::StatusOr<Credentials> credentials = Credentials::Load(where.settings);
  if (!credentials.ok()) {
    return {{.server = where.servers[0].ToString(),
             .status = credentials.status()}};
  }
  // A child that is forked from now on would lack the threads.
  WatchForFork();
  std::vector<SurveyReply> all;
  std::set<std::string> instances;
  for (std::vector<SurveyReply>& entry :
       std::make_shared<SurveyRound>(where, *std::move(credentials),
                                     std::move(silent))
           ->Run()) {
    DropUnusedFamily(entry);
    for (SurveyReply& answer : entry) {
      const std::string& instance = answer.listing.instance();
      if (instance.empty() || instances.insert(instance).second) {
        all.push_back(std::move(answer));
      }
    }
  }
  return all;
}

absl::Status NobodyAnswers(const std::vector<SurveyReply>& answers) {
  std::vector<DaemonFailure> failures;
  failures.reserve(answers.size());
  for (const SurveyReply& each : answers) {
    failures.push_back({each.server, each.CheckAccepting()});
  }
  return NoSession(std::move(failures));
}

}  // namespace polaris::internal
