// Twenty clients compete for the three model cards of two daemons, through
// proxies that cut their connections, while further clients are killed.
// contestant.cc has the checks. CONTEST_SEED and CONTEST_ROUNDS vary the run.
#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <list>
#include <optional>
#include <set>

#include "absl/strings/str_format.h"
#include "tests/backends/rig.h"
#include "tests/chaos/proxy.h"
#include "tests/support/daemon.h"
#include "tests/support/testing.h"

namespace polaris {
namespace {

using std::chrono::milliseconds;

constexpr int kClients = 20;
// Survivors must outlast a busy machine; victims should soon be forgotten.
constexpr int kLongLease = 60;
constexpr int kShortLease = 2;

int Setting(const char* name, int otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::stoi(value) : otherwise;
}

// A daemon, its cards and the proxy in front of it.
struct Site {
  Site(int cards, uint64_t seed) : rig(Backend::kXrt, cards), random(seed) {
    xclbin::Metadata xclbin =
        XclbinOf({"krnl_arrayAdd", "rampage"}, 2, 8 * kMiB);
    xclbin.kernels[1].units[0].banks = {{0}, {}};
    xclbin.kernels[1].units[1].banks = {{1}, {}};
    rig.Add("x", xclbin);
    daemon.emplace(rig.Flags({"--session_grace=2s", "--log_level=error"}));
    rig.cards()->Unexport();
    proxy.emplace(daemon->address(), [this](int /*connection*/) {
      return Plan{.mishap = random.OneIn(4) ? Plan::kLate : Plan::kCut,
                  .at = 64 * kKiB << random.Between(0, 4),
                  .pause = milliseconds(random.Skewed(300)),
                  .in_burst = random.Between(12, 60)};
    });
  }

  int cuts() const {
    return proxy->struck(Plan::kCut) + proxy->struck(Plan::kLate);
  }
  bool IsAtRest() const {
    return std::ranges::all_of(
        Client({daemon->address()}).ListDevices(), [](const DeviceInfo& card) {
          return card.reserved_by.empty() && card.waiting_tenants.empty() &&
                 card.problem.empty() && card.saved_bytes == 0;
        });
  }

  Rig rig;
  Random random;
  std::optional<Daemon> daemon;
  std::optional<Proxy> proxy;
};

TEST(Contest, NoCardIsHeldTwiceNoWaiterIsForgottenAndNoByteChanges) {
  const int seed = Setting("CONTEST_SEED", 1);
  const int rounds = Setting("CONTEST_ROUNDS", 3);
  const Site large(/*cards=*/2, seed);
  const Site small(/*cards=*/1, seed + 1);
  const TemporaryFolder folder;
  int number = seed * 1000;
  const auto start = [&](int own_rounds, int lease) {
    const std::vector<std::string> arguments = {
        "env",
        absl::StrCat("POLARIS_SERVER=", large.proxy->address(), ",",
                     small.proxy->address()),
        "tests/reservations/contestant",
        std::to_string(++number),
        std::to_string(own_rounds),
        std::to_string(lease),
        folder.path()};
    return Child::Fork([&] { return Child::Exec(arguments); }).value();
  };
  const auto turns = [&] {
    std::ifstream file(folder.path() / "turns");
    return std::vector<std::string>(std::istream_iterator<std::string>(file),
                                    {});
  };

  Random random(seed);
  int killed = 0;
  const auto kill = [&](Child& victim) {
    // With so short a lease it may have lost its session, but it has found no
    // fault.
    EXPECT_NE(victim.Stop(SIGKILL), 1);
    ++killed;
  };
  // The first are ahead of everyone, so that some die with a card in hand.
  std::list<Child> victims;
  while (victims.size() < 3) victims.push_back(start(1000, kShortLease));
  ASSERT_TRUE(Eventually([&] { return turns().size() >= 3; }));
  std::list<Child> survivors;
  while (survivors.size() < kClients)
    survivors.push_back(start(rounds, kLongLease));

  const auto limit =
      std::chrono::steady_clock::now() + rounds * std::chrono::minutes(1);
  while (!survivors.empty()) {
    ASSERT_LT(std::chrono::steady_clock::now(), limit)
        << survivors.size() << " clients still wait";
    std::this_thread::sleep_for(milliseconds(random.Between(0, 2000)));
    kill(victims.front());
    victims.pop_front();
    victims.push_back(start(1000, kShortLease));
    survivors.remove_if([](Child& each) {
      const std::optional<int> status = each.Wait(/*block=*/false);
      EXPECT_EQ(status.value_or(0), 0);
      return status.has_value();
    });
  }
  for (Child& victim : victims) kill(victim);

  EXPECT_TRUE(Eventually([&] { return large.IsAtRest() && small.IsAtRest(); }));
  const std::vector<std::string> taken = turns();
  EXPECT_GE(taken.size(), kClients * rounds);
  EXPECT_EQ(std::set(taken.begin(), taken.end()).size(), 3);
  EXPECT_GE(large.cuts() + small.cuts(), kClients);
  absl::PrintF("%d turns, %d cuts, %d clients killed\n", taken.size(),
               large.cuts() + small.cuts(), killed);
}

}  // namespace
}  // namespace polaris
