// Pools whose daemons are down, silent, draining or replaced.
#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <list>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/bytes.h"
#include "polaris.h"
#include "tests/access/certificates.h"
#include "tests/chaos/proxy.h"
#include "tests/pool/daemons.h"
#include "tests/pool/rig.h"
#include "tests/support/daemon.h"
#include "tests/support/testing.h"

namespace polaris {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::UnorderedElementsAre;

constexpr char kToken[] = "s3cret-0123456789abcdef0123456789";

TEST(Pool, DaemonsThatAreDownFullOrDrainingAreSkipped) {
  const std::string config =
      absl::StrCat("version: 1 tenant { name: 'a' sessions: 1 token_sha256: '",
                   Sha256(kToken), "' }");
  const Daemon full({"--config=" + WriteTestFile("config", config)});
  const Daemon good;
  Daemon draining({kSlowDrain});
  const DeadEnd refusing(DeadEnd::kRefuses);
  const DeadEnd mute(DeadEnd::kAcceptsAndSaysNothing);
  const DeadEnd dropping(DeadEnd::kDropsPackets);
  ClientOptions options{full.address()};
  options.token_file = WriteTestFile("token", kToken);
  const Client filler(options);
  const Client holder = Drain(draining);
  const std::list<Client> busy = Occupy(good, 3);

  options.server = ListOf(refusing, mute, dropping, full, draining, good);
  const auto start = std::chrono::steady_clock::now();
  const Client client(options);
  // That is when the silent ones would time out.
  EXPECT_LT(std::chrono::steady_clock::now() - start, std::chrono::seconds(4));
  EXPECT_EQ(client.device_count(), 1);
  EXPECT_EQ(Exercise(client.OpenDevice()), good.address());

  options.server = ListOf(refusing, full, draining);
  for (const char* cause : {"past the limit", "draining", "refused"}) {
    EXPECT_THAT([&] { Client(options).lost(); },
                ThrowsError(ErrorCode::kResourceExhausted, cause));
  }
  for (const std::string& list :
       {ListOf(draining), ListOf(refusing, draining)}) {
    EXPECT_THAT([&] { Client({list}).lost(); },
                ThrowsError(ErrorCode::kUnavailable,
                            "no session with " + draining.address()));
  }
}

TEST(Pool, OnlyTheFirstListingWaitsForASilentDaemon) {
  const Daemon good;
  const DeadEnd mute(DeadEnd::kAcceptsAndSaysNothing);
  const Client client({ListOf(mute, good)});
  // Each wait is over 0.5 s, and a busy machine may slow any one listing.
  EXPECT_TRUE(Eventually([&] {
    const auto start = std::chrono::steady_clock::now();
    EXPECT_THAT(ServersOf(client), ElementsAre(good.address()));
    return std::chrono::steady_clock::now() - start <
           std::chrono::milliseconds(500);
  }));
}

TEST(Pool, ALateAnswerDoesNotHideADaemonWhoseSessionWorks) {
  const Daemon near;
  const Daemon far;
  std::atomic<bool> stalls = false;
  const Proxy proxy(far.address(), [&](int) {
    return Plan{.mishap = stalls ? Plan::kStall : Plan::kNone};
  });
  const Client client({ListOf(near, proxy)});
  ASSERT_TRUE(Eventually([&] { return client.ListDevices().size() == 2; }));
  for (const int id : {0, 1}) Exercise(client.OpenDevice(id));
  stalls = true;
  for (const DeviceInfo& device : client.ListDevices()) {
    EXPECT_EQ(device.problem, "");
  }
  EXPECT_GT(proxy.struck(Plan::kStall), 0);
}

class BetweenListingAndOpening : public testing::TestWithParam<int> {};

TEST_P(BetweenListingAndOpening, DeviceZeroGoesElsewhereAndOtherIdsStay) {
  Daemon first({kSlowDrain});
  const Daemon second;
  const Daemon third;
  const std::array busy = {Occupy(second, 2), Occupy(third, 4)};
  const Client unseen({ListOf(first, second, third)});
  const Client seen({ListOf(first, second, third)});
  ASSERT_THAT(ServersOf(seen),
              ElementsAre(first.address(), second.address(), third.address()));
  std::optional<Client> holder;
  if (GetParam() == SIGTERM) holder = Drain(first);
  if (GetParam() == SIGKILL) first.Kill();
  if (GetParam() == SIGSTOP) first.process().Signal(SIGSTOP);

  EXPECT_EQ(Exercise(seen.OpenDevice(0)), second.address());
  EXPECT_EQ(Exercise(unseen.OpenDevice(0)), second.address());
  EXPECT_THAT(ServersOf(seen),
              ElementsAre(second.address(), second.address(), third.address()));
  if (GetParam() == SIGSTOP) first.Kill();
}

INSTANTIATE_TEST_SUITE_P(BySignal, BetweenListingAndOpening,
                         testing::Values(SIGKILL, SIGTERM, SIGSTOP));

TEST(Pool, AnotherIdWaitsForItsDaemonToComeBack) {
  const Daemon first;
  std::optional<Daemon> second(std::in_place);
  const std::string address = second->address();
  const std::list<Client> busy = Occupy(*second, 1);
  const Client client({ListOf(first, *second)});
  ASSERT_THAT(ServersOf(client), ElementsAre(first.address(), address));
  const Buffer kept = client.OpenDevice(0).Malloc(4);
  Exercise(client.OpenDevice(1));

  second.reset();
  EXPECT_TRUE(client.lost());
  EXPECT_THAT([&] { client.OpenDevice(1); },
              ThrowsError(ErrorCode::kUnavailable, address));
  EXPECT_THAT(client.ListDevices().at(1).problem, HasSubstr("refused"));

  second.emplace(Strings{"--listen=" + address});
  EXPECT_EQ(Exercise(client.OpenDevice(1)), address);
  EXPECT_FALSE(client.lost());
  EXPECT_EQ(client.device_count(), 2);
  Queue queue = client.OpenDevice(0).CreateQueue();
  EXPECT_EQ(ReadAll(queue, kept), std::string(4, '\0'));
}

TEST(Pool, OneDaemonCanBeReplacedBySeveral) {
  std::optional<Daemon> old(std::in_place, Strings{"--listen=127.0.0.2:0"});
  const std::string port = PortOf(*old);
  SetAddresses("growing.test", {"127.0.0.2"});
  const Client client({"growing.test" + port});
  const Daemon a({"--listen=127.0.0.3" + port});
  const Daemon b({"--listen=127.0.0.4" + port});
  SetAddresses("growing.test", {"127.0.0.3", "127.0.0.4"});
  old.reset();
  Exercise(client.OpenDevice(0));
  EXPECT_THAT(ServersOf(client),
              UnorderedElementsAre(a.address(), b.address()));
}

// The only test of polaris.h in this process, which keeps its pool for good.
TEST(Pool, APolarisProgramLivesThroughARollingUpdate) {
  std::optional<Daemon> old[2];
  old[0].emplace(Strings{"--listen=127.0.0.2:0", kSlowDrain});
  const std::string port = PortOf(*old[0]);
  old[1].emplace(Strings{"--listen=127.0.0.3" + port});
  std::list<Client> busy = Occupy(*old[1], 1);
  SetAddresses("cards.test", {"127.0.0.3", "127.0.0.2"});
  setenv("POLARIS_SERVER", ("cards.test" + port).c_str(), 1);
  const auto ids = [] {
    std::vector<int> all(8);
    all.resize(std::max(polaris_get_devices(all.data(), all.size()), 0));
    return all;
  };
  ASSERT_THAT(ids(), ElementsAre(0, 1));

  PolarisContext* contexts[2];
  void* blocks[2];
  const auto open = [&](int id) {
    contexts[id] = polaris_create_context(id);
    EXPECT_EQ(polaris_malloc(contexts[id], (id + 1) * kMiB, &blocks[id]),
              POLARIS_OK);
  };
  for (const int id : {0, 1}) {
    open(id);
    EXPECT_EQ(old[id]->Used(), (id + 1) * kMiB);
  }
  for (const int id : {0, 1}) {
    int value = id + 7;
    polaris_memcpy(contexts[1], POLARIS_HOST_TO_DEVICE, blocks[1], &value, 4);
    EXPECT_EQ(polaris_memcpy(contexts[id], POLARIS_DEVICE_TO_DEVICE, blocks[0],
                             blocks[1], 4),
              POLARIS_OK);
    value = 0;
    polaris_memcpy(contexts[0], POLARIS_DEVICE_TO_HOST, &value, blocks[0], 4);
    EXPECT_EQ(value, id + 7);
    EXPECT_EQ(polaris_memset(contexts[id], blocks[1 - id], 4),
              POLARIS_ERR_NOT_SUPPORT);
    EXPECT_THAT(polaris_last_error(), HasSubstr("on another daemon"));
  }

  // A session outlasts its daemon's place in DNS.
  old[0]->process().Signal(SIGTERM);
  SetAddresses("cards.test", {"127.0.0.3"});
  EXPECT_EQ(polaris_create_context(2), nullptr);
  EXPECT_THAT(ids(), ElementsAre(0, 1));
  PolarisContext* sibling = polaris_create_context(0);
  EXPECT_EQ(polaris_memset(sibling, blocks[0], 4), POLARIS_OK);
  polaris_destroy_context(sibling);

  std::optional<Daemon> fresh[2];
  Strings addresses = {"127.0.0.2", "127.0.0.3"};
  for (const int id : {0, 1}) {
    old[id].reset();
    EXPECT_EQ(polaris_memset(contexts[id], blocks[id], 4), POLARIS_ERR_RUNTIME);
    EXPECT_EQ(polaris_memset(contexts[1 - id], blocks[1 - id], 4), POLARIS_OK);
    EXPECT_TRUE(Eventually([&] { return ids() == std::vector{1 - id}; }));
    addresses[id] = absl::StrCat("127.0.0.", 4 + id);
    fresh[id].emplace(Strings{"--listen=" + addresses[id] + port});
    SetAddresses("cards.test", addresses);

    PolarisContext* lost = contexts[id];
    void* stale = blocks[id];
    open(id);
    EXPECT_EQ(fresh[id]->Used(), (id + 1) * kMiB);
    EXPECT_THAT(ids(), ElementsAre(0, 1));
    EXPECT_EQ(polaris_memset(contexts[id], stale, 4), POLARIS_ERR_RUNTIME);
    EXPECT_THAT(polaris_last_error(), HasSubstr("is lost"));
    polaris_destroy_context(lost);
  }
  for (PolarisContext* context : contexts) polaris_destroy_context(context);
}

}  // namespace
}  // namespace polaris
