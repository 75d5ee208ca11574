// HostBuffer and the socket for shared memory, with a real daemon.
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "base/address.h"
#include "client/host_memory/host_segment.h"
#include "polaris/allocators.h"
#include "tests/backends/fixture.h"

namespace polaris {
namespace {

std::string Contents(const HostBuffer& buffer) {
  return {static_cast<const char*>(buffer.data()), buffer.size()};
}

class HostBufferFixture : public BackendFixture {
 protected:
  explicit HostBufferFixture(Backend backend = GetParam())
      : BackendFixture(backend) {
    EXPECT_NE(mkdtemp(folder_.data()), nullptr);
  }
  ~HostBufferFixture() override {
    daemon_.reset();
    std::filesystem::remove_all(folder_);
  }

  void StartOnSocket(std::vector<std::string> flags = {}) {
    flags.push_back("--listen=unix:" + folder_ + "/s");
    Start(std::move(flags));
  }
  std::string Proc(const char* file) {
    return absl::StrCat("/proc/", daemon_->process().pid(), "/", file);
  }
  // The segments that the daemon has mapped.
  int Mapped() {
    std::ifstream maps(Proc("maps"));
    int count = 0;
    for (std::string line; std::getline(maps, line);) {
      count += line.find("memfd:polaris-host") != std::string::npos;
    }
    return count;
  }

  // Whether bytes get from one host buffer to another through the device.
  static bool RoundTrips(const Device& device, const HostBuffer& from,
                         const HostBuffer& to) {
    const std::string bytes = Random(from.size()).Bytes(from.size());
    bytes.copy(static_cast<char*>(from.data()), bytes.size());
    std::memset(to.data(), 0, to.size());
    const Buffer buffer = device.Malloc(bytes.size());
    Queue queue = device.CreateQueue();
    queue.Write(buffer, from.data(), bytes.size());
    queue.Read(to.data(), buffer, bytes.size());
    return Contents(to) == bytes;
  }

  // A test's own folder is too deep for a socket.
  std::string folder_ = "/tmp/polaris-test-XXXXXX";
};

using SharedCopyTest = HostBufferFixture;
ON_BOTH_BACKENDS(SharedCopyTest);

class HostBufferTest : public HostBufferFixture {
 protected:
  HostBufferTest() : HostBufferFixture(Backend::kEmulated) {}

