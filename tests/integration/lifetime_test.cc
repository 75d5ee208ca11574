// Clients and daemons that exit, die, freeze and restart, as real processes.
#include <fcntl.h>

#include <fstream>
#include <future>

#include "base/bytes.h"
#include "polaris.h"
#include "tests/support/daemon.h"
#include "tests/support/testing.h"

namespace polaris {
namespace {

using std::chrono::milliseconds;

constexpr char kMemory[] = "--emulated_memory=100MiB";
constexpr uint64_t kMost = 90 * kMiB;

Child StartClient(const std::string& behaviour,
                  const std::string& stderr_file = "") {
  // These programs leave things behind on purpose.
  const std::vector<std::string> arguments = {
      "env", "ASAN_OPTIONS=detect_leaks=0", "tests/integration/client_program",
      behaviour, std::to_string(kMost)};
  return Child::Fork([&] {
           if (!stderr_file.empty()) dup2(creat(stderr_file.c_str(), 0600), 2);
           return Child::Exec(arguments);
         })
      .value();
}

TEST(ClientEnds, AnExitGivesMemoryBackAtOnceWhateverTheProgramsHabits) {
  const Daemon daemon({kMemory, "--session_grace=1h"});
  for (const char* habit :
       {"no_cleanup", "static_destructor", "fork", "cancel", "closed_output"}) {
    EXPECT_EQ(StartClient(habit).Wait(), 0) << habit;
    EXPECT_EQ(daemon.Used(), 0) << habit;
  }
  EXPECT_EQ(StartClient("busy_thread").Wait(), 0);
  EXPECT_TRUE(Eventually([&] { return daemon.Used() == 0; }));
}

TEST(ClientEnds, AnExitFinishesQueuedWorkAndReportsItsFailure) {
  const Daemon daemon({kMemory, "--session_grace=1h"});
  const std::string log = testing::TempDir() + "/queued_failure";
  setenv("POLARIS_PIPELINE", "1", /*replace=*/1);
  for (const char* habit : {"static_destructor", "fork", "cancel",
                            "busy_thread", "queued_failure"}) {
    EXPECT_EQ(StartClient(habit, log).Wait(), 0) << habit;
    EXPECT_TRUE(Eventually([&] { return daemon.Used() == 0; })) << habit;
  }
  unsetenv("POLARIS_PIPELINE");
  std::string line;
  std::getline(std::ifstream(log), line);
  EXPECT_THAT(line, testing::HasSubstr("n_elements=-1"));
}

TEST(ClientEnds, ExitFromASignalHandlerDuringACallWorks) {
  const Daemon daemon({"--session_grace=2s"});
  EXPECT_EQ(StartClient("exit_in_handler").Wait(), 0);
  EXPECT_TRUE(Eventually([&] { return daemon.Used() == 0; }));
}

TEST(ClientEnds, AKilledClientLosesItsMemoryAndAFrozenOneWhenAnotherNeedsIt) {
  const Daemon daemon({kMemory, "--session_grace=2s"});
  const Device device = Client({"", std::chrono::hours(1)}).OpenDevice();
  const auto fits = [&] {
    try {
      return device.Malloc(kMost).size() == kMost;
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), testing::HasSubstr("bytes free"));
      return false;
    }
  };
  for (const int signal : {SIGKILL, SIGSTOP}) {
    for (const char* behaviour : {"idle", "upload", "download"}) {
      const Child client = StartClient(behaviour);
      ASSERT_TRUE(Eventually([&] { return daemon.Used() == kMost; }));
      std::this_thread::sleep_for(milliseconds(300));
      EXPECT_FALSE(fits());
      client.Signal(signal);
      if (signal == SIGKILL) {
        ASSERT_TRUE(Eventually([&] { return daemon.Used() == 0; }))
            << behaviour;
      } else {
        std::this_thread::sleep_for(milliseconds(3000));
        EXPECT_EQ(daemon.Used(), kMost) << behaviour;
      }
      EXPECT_TRUE(fits()) << behaviour;
    }
  }
}

TEST(ClientEnds, AnIdleClientKeepsItsMemoryAndSoDoesAFrozenOneWithALongLease) {
  const Daemon daemon(
      {"--host_memory=" + std::to_string(2 * kMost), "--session_grace=2s"});
  const Child idle = StartClient("idle");
  setenv("POLARIS_LEASE", "1H", /*replace=*/1);
  const Child debugged = StartClient("idle");
  unsetenv("POLARIS_LEASE");
  ASSERT_TRUE(Eventually([&] { return daemon.Used() == 2 * kMost; }));
  debugged.Signal(SIGSTOP);
  std::this_thread::sleep_for(milliseconds(4500));
  EXPECT_THAT([] { Client().OpenDevice().Malloc(kMost); },
              ThrowsError(ErrorCode::kResourceExhausted, "--host_memory"));
  EXPECT_EQ(daemon.Used(), 2 * kMost);
}

