// How clients spread over several real daemons, and where an ID leads.
#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <future>
#include <list>
#include <set>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "tests/pool/daemons.h"
#include "tests/pool/rig.h"
#include "tests/support/daemon.h"
#include "tests/support/testing.h"

namespace polaris {
namespace {

using testing::AllOf;
using testing::ElementsAre;

TEST(Pool, ABurstOfThirtySpreadsAndADeathDisturbsOnlyItsOwnClients) {
  constexpr int kClients = 30;
  Daemon victim({"--session_grace=5s"});
  const Daemon second;
  const Daemon third;
  // So that all of the burst sees the same daemon as the best.
  const std::array bystanders = {Occupy(second, 1), Occupy(third, 1)};
  setenv("POLARIS_SERVER", ListOf(victim, second, third).c_str(), 1);
  int start[2];
  int check[2];
  int ready[2];
  for (int* each : {start, check, ready}) ASSERT_EQ(pipe2(each, O_CLOEXEC), 0);
  for (const int each : {start[0], check[0]}) fcntl(each, F_SETFD, 0);
  const Strings arguments = {"/proc/self/exe", "client",
                             std::to_string(start[0]), std::to_string(check[0]),
                             victim.address()};
  std::list<Child> clients;
  while (clients.size() < kClients) {
    clients.push_back(Child::Fork([&] {
                        dup2(ready[1], STDOUT_FILENO);
                        return Child::Exec(arguments);
                      }).value());
  }
  for (const int each : {start[0], check[0], ready[1]}) close(each);
  const auto await_all = [&] {
    char byte = 0;
    for (int i = 0; i < kClients; ++i) EXPECT_EQ(read(ready[0], &byte, 1), 1);
  };
  await_all();
  close(start[1]);
  await_all();
  close(ready[0]);

  const std::array counts = {SessionsAt(victim), SessionsAt(second) - 1,
                             SessionsAt(third) - 1};
  std::printf("clients by daemon: %d %d %d\n", counts[0], counts[1], counts[2]);
  EXPECT_EQ(counts[0] + counts[1] + counts[2], kClients);
  EXPECT_THAT(counts, testing::Each(AllOf(testing::Ge(7), testing::Le(13))));

  victim.Kill();
  close(check[1]);
  std::multiset<int> outcomes;
  for (Child& client : clients) outcomes.insert(client.Wait().value());
  EXPECT_EQ(outcomes.count(kRecovered), counts[0]);
  EXPECT_EQ(outcomes.count(kUndisturbed), kClients - counts[0]);
}

TEST(Pool, HealthyAndLightlyLoadedComeFirstAndTiesAreRandom) {
  const Daemon a;
  const Daemon b;
  const Daemon c;
  const ClientOptions pool{ListOf(a, b, c)};
  std::set<Strings> orders;
  EXPECT_TRUE(Eventually([&] {
    orders.insert(ServersOf(Client(pool)));
    return orders.size() == 6;
  }));

  const std::array busy = {Occupy(a, 2), Occupy(b, 1)};
  const Client earlier(pool);
  const Strings order = {c.address(), b.address(), a.address()};
  EXPECT_EQ(ServersOf(earlier), order);
  Client({c.address()}).OpenDevice().InjectFault(Fault::kUnplug);
  EXPECT_TRUE(Eventually([&] {
    return ServersOf(Client(pool)) ==
           Strings{b.address(), a.address(), c.address()};
  }));
  EXPECT_EQ(ServersOf(earlier), order);
}

TEST(Pool, ClientsThatComeOneByOneFillEveryCardAlike) {
  const Daemon small;
  const Daemon large({"--emulated_devices=3"});
  std::list<Device> devices;
  while (devices.size() < 8) {
    devices.push_back(Client({ListOf(small, large)}).OpenDevice());
  }
  EXPECT_EQ(SessionsAt(small), 2);
  EXPECT_EQ(SessionsAt(large), 6);
}

TEST(Pool, EachIdLeadsToItsOwnCardAndOnlyItsDaemonGetsASession) {
  const Daemon a({"--emulated_devices=2"});
  const Daemon b({"--emulated_devices=2"});
  const Client client({ListOf(a, b)});
  ASSERT_EQ(client.ListDevices().size(), 4);
  EXPECT_EQ(SessionsAt(a) + SessionsAt(b), 0);
  std::list<Buffer> buffers;
  for (int id = 0; id < client.device_count(); ++id) {
    const Device device = client.OpenDevice(id);
    Exercise(device);
    buffers.push_back(device.Malloc((id + 1) * kMiB, /*bank=*/0));
    if (id == 0) {
      EXPECT_EQ(SessionsAt(a) + SessionsAt(b), 1);
    }
  }
  EXPECT_THAT((std::array{SessionsAt(a), SessionsAt(b)}), ElementsAre(1, 1));
  for (const DeviceInfo& device : client.ListDevices()) {
    EXPECT_EQ(device.banks[0].used / kMiB, device.id + 1);
  }
  for (const int id : {-1, 4}) {
    EXPECT_THAT([&] { client.OpenDevice(id); },
                ThrowsError(ErrorCode::kInvalidArgument, "the pool has 4"));
  }
}

TEST(Pool, ThreadsThatOpenADeviceTogetherShareOneSession) {
  const Daemon a;
  const Daemon b;
  const Client client({ListOf(a, b)});
  std::array<std::future<std::string>, 8> servers;
  for (auto& server : servers) {
    server = std::async(std::launch::async,
                        [&] { return Exercise(client.OpenDevice()); });
  }
  for (auto& server : servers) EXPECT_EQ(server.get(), ServersOf(client)[0]);
  EXPECT_EQ(SessionsAt(a) + SessionsAt(b), 1);
}

TEST(Pool, OnlyACopyCanUseABufferOnAnotherDaemon) {
  const Daemon a;
  const Daemon b;
  const Client client({ListOf(a, b)});
  const Buffer near = client.OpenDevice(0).Malloc(8);
  const Buffer far = client.OpenDevice(1).Malloc(8);
  Queue queue = client.OpenDevice(0).CreateQueue();
  char host[8] = {};
  const std::function<void()> calls[] = {
      [&] { queue.Fill(far, 1, 8); }, [&] { queue.Write(far, host, 8); },
      [&] { queue.Read(host, far, 8); },
      [&] {
        queue.Run("krnl_arrayAdd", {near, far, near, 2});
      }};
  for (const auto& call : calls) {
    EXPECT_THAT(call, ThrowsError(ErrorCode::kNotSupported, "another daemon"));
  }
  EXPECT_EQ(ReadAll(queue, near), std::string(8, '\0'));
}

}  // namespace
}  // namespace polaris

int main(int argc, char** argv) {
  if (argc == 5 && std::string_view(argv[1]) == "client") {
    return polaris::RunClient(argv[2], argv[3], argv[4]);
  }
  testing::InitGoogleMock(&argc, argv);
  return RUN_ALL_TESTS();
}
