// The promises of polaris/client.h.
#include <netinet/in.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <chrono>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include "base/bytes.h"
#include "tests/support/daemon.h"
#include "tests/support/testing.h"

namespace polaris {
namespace {

static_assert(!std::is_copy_constructible_v<Buffer> &&
              std::is_nothrow_move_constructible_v<Buffer>);
static_assert(!std::is_copy_constructible_v<Queue> &&
              std::is_nothrow_move_constructible_v<Queue>);

class ClientTest : public testing::Test {
 protected:
  Daemon daemon_;
  const Client client_;
  const Device device_ = client_.OpenDevice();
  Queue queue_ = device_.CreateQueue();
};

// What all threads of a process have used so far.
std::chrono::microseconds CpuTime(pid_t process) {
  clockid_t clock = 0;
  timespec time{};
  EXPECT_EQ(clock_getcpuclockid(process, &clock), 0);
  EXPECT_EQ(clock_gettime(clock, &time), 0);
  return std::chrono::seconds(time.tv_sec) +
         std::chrono::microseconds(time.tv_nsec / 1000);
}

TEST_F(ClientTest, OnceWorkHasEndedNeitherSideUsesTheCpu) {
  // Both sides poll after small commands, and a large copy starts a stream.
  const Buffer buffer = device_.Malloc(4 * kMiB);
  const std::string bytes(buffer.size(), '\0');
  queue_.WriteAsync(buffer, bytes.data(), bytes.size());
  for (int i = 0; i < 100; ++i) {
    queue_.RunAsync("krnl_arrayAdd", {buffer, buffer, buffer, 1});
  }
  queue_.RunAsync("krnl_arrayAdd", {buffer, buffer, buffer, kMiB});
  queue_.Finish();

  const pid_t daemon = daemon_.process().pid();
  const auto client_before = CpuTime(getpid());
  const auto daemon_before = CpuTime(daemon);
  std::this_thread::sleep_for(std::chrono::seconds(1));
  const auto client_us = (CpuTime(getpid()) - client_before).count();
  const auto daemon_us = (CpuTime(daemon) - daemon_before).count();
  RecordProperty("client_us", std::to_string(client_us));
  RecordProperty("daemon_us", std::to_string(daemon_us));
  // A thread that spins exceeds this even if it gets only a tenth of a core.
  constexpr int kMostMicroseconds = 100'000;
  EXPECT_LT(client_us, kMostMicroseconds);
  EXPECT_LT(daemon_us, kMostMicroseconds);
}

TEST_F(ClientTest, ALaunchTellsItsUnitAndItsTimes) {
  const Buffer buffer = device_.Malloc(4);
  const auto began = std::chrono::steady_clock::now();
  const LaunchInfo info =
      queue_.RunAsync("krnl_arrayAdd", {buffer, buffer, buffer, 1}).launch();
  const auto elapsed = std::chrono::steady_clock::now() - began;
  EXPECT_THAT(info.compute_unit, testing::StartsWith("krnl_arrayAdd_"));
  EXPECT_GT(info.queue_time.count(), 0);
  EXPECT_GT(info.device_time.count(), 0);
  EXPECT_LE(info.queue_time + info.device_time, elapsed);
  EXPECT_EQ(queue_.FillAsync(buffer, 0, 4).launch().queue_time.count(), 0);
}

TEST_F(ClientTest, AQueueWorksOnAfterEachKindOfFailure) {
  const Buffer buffer = device_.Malloc(4);
  const std::string big(9 * kMiB, 'x');
  const auto invalid = ErrorCode::kInvalidArgument;
  const std::tuple<std::function<void()>, ErrorCode, const char*> cases[] = {
      {[&] { queue_.Fill(buffer, 1, 5); }, invalid, "do not fit"},
      {[&] { queue_.Fill(buffer.At(2) + UINT64_MAX, 1, 1); }, invalid,
       "do not fit"},
      {[&] { queue_.Write(buffer, big.data(), big.size()); }, invalid,
       "do not fit"},
      {[&] { queue_.Write(buffer, nullptr, 4); }, invalid, "null"},
      {[&] { queue_.Write(buffer, "abcd", SIZE_MAX); }, invalid, "do not fit"},
      {[&] { queue_.Write2D(buffer, 2, "abcd", 1, 2, 2); }, invalid,
       "host pitch"},
      {[&] { queue_.Fill(Buffer(), 1, 1); }, invalid, "handle 0"},
      {[&] { queue_.Run("\xff", {}); }, invalid, "not UTF-8"},
      {[&] {
         queue_.Run("a", {}, {"\xc0\x80", {}});
       },
       invalid, "xclbin name"},
      {[&] {
         device_.MallocFor(4, "a", 0, {"", {"\xed\xa0\x80"}});
       },
       invalid, "compute unit name"},
      {[&] { queue_.Run("größe", {}); }, ErrorCode::kNotSupported, "kernel"},
      {[&] { queue_.Run("absent", {}); }, ErrorCode::kNotSupported, "absent"},
      {[&] { queue_.Run("a", {Argument::Bytes(big.data(), big.size())}); },
       ErrorCode::kResourceExhausted, "past the limit"},
  };
  char mark = 'a';
  for (const auto& [call, code, cause] : cases) {
    for (int twice = 0; twice < 2; ++twice) {
      EXPECT_THAT(call, ThrowsError(code, cause));
    }
    queue_.Fill(buffer, ++mark, 4);
    EXPECT_EQ(ReadAll(queue_, buffer), std::string(4, mark));
  }
}

TEST_F(ClientTest, ABufferFreesItsMemoryOnceAndOutlivesItsClient) {
  Buffer first = Client().OpenDevice().Malloc(kMiB);
  Buffer second = std::move(first);
  EXPECT_EQ(daemon_.Used(), kMiB);
  EXPECT_THAT([&] { queue_.Fill(second, 1, 1); },
              ThrowsError(ErrorCode::kInvalidArgument, "of this session"));
  second = device_.Malloc(2 * kMiB);
  EXPECT_EQ(daemon_.Used(), 2 * kMiB);
  second = {};
  EXPECT_EQ(daemon_.Used(), 0);
}

TEST_F(ClientTest, QueuesAreLimitedButReused) {
  std::vector<Queue> queues;
  for (int round = 0; round < 2; ++round) {
    queues.clear();
    while (queues.size() < 999) {
      queues.push_back(device_.CreateQueue());
      queues.back().Finish();
    }
    EXPECT_THAT([&] { device_.CreateQueue(); },
                ThrowsError(ErrorCode::kResourceExhausted, "limit of 1000"));
    EXPECT_EQ(device_.Malloc(4).size(), 4);
  }
}

TEST_F(ClientTest, AListSkipsDaemonsThatAreDown) {
  const Client client({" unix:/no/such/socket ,, " + daemon_.address() + "\r"});
  EXPECT_EQ(client.OpenDevice().info().server, daemon_.address());
}

TEST_F(ClientTest, TheLibrarysThreadsTakeNoSignals) {
  const std::string bytes(8 * kMiB, 'x');
  queue_.Write(device_.Malloc(bytes.size()), bytes.data(), bytes.size());
  for (const auto& task :
       std::filesystem::directory_iterator("/proc/self/task")) {
    std::ifstream status(task.path() / "status");
    const auto skip_to = [&](const std::string& field) -> std::istream& {
      for (std::string word; status >> word && word != field;) {
      }
      return status;
    };
    // When gRPC 1.51's executor falls behind, whichever thread has called gRPC
    // starts another for it, which inherits that caller's mask.
    std::string name;
    if (skip_to("Name:") >> name && name == "default-executo") continue;
    // A thread that has just ended shows no threads, and an empty mask.
    int threads = 0;
    if (!(skip_to("Threads:") >> threads) || threads == 0) continue;
    uint64_t blocked = 0;
    ASSERT_TRUE(skip_to("SigBlk:") >> std::hex >> blocked);
    const bool ours = task.path().filename() == std::to_string(getpid());
    EXPECT_EQ(blocked >> (SIGTERM - 1) & 1, ours ? 0 : 1) << task;
  }
}

TEST(Connecting, WithNoDaemonTheErrorSaysHowToStartOne) {
  // A port of our own that accepts, and never answers.
  const int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  sockaddr_in name{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  auto* address = reinterpret_cast<sockaddr*>(&name);
  socklen_t size = sizeof(name);
  ASSERT_EQ(bind(listener, address, size), 0);
  ASSERT_EQ(getsockname(listener, address, &size), 0);
  const auto connect = [&] {
    Client({"127.0.0.1:" + std::to_string(ntohs(name.sin_port))}).lost();
  };
  const auto advice = ThrowsError(
      ErrorCode::kUnavailable,
      "start polarisd, set POLARIS_SERVER, or use `polarisctl run`");
  EXPECT_THAT(connect, advice);
  ASSERT_EQ(listen(listener, 8), 0);
  EXPECT_THAT(connect, advice);
  close(listener);
}

size_t OpenDescriptors() {
  const std::filesystem::directory_iterator all("/proc/self/fd");
  return std::distance(begin(all), end(all));
}

// A session's second connection is then often still being made.
TEST_F(ClientTest, SessionsThatCloseAtOnceLeaveNoSocket) {
  // The count must include the second connection of the session that stays.
  const std::string large(8 * kMiB, 'x');
  queue_.Write(device_.Malloc(large.size()), large.data(), large.size());
  const size_t before = OpenDescriptors();
  {
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
      thread = std::jthread([] {
        for (int i = 0; i < 1000 / kSlowdown; ++i) Client().OpenDevice();
      });
    }
  }
  EXPECT_TRUE(Eventually([&] {
    // gRPC closes some sockets only when it next polls.
    queue_.Finish();
    return OpenDescriptors() <= before;
  }));
}

TEST_F(ClientTest, AProcessThatIsOutOfDescriptorsIsToldSo) {
  rlimit usual{};
  getrlimit(RLIMIT_NOFILE, &usual);
  const size_t open = OpenDescriptors();
  for (size_t spare = 0; spare < 16; ++spare) {
    const rlimit few{open + spare, usual.rlim_max};
    setrlimit(RLIMIT_NOFILE, &few);
    std::vector<Device> devices;
    std::string failure;
    try {
      while (true) devices.push_back(Client().OpenDevice());
    } catch (const Error& error) {
      failure = error.what();
      setrlimit(RLIMIT_NOFILE, &usual);
    }
    EXPECT_THAT(failure, testing::HasSubstr("Too many open files")) << spare;
  }
}

}  // namespace
}  // namespace polaris