TEST(ClientEnds, TheNextClientSeesZerosDirectlyAndThroughAKernel) {
  for (int restart = 0; restart < 2; ++restart) {
    Daemon daemon({"--emulated_memory=8MiB"});
    for (const uint64_t size : {8 * kMiB, 8 * kMiB, 4 * kKiB, 4 * kKiB}) {
      const Device device = Client().OpenDevice();
      Queue queue = device.CreateQueue();
      const Buffer buffer = device.Malloc(size);
      const std::string zeros(size, '\0');
      EXPECT_TRUE(ReadAll(queue, buffer) == zeros);
      queue.Run("krnl_arrayAdd", {buffer, buffer, buffer, size / 4});
      EXPECT_TRUE(ReadAll(queue, buffer) == zeros);
      queue.Fill(buffer, 0x11, size);
    }
    daemon.Kill();
  }
}

TEST(ClientFails, ItReachesStderrWithoutFloodingIt) {
  const Daemon daemon;
  const std::string path = testing::TempDir() + "/stderr";
  ASSERT_EQ(StartClient("failures", path).Wait(), 0);
  std::vector<std::string> lines;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) lines.push_back(line);

  ASSERT_THAT(lines.size(), testing::AllOf(testing::Ge(2), testing::Le(20)));
  EXPECT_EQ(lines.front(), "polaris_memset: ptr is null");
  EXPECT_THAT(lines.back(), testing::StartsWith("polaris_synchronize: "));
}

class DaemonEnds : public testing::TestWithParam<int> {};

TEST_P(DaemonEnds, EveryCallInFlightGetsAnError) {
  Daemon daemon({"--session_grace=2s"});
  const Client client;
  const Device device = client.OpenDevice();
  const Buffer buffer = device.Malloc(64 * kMiB);
  const std::function<void(Queue&, std::string&)> calls[] = {
      [&](Queue& queue, std::string& host) {
        queue.Read(host.data(), buffer, host.size());
      },
      [&](Queue& queue, std::string& host) {
        queue.Write(buffer, host.data(), host.size());
      },
      [](Queue& queue, std::string& /*host*/) { queue.Finish(); }};
  std::atomic<size_t> started = 0;
  std::vector<std::future<void>> endings;
  for (const auto& call : calls) {
    endings.push_back(std::async(std::launch::async, [&] {
      std::string host(buffer.size(), 'x');
      Queue queue = device.CreateQueue();
      call(queue, host);
      for (++started;;) call(queue, host);
    }));
  }
  EXPECT_TRUE(Eventually([&] { return started == std::size(calls); }));
  daemon.process().Signal(GetParam());
  for (std::future<void>& ending : endings) {
    EXPECT_THAT([shared = ending.share()] { shared.get(); },
                ThrowsError(ErrorCode::kSessionLost, daemon.address()));
  }
  EXPECT_TRUE(client.lost());
  if (GetParam() == SIGKILL) daemon.Kill();
}

INSTANTIATE_TEST_SUITE_P(BySignal, DaemonEnds,
                         testing::Values(SIGKILL, SIGTERM, SIGSTOP));

TEST(DaemonStops, AnIdleClientLearnsWhyWithoutWaitingForItsLease) {
  std::optional<Daemon> daemon(std::in_place);
  const Client client({"", std::chrono::hours(1)});
  daemon.reset();
  EXPECT_THAT([&] { client.ListDevices(); },
              ThrowsError(ErrorCode::kSessionLost, "the daemon is stopping"));
}

TEST(DaemonRestarts, OldContextsAreToldAndANewOneWorks) {
  std::optional<Daemon> daemon(std::in_place);
  const std::string listen = "--listen=" + daemon->address();
  PolarisContext* old = polaris_create_context(0);
  void* stale = nullptr;
  ASSERT_EQ(polaris_malloc(old, 4, &stale), POLARIS_OK);
  daemon->Kill();
  daemon.emplace(std::vector{listen});

  PolarisContext* fresh = polaris_create_context(0);
  void* block = nullptr;
  ASSERT_EQ(polaris_malloc(fresh, 4, &block), POLARIS_OK);
  for (PolarisContext* context : {old, fresh}) {
    EXPECT_EQ(polaris_memcpy(context, POLARIS_HOST_TO_DEVICE, stale, "evil", 4),
              POLARIS_ERR_RUNTIME);
    EXPECT_THAT(polaris_last_error(), testing::HasSubstr("is lost"));
  }
  polaris_destroy_context(old);
  ASSERT_EQ(polaris_malloc(fresh, 4, &block), POLARIS_OK);
  EXPECT_NE(block, stale);
  polaris_destroy_context(fresh);
}

}  // namespace
}  // namespace polaris