  int ConnectToMemorySocket() {
    const SocketName name =
        Address::Parse("unix:" + folder_ + "/s.shm")->Resolve()->front();
    const int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    EXPECT_EQ(connect(connection, name.get(), name.size), 0);
    return connection;
  }
  // The daemon's answer to a message with so many copies of a descriptor.
  std::string Offer(std::string ticket, int file, size_t copies) {
    const std::vector<int> files(copies, file);
    std::vector<char> control(CMSG_SPACE(copies * sizeof(int)));
    iovec data{ticket.data(), ticket.size()};
    msghdr message{nullptr, 0, &data, 1, control.data(), control.size(), 0};
    cmsghdr* const rights = CMSG_FIRSTHDR(&message);
    rights->cmsg_len = CMSG_LEN(copies * sizeof(int));
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    std::copy(files.begin(), files.end(),
              reinterpret_cast<int*>(CMSG_DATA(rights)));
    const int connection = ConnectToMemorySocket();
    EXPECT_GE(sendmsg(connection, &message, 0), 0);
    char answer[256] = {};
    EXPECT_GT(recv(connection, answer, sizeof(answer) - 1, 0), 0);
    close(connection);
    return answer;
  }
};

TEST_P(SharedCopyTest, TheClientNeverTouchesTheBytes) {
  StartOnSocket();
  Adder adder;
  ASSERT_TRUE(adder.Adds("x"));
  constexpr size_t kSize = 33 * kMiB;
  const HostBuffer from = adder.device.MallocHost(kSize);
  const HostBuffer to = adder.device.MallocHost(kSize);
  std::string bytes = Random().Bytes(kSize);
  bytes.copy(static_cast<char*>(from.data()), kSize);
  const Buffer buffer = adder.device.Malloc(kSize);
  for (const auto* each : {&from, &to}) mprotect(each->data(), kSize, 0);
  adder.queue.Write(buffer, from.data(), kSize);
  adder.queue.Write2D(buffer.At(1), 300, from.data(), 200, 100, 5000);
  adder.queue.Read(to.data(), buffer, kSize);
  adder.queue.Read2D(to.data(), 7, buffer.At(2 * kMiB), 5, 3, 2);
  mprotect(to.data(), kSize, PROT_READ);
  const std::string source = bytes;
  for (size_t row = 0; row < 5000; ++row) {
    bytes.replace(1 + 300 * row, 100, source, 200 * row, 100);
  }
  bytes.replace(0, 3, source, 2 * kMiB, 3);
  bytes.replace(7, 3, source, 2 * kMiB + 5, 3);
  EXPECT_TRUE(Contents(to) == bytes);
}

TEST_F(HostBufferTest, ManySmallOnesShareFewSegmentsAndStartAsZeros) {
  StartOnSocket();
  const Device device = Client().OpenDevice();
  Random random;
  std::vector<HostBuffer> buffers(500);
  for (int round = 0; round < 4000; ++round) {
    HostBuffer& buffer = buffers[random.Between(0, buffers.size() - 1)];
    ASSERT_TRUE(Contents(buffer) == std::string(buffer.size(), 'x'));
    buffer = device.MallocHost(random.Skewed(64 * kKiB));
    ASSERT_TRUE(Contents(buffer) == std::string(buffer.size(), '\0'));
    std::memset(buffer.data(), 'x', buffer.size());
  }
  EXPECT_THAT(Mapped(), testing::AllOf(testing::Gt(1), testing::Le(6)));
  buffers.clear();
  EXPECT_TRUE(Eventually([&] { return Mapped() == 1; }));
  EXPECT_THAT([&] { device.MallocHost(SIZE_MAX); },
              ThrowsError(ErrorCode::kResourceExhausted, "host memory"));
}

TEST_F(HostBufferTest, HostAllocatorIsShared) {
  StartOnSocket();
  int* const block = HostAllocator<int>::create(100);
  EXPECT_EQ(Mapped(), 1);
  HostAllocator<int>::free(block);
}

TEST_F(HostBufferTest, OneWorksWhereItCannotBeShared) {
  for (const bool tcp : {true, false}) {
    tcp ? Start() : StartOnSocket();
    std::filesystem::remove(folder_ + "/s.shm");
    const Device device = Client().OpenDevice();
    const HostBuffer from = device.MallocHost(kMiB);
    unsigned char resident[kMiB / kPageSize];
    ASSERT_EQ(mincore(from.data(), kMiB, resident), 0);
    EXPECT_THAT(resident, testing::Each(1));
    EXPECT_TRUE(RoundTrips(device, from, device.MallocHost(kMiB)));
    EXPECT_EQ(Mapped(), 0);
  }
}

TEST_F(HostBufferTest, OneOutlivesItsSessionAndServesAnother) {
  StartOnSocket();
  const HostBuffer of_closed = Client().OpenDevice().MallocHost(kMiB);
  EXPECT_TRUE(Eventually([&] { return Mapped() == 0; }));
  const Device lost = Client().OpenDevice();
  const HostBuffer of_lost = lost.MallocHost(kMiB);
  daemon_->Kill();
  StartOnSocket();
  EXPECT_THAT([&] { lost.Malloc(1); },
              ThrowsError(ErrorCode::kSessionLost, ""));
  const Device device = Client().OpenDevice();
  EXPECT_TRUE(RoundTrips(device, of_closed, of_lost));
  EXPECT_TRUE(
      RoundTrips(device, lost.MallocHost(kMiB), device.MallocHost(kMiB)));
  EXPECT_EQ(Mapped(), 1);
}

TEST_F(HostBufferTest, ADaemonThatWakesTooLateCannotWriteIt) {
  StartOnSocket({"--session_grace=1s"});
  const Device device = Client().OpenDevice();
  const HostBuffer memory = device.MallocHost(4 * kMiB);
  auto* const bytes = static_cast<char*>(memory.data());
  const Buffer buffer = device.Malloc(kMiB);
  Queue queue = device.CreateQueue();
  // A second mapping of locked pages could pass RLIMIT_MEMLOCK.
  munlock(bytes, 4 * kMiB);
  // Writing through this is what the daemon's late copy would do.
  void* const daemons_view = mremap(bytes, 0, 4 * kMiB, MREMAP_MAYMOVE);
  ASSERT_NE(daemons_view, MAP_FAILED);
  std::memset(daemons_view, 'a', 4 * kMiB);
  daemon_->process().Signal(SIGSTOP);
  int stopped = 0;
  waitpid(daemon_->process().pid(), &stopped, WUNTRACED);
  EXPECT_THAT([&] { queue.Read(bytes + kMiB + 1, buffer, kMiB); },
              ThrowsError(ErrorCode::kSessionLost, ""));
  std::memset(daemons_view, 'b', 4 * kMiB);
  // No page but those of the copy has been duplicated.
  EXPECT_TRUE(Contents(memory) == std::string(kMiB, 'b') +
                                      std::string(kMiB + kPageSize, 'a') +
                                      std::string(2 * kMiB - kPageSize, 'b'));
  munmap(daemons_view, 4 * kMiB);
}

TEST(HostSegment, WhatIsWrittenAfterSeveringOutlastsMoreOfItAndAFork) {
  constexpr size_t kSize = 3 * kMiB + kPageSize;
  const auto segment = internal::HostSegment::Create(kSize, true).value();
  auto* const bytes = reinterpret_cast<volatile char*>(segment->data());
  segment->MakePrivate(Rect::Flat(kMiB, 1));
  bytes[kMiB] = 'p';
  segment->MakePrivate({kPageSize - 1, 2, 3, kMiB});
  for (const size_t offset : {kPageSize, 2 * kMiB, 2 * kMiB + 2 * kPageSize}) {
    ASSERT_EQ(pwrite(segment->file(), "d", 1, static_cast<off_t>(offset)), 1);
    EXPECT_EQ(bytes[offset] == 'd', offset > 2 * kMiB + kPageSize);
  }
  const pid_t child = fork();
  if (child == 0) {
    bytes[kSize - 1] = 'c';
    _exit(bytes[kMiB] == 'p' ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(bytes[kMiB] == 'p' && bytes[kSize - 1] == 0);
}

TEST_F(HostBufferTest, AllSessionsTogetherGetNoMoreThanTheMachineHas) {
  Start();
  std::vector<Budget::Charge> elsewhere;
  Budget::Charge left = internal::PrefaultedBytes().Take(10 * kMiB).value();
  for (uint64_t size = uint64_t{1} << 62; size > 0; size /= 2) {
    auto charge = internal::PrefaultedBytes().Take(size);
    if (charge.ok()) elsewhere.push_back(*std::move(charge));
  }
  left = {};
  const Device one = Client().OpenDevice();
  const Device other = Client().OpenDevice();
  const HostBuffer first = one.MallocHost(6 * kMiB);
  EXPECT_THAT([&] { other.MallocHost(6 * kMiB); },
              ThrowsError(ErrorCode::kResourceExhausted, "or container has"));
  EXPECT_EQ(one.MallocHost(4 * kMiB).size(), 4 * kMiB);
}

TEST_F(HostBufferTest, APassingFailureToShareCostsOneSegment) {
  StartOnSocket();
  const Device device = Client().OpenDevice();
  std::filesystem::rename(folder_ + "/s.shm", folder_ + "/aside");
  // A connection to this is refused.
  std::ofstream(folder_ + "/s.shm").close();
  const HostBuffer first = device.MallocHost(kMiB);
  EXPECT_EQ(Mapped(), 0);
  std::filesystem::rename(folder_ + "/aside", folder_ + "/s.shm");
  const HostBuffer second = device.MallocHost(kMiB);
  EXPECT_EQ(Mapped(), 1);
  EXPECT_TRUE(RoundTrips(device, first, second));
}

TEST_F(HostBufferTest, AForkedChildReadsItAndWritesOnlyItsOwnCopy) {
  StartOnSocket();
  const Device device = Client().OpenDevice();
  HostBuffer memory = device.MallocHost(kMiB);
  auto* const bytes = static_cast<volatile char*>(memory.data());
  bytes[0] = 'p';
  const pid_t child = fork();
  if (child == 0) {
    const bool inherited = bytes[0] == 'p';
    bytes[0] = 'c';
    memory = {};
    _exit(inherited && bytes[0] == 'c' ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(bytes[0] == 'p');
  EXPECT_TRUE(RoundTrips(device, memory, device.MallocHost(kMiB)));
}

TEST_F(HostBufferTest, TheSocketSurvivesBadInputAndKeepsNoDescriptor) {
  StartOnSocket({"--socket_mode=660"});
  struct stat file = {};
  ASSERT_EQ(stat((folder_ + "/s.shm").c_str(), &file), 0);
  EXPECT_EQ(file.st_mode & 0777, 0660);

  int pipe_ends[2];
  ASSERT_EQ(pipe(pipe_ends), 0);
  const std::string ticket(16, 't');
  using testing::HasSubstr;
  EXPECT_THAT(Offer(ticket, pipe_ends[1], 0), HasSubstr("one descriptor"));
  EXPECT_THAT(Offer(ticket, pipe_ends[1], 2), HasSubstr("one descriptor"));
  EXPECT_THAT(Offer(ticket, pipe_ends[1], 200), HasSubstr("one descriptor"));
  EXPECT_THAT(Offer(ticket, pipe_ends[1], 1), HasSubstr("the ticket"));
  EXPECT_THAT(Offer(std::string(9999, 't'), pipe_ends[1], 1),
              HasSubstr("the ticket"));
  close(pipe_ends[1]);
  pollfd reader{pipe_ends[0], POLLIN, 0};
  EXPECT_TRUE(Eventually([&] { return poll(&reader, 1, 0) == 1; }));
  close(pipe_ends[0]);

  std::vector<int> silent(100);
  for (int& connection : silent) connection = ConnectToMemorySocket();
  const Device device = Client().OpenDevice();
  const HostBuffer memory = device.MallocHost(1);
  EXPECT_EQ(Mapped(), 1);
  daemon_.reset();
  EXPECT_TRUE(std::filesystem::is_empty(folder_));
  for (const int connection : silent) close(connection);
}

}  // namespace
}  // namespace polaris
