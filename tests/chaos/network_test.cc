// One kind of bad network at a time, and many clients at once.
#include <sys/resource.h>

#include <barrier>
#include <future>
#include <list>

#include "absl/cleanup/cleanup.h"
#include "client/c_api/handles.h"
#include "proto/errors.h"
#include "tests/chaos/proxy.h"
#include "tests/support/daemon.h"
#include "tests/support/testing.h"

namespace polaris {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

// The order in which a client without TLS connects.
constexpr int kCommands = 0;
constexpr int kBulk = 1;
// Its stalls are noticed within 2 s.
constexpr seconds kLease(5);

Plan Unharmed(int /*connection*/) { return {}; }

Proxy::Planner Only(int connection, const Plan& plan) {
  return [=](int each) { return each == connection ? plan : Plan(); };
}

// Doubles `size` random bytes in place, which must happen exactly once.
void ExpectJobIsRight(const Client& client, size_t size) {
  const Device device = client.OpenDevice();
  Queue queue = device.CreateQueue();
  std::vector<Buffer> buffers;
  const Buffer& buffer = buffers.emplace_back(device.Malloc(size));
  std::string bytes = Random(size).Bytes(size);
  std::memcpy(bytes.data(), "\x15\0\0\0", 4);
  queue.Write(buffer, bytes.data(), size);
  queue.Run("krnl_arrayAdd", {buffer, buffer, buffer, 1});
  bytes[0] *= 2;
  EXPECT_TRUE(ReadAll(queue, buffer) == bytes);
  queue.Free(std::move(buffers));
}

class NetworkTest : public testing::Test {
 protected:
  Daemon daemon_{{"--session_grace=2s", "--log_level=error"}};
};

TEST_F(NetworkTest, ACutAtAnyPointFromOpenToCloseGoesUnnoticed) {
  const Client observer;
  const auto used = [&] { return observer.ListDevices()[0].banks[0].used; };
  for (const auto& [mishap, direction] :
       {std::pair(Plan::kCut, Plan::kToDaemon),
        std::pair(Plan::kCut, Plan::kToClient),
        std::pair(Plan::kLate, Plan::kToDaemon)}) {
    bool struck = true;
    uint64_t at = 0;
    for (; struck; at += 37) {
      SCOPED_TRACE(testing::Message() << mishap << direction << " at " << at);
      const Proxy proxy(
          daemon_.address(),
          Only(kCommands, {mishap, direction, at, milliseconds(3)}));
      {
        // Only closing the session can free `kept` in time.
        const Client client({proxy.address(), std::chrono::hours(1)});
        ExpectJobIsRight(client, 256);
        ASSERT_EQ(used(), 0);
        Buffer kept = client.OpenDevice().Malloc(kMiB);
        ASSERT_EQ(used(), kMiB);
        kept.c_handle()->session = nullptr;
      }
      ASSERT_TRUE(Eventually([&] { return used() == 0; }));
      struck = proxy.struck(mishap) > 0;
    }
    EXPECT_GT(at, 500);
  }
}

TEST_F(NetworkTest, AStallOfEitherConnectionAloneGoesUnnoticed) {
  const std::pair<int, Plan> cases[] = {
      {kCommands, {Plan::kStall, Plan::kToDaemon, 0}},
      {kCommands, {Plan::kStall, Plan::kToDaemon, 750}},
      {kBulk, {Plan::kStall, Plan::kToClient, 0}},
      {kBulk, {Plan::kStall, Plan::kToDaemon, 3 * kMiB}},
      {kBulk, {Plan::kStall, Plan::kToClient, 3 * kMiB}},
      // The proxy reads nothing either, so the client's write is stuck.
      {kBulk, {Plan::kDelay, Plan::kToDaemon, kMiB, std::chrono::hours(1)}},
  };
  std::vector<std::future<void>> runs;
  for (const auto& each : cases) {
    runs.push_back(std::async(std::launch::async, [&] {
      const Proxy proxy(daemon_.address(), Only(each.first, each.second));
      ExpectJobIsRight(Client({proxy.address(), kLease}), 12 * kMiB);
      EXPECT_EQ(proxy.struck(each.second.mishap), 1);
    }));
  }
  for (std::future<void>& run : runs) run.get();
}

TEST_F(NetworkTest, LargeCopiesFinishThoughEveryConnectionIsSoonCut) {
  for (const uint64_t at : {3 * kMiB, 300 * kKiB}) {
    for (const Plan::Direction direction : {Plan::kToDaemon, Plan::kToClient}) {
      const Proxy proxy(daemon_.address(), [=](int) {
        return Plan{Plan::kCut, direction, at};
      });
      const Client client({proxy.address(), seconds(30)});
      ExpectJobIsRight(client, 8 * at);
      EXPECT_GE(proxy.struck(Plan::kCut), 8);

      // Though downloads now go in pieces, one that is refused changes nothing.
      const Buffer buffer = client.OpenDevice().Malloc(8 * at);
      std::string host(buffer.size(), '?');
      Queue queue = client.OpenDevice().CreateQueue();
      EXPECT_THAT([&] { queue.Read(host.data(), buffer.At(1), host.size()); },
                  ThrowsError(ErrorCode::kInvalidArgument, "do not fit"));
      EXPECT_TRUE(host == std::string(host.size(), '?'));
    }
  }
}

TEST_F(NetworkTest, ALateChunkOfAnOldUploadChangesNothing) {
  const Proxy proxy(
      daemon_.address(),
      Only(kBulk, {Plan::kLate, Plan::kToDaemon, 500, milliseconds(300)}));
  const Device device = Client({proxy.address(), seconds(30)}).OpenDevice();
  Queue queue = device.CreateQueue();
  const Buffer buffer = device.Malloc(130 * kKiB);
  const std::string old(buffer.size(), 'o');
  queue.Write(buffer, old.data(), old.size());
  queue.Fill(buffer, 'n', buffer.size());
  std::this_thread::sleep_for(milliseconds(500));
  EXPECT_EQ(proxy.struck(Plan::kLate), 1);
  EXPECT_TRUE(ReadAll(queue, buffer) == std::string(buffer.size(), 'n'));
}

// Each that is not acknowledged counts as 2 MiB, of 256 MiB for the session.
TEST_F(NetworkTest, DownloadsOfIdleQueuesHoldNothing) {
  for (const int latency : {0, 1}) {
    Proxy proxy(daemon_.address(), [=](int) {
      return Plan{.latency = milliseconds(latency), .burst = kMiB};
    });
    const Device device = Client({proxy.address(), seconds(30)}).OpenDevice();
    const Buffer buffer = device.Malloc(130 * kKiB);
    std::vector<Queue> queues;
    for (int i = 0; i < 150; ++i) {
      ASSERT_EQ(ReadAll(queues.emplace_back(device.CreateQueue()), buffer)[0],
                0);
      // The acknowledgement is still in the proxy.
      if (latency > 0) proxy.CutAll();
    }
  }
}

TEST_F(NetworkTest, ASlowLinkIsNotAStall) {
  // One chunk takes well over the second of silence that is allowed.
  const Proxy proxy(daemon_.address(), [](int) {
    return Plan{.latency = milliseconds(15), .burst = 16 * kKiB};
  });
  ExpectJobIsRight(Client({proxy.address(), kLease}), 2 * kMiB);
  EXPECT_EQ(proxy.connections(), 2);
}

TEST(LongLaunch, ItIsNotAStallAndOutlastsACut) {
  const Daemon daemon({"--session_grace=4s", "--launch_timeout=4s"});
  Proxy proxy(daemon.address(), Unharmed);
  const Device device = Client({proxy.address()}).OpenDevice();
  const Buffer buffer = device.Malloc(4);
  device.InjectFault(Fault::kHang);
  const std::jthread cutter([&] {
    std::this_thread::sleep_for(seconds(3));
    EXPECT_EQ(proxy.connections(), 2);
    proxy.CutAll();
  });
  EXPECT_THAT(
      [&] {
        device.CreateQueue().Run("krnl_arrayAdd", {buffer, buffer, buffer, 1});
      },
      ThrowsError(ErrorCode::kDeadlineExceeded, "krnl_arrayAdd"));
  // Had it been sent as a new launch, that one would have ended.
  EXPECT_EQ(Client().ListDevices()[0].hung_compute_units.size(), 1);
  device.InjectFault(Fault::kReset);
}

TEST_F(NetworkTest, AnOutageIsSurvivedWithinTheLeaseAndReportedAfterIt) {
  std::optional<Proxy> proxy(std::in_place, daemon_.address(), Unharmed);
  const std::string address = proxy->address();
  const Client patient({address, seconds(60)});
  const Client hasty({address});
  const Device hastys = hasty.OpenDevice();
  const Buffer buffer = patient.OpenDevice().Malloc(4);
  Queue queue = patient.OpenDevice().CreateQueue();
  queue.Fill(buffer, 'x', 4);

  proxy.reset();
  auto read =
      std::async(std::launch::async, [&] { return ReadAll(queue, buffer); });
  EXPECT_THAT([&] { hastys.Malloc(4); },
              ThrowsError(ErrorCode::kSessionLost, "Connection refused"));
  proxy.emplace(daemon_.address(), Unharmed, address);
  EXPECT_EQ(read.get(), "xxxx");
  EXPECT_FALSE(patient.lost());
  EXPECT_TRUE(hasty.lost());
  ExpectJobIsRight(Client({address}), 256);
}

TEST_F(NetworkTest, StalledAndSlowClientsHoldUpNobodyElse) {
  constexpr std::chrono::hours kForEver(1);
  const Plan plans[] = {{Plan::kDelay, Plan::kToClient, kMiB, kForEver},
                        {Plan::kDelay, Plan::kToDaemon, kMiB, kForEver},
                        {.latency = milliseconds(50), .burst = kKiB}};
  // More of them than the daemon has workers.
  constexpr int kThreads = 10;
  std::atomic<bool> healed = false;
  std::atomic<int> finished = 0;
  std::list<Proxy> proxies;
  std::vector<std::jthread> threads;
  for (const Plan& plan : plans) {
    const Proxy& proxy =
        proxies.emplace_back(daemon_.address(), [&](int number) {
          return number == kCommands || healed ? Plan() : plan;
        });
    const Client client({proxy.address(), seconds(60)});
    for (int i = 0; i < kThreads; ++i) {
      threads.emplace_back([client, &finished] {
        ExpectJobIsRight(client, 3 * kMiB);
        ++finished;
      });
    }
  }
  EXPECT_TRUE(Eventually([&] {
    return proxies.front().struck(Plan::kDelay) > 0 &&
           std::next(proxies.begin())->struck(Plan::kDelay) > 0;
  }));
  ExpectJobIsRight(Client({"", seconds(60)}), 12 * kMiB);
  EXPECT_EQ(finished, 0);
  healed = true;
  for (Proxy& proxy : proxies) proxy.CutAll();
}

TEST_F(NetworkTest, FiveHundredSessionsWorkAtOnce) {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  constexpr int kThreads = 20;
  constexpr int kEach = 25;
  std::barrier all(kThreads);
  const auto work = [&](int first) {
    const absl::Cleanup leave = [&] { all.arrive_and_drop(); };
    std::vector<std::pair<Client, Buffer>> sessions;
    for (int i = first; i < first + kEach; ++i) {
      const Client client({"", seconds(60)});
      const Device device = client.OpenDevice();
      sessions.emplace_back(client, device.Malloc(sizeof(i)));
      device.CreateQueue().Write(sessions.back().second, &i, sizeof(i));
    }
    all.arrive_and_wait();
    for (int i = first; const auto& [client, buffer] : sessions) {
      ExpectJobIsRight(client, i % 10 == 0 ? 130 * kKiB : 256);
      int own = -1;
      client.OpenDevice().CreateQueue().Read(&own, buffer, sizeof(own));
      EXPECT_EQ(own, i++);
    }
    all.arrive_and_wait();
  };
  std::vector<std::future<void>> runs(kThreads);
  for (int i = 0; i < kThreads; ++i) {
    runs[i] = std::async(std::launch::async, work, i * kEach);
  }
  for (std::future<void>& run : runs) run.get();
}

TEST_F(NetworkTest, SmallCopiesArePipelinedInOrderAndAnErrorSurfacesAtTheWait) {
  constexpr uint64_t kCopies = 10000;
  constexpr uint64_t kBad = 9000;
  const Proxy proxy(daemon_.address(),
                    [](int) { return Plan{.latency = milliseconds(1)}; });
  const Device device = Client({proxy.address(), seconds(60)}).OpenDevice();
  const Buffer buffer = device.Malloc(kKiB);
  Queue queue = device.CreateQueue();
  const std::string bytes = Random().Bytes(kCopies + kKiB);
  // All go to the same place, but for one that does not fit.
  for (uint64_t i = 0; i < kCopies; ++i) {
    queue.WriteAsync(buffer.At(i == kBad ? 1 : 0), &bytes[i], kKiB);
  }
  EXPECT_THAT([&] { queue.Finish(); },
              ThrowsError(ErrorCode::kInvalidArgument, "do not fit"));
  EXPECT_TRUE(ReadAll(queue, buffer) == bytes.substr(kBad - 1, kKiB));
  // Waiting for each answer would take a turn for each copy.
  EXPECT_LT(proxy.turns(), kCopies / 8);
}

TEST(BulkConnection, ADevicesFaultInOneCopyDoesNotCutItForOthers) {
  const Daemon daemon;
  const Device device = Client().OpenDevice();
  internal::Link& link = device.c_handle()->session->link();
  const auto bulk = link.GetChannel(internal::Route::kBulk).value();
  EXPECT_THAT(
      link.Report(*bulk, WithDetail(absl::InternalError("the DMA failed"), {})),
      IsOk());
  EXPECT_EQ(link.GetChannel(internal::Route::kBulk).value(), bulk);
  EXPECT_THAT(bulk->Renew({}), IsOk());
  EXPECT_THAT(link.Report(*bulk, absl::UnavailableError("it broke")), IsOk());
  EXPECT_NE(link.GetChannel(internal::Route::kBulk).value(), bulk);
}

}  // namespace
}  // namespace polaris
