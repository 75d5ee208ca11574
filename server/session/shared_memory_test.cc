#include "server/command/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <string>

#include "base/streaming_copy.h"
#include "server/session/session_fixture.h"

namespace polaris::server {
namespace {

// A client's side of shared memory.
struct Memfd {
  explicit Memfd(size_t bytes, int seals = F_SEAL_SHRINK, bool touch = true)
      : size(bytes) {
    EXPECT_EQ(ftruncate(file, size), 0);
    EXPECT_EQ(fcntl(file, F_ADD_SEALS, seals), 0);
    data = static_cast<char*>(
        mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
    std::memset(data, 0, touch ? size : kPageSize);
  }
  Memfd(const Memfd&) = delete;
  ~Memfd() {
    munmap(data, size);
    close(file);
  }

  const int file = memfd_create("test", MFD_ALLOW_SEALING);
  const size_t size;
  char* data;
};

class SharedMemoryTest : public SessionFixture {
 protected:
  SharedMemoryTest() { tickets_.Open(".test"); }

  absl::StatusOr<uint64_t> Share(int file, uint64_t size) {
    ASSIGN_OR_RETURN(const auto issued,
                     tickets_.Issue(session_->regions(), size));
    RETURN_IF_ERROR(tickets_.Redeem(issued.ticket(), file));
    return issued.region();
  }
  absl::StatusOr<uint64_t> Share(const Memfd& memory) {
    return Share(memory.file, memory.size);
  }

  absl::Status Copy(bool up, uint64_t handle, const Rect& device,
                    uint64_t region, const Rect& host) {
    return Do(
        Text("memcpy_2d { kind: COPY_KIND_$0 $1 { handle: $2 offset: $3 } $4 "
             "shared { region: $5 offset: $6 } width: $7 height: $8 }",
             up ? "HOST_TO_DEVICE" : "DEVICE_TO_HOST",
             up ? "destination" : "source", handle, device.offset,
             absl::StrCat("destination_pitch: ", (up ? device : host).pitch,
                          " source_pitch: ", (up ? host : device).pitch),
             region, host.offset, host.width, host.height));
  }
  uint64_t Charged() { return tenant_->budgets().shared_bytes->used(); }

  HandoverTickets& tickets_ = *session_->environment().tickets;
};

TEST_F(SharedMemoryTest, CopiesOfAnyShapeAgreeWithAModel) {
  constexpr uint64_t kSize = 6 * kMiB;
  Random random;
  const Memfd memory(kSize);
  const Memfd check(kSize);
  const uint64_t region = Share(memory).value();
  const uint64_t check_region = Share(check).value();
  const uint64_t handle = Malloc(kSize);
  std::string host = random.Bytes(kSize);
  std::string device(kSize, '\0');
  host.copy(memory.data, kSize);
  for (int round = 0; round < 200 / kSlowdown; ++round) {
    const uint64_t width = random.Skewed(kSize);
    const uint64_t height = random.Skewed(
        std::min<uint64_t>(kSize / std::max<uint64_t>(width, 1), 40000));
    const auto place = [&] {
      const uint64_t room = kSize / std::max<uint64_t>(height, 1) - width;
      Rect rect{0, width, height,
                width + (random.OneIn(3) ? 0 : random.Skewed(room))};
      rect.offset = random.Between(0, kSize - rect.end());
      return rect;
    };
    const Rect on_device = place();
    const Rect on_host = place();
    const bool up = random.OneIn(2);
    ASSERT_THAT(Copy(up, handle, on_device, region, on_host), IsOk());
    for (uint64_t row = 0; width > 0 && row < height; ++row) {
      char* const there = &device[on_device.RowOffset(row)];
      char* const here = &host[on_host.RowOffset(row)];
      std::memcpy(up ? there : here, up ? here : there, width);
    }
    const Rect all = Rect::Flat(0, kSize);
    if (up) {
      ASSERT_THAT(Copy(false, handle, all, check_region, all), IsOk());
    }
    ASSERT_EQ(std::memcmp(up ? check.data : memory.data,
                          (up ? device : host).data(), kSize),
              0)
        << "round " << round;
  }
}

TEST(StreamingCopy, CopiesExactlyItsBytesAtAnyAlignment) {
  Random random;
  const std::string from = random.Bytes(40000);
  for (int round = 0; round < 200; ++round) {
    const size_t size = random.Between(0, 39000);
    const size_t in = random.Between(0, 200);
    const size_t out = random.Between(0, 200);
    std::string to(from.size(), '.');
    const std::string wanted =
        std::string(to).replace(out, size, from, in, size);
    StreamingCopy(&to[out], &from[in], size);
    ASSERT_TRUE(to == wanted) << size << " bytes to " << out;
  }
}

TEST_F(SharedMemoryTest, TheFirstCopyMeetsNoPageFaultInSharedMemory) {
  // Small enough to run on this thread.
  const Rect all = Rect::Flat(0, WorkerThreads::kBriefBytes);
  const Memfd memory(64 * all.width);
  const uint64_t region = Share(memory).value();
  const uint64_t handle = Malloc(all.width);
  const auto faults = [] {
    rusage usage{};
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_minflt;
  };
  ASSERT_THAT(Copy(true, handle, all, region, all), IsOk());
  const auto before = faults();
  for (Rect at = all; at.offset < memory.size; at.offset += all.width) {
    ASSERT_THAT(Copy(false, handle, all, region, at), IsOk());
  }
  // Without prefaulting there are 4096. A sanitizer has faults of its own.
  if (kSlowdown == 1) {
    EXPECT_LT(faults() - before, 100);
  }
}

TEST_F(SharedMemoryTest, ACopyStaysInsideARegionOfItsOwnSession) {
  const Memfd memory(kPageSize);
  const uint64_t region = Share(memory).value();
  const uint64_t handle = Malloc(kMiB);
  const auto copy = [&](uint64_t which, const Rect& host) {
    return Copy(false, handle, {0, host.width, host.height, host.width}, which,
                host);
  };
  EXPECT_THAT(copy(region, {4075, 5, 3, 8}), IsOk());
  EXPECT_THAT(copy(region, {4076, 5, 3, 8}), IsInvalid("region of 4096"));
  EXPECT_THAT(copy(region, {UINT64_MAX, 5, 1, 5}), IsInvalid("do not fit"));
  EXPECT_THAT(copy(region, {0, 5, 3, 1ULL << 63}), IsInvalid("do not fit"));
  EXPECT_THAT(copy(region, {0, 5, 3, 4}), IsInvalid("shared: pitch 4"));
  EXPECT_THAT(Do(Text("memcpy { kind: COPY_KIND_HOST_TO_DEVICE size: 1 data: "
                      "'x' destination { handle: $0 } shared { region: $1 } }",
                      handle, region)),
              IsInvalid("takes no `data`"));
  EXPECT_THAT(Do(Text("memcpy { kind: COPY_KIND_DEVICE_TO_DEVICE shared {} }")),
              IsInvalid("`shared`"));

  const auto other =
      table_.Find(table_.Open({}, identity_, "")->session(), identity_).value();
  const Memfd theirs(kPageSize);
  const auto issued = tickets_.Issue(other->regions(), theirs.size).value();
  ASSERT_THAT(tickets_.Redeem(issued.ticket(), theirs.file), IsOk());
  EXPECT_THAT(copy(issued.region(), {0, 1}), IsInvalid("no shared memory"));
  EXPECT_THAT(copy(session_->regions()->Announce(1).value(), {0, 1, 1, 1}),
              IsInvalid("not been handed over"));
  EXPECT_THAT(session_->regions()->Remove(region), IsOk());
  EXPECT_THAT(copy(region, {0, 1}), IsInvalid("no shared memory"));
}

TEST_F(SharedMemoryTest, OnlyAFileThatKeepsAllItsPagesIsTaken) {
  EXPECT_THAT(Share(Memfd(kMiB, 0)), IsInvalid("F_SEAL_SHRINK"));
  EXPECT_THAT(Share(Memfd(kMiB, F_SEAL_SHRINK, false)),
              IsInvalid("hole at byte"));
  EXPECT_THAT(Share(Memfd(kMiB, F_SEAL_SHRINK | F_SEAL_SEAL)),
              IsInvalid("no F_SEAL_SEAL"));
  EXPECT_THAT(Share(Memfd(kMiB).file, kMiB + 1), IsInvalid("were announced"));
  const int device = open("/dev/zero", O_RDWR);
  EXPECT_THAT(Share(device, kMiB), IsInvalid("not a memfd"));
  close(device);
  EXPECT_EQ(Charged(), 0);

  const Memfd memory(kMiB);
  ASSERT_THAT(Share(memory), IsOk());
  EXPECT_NE(madvise(memory.data, kPageSize, MADV_REMOVE), 0);
  EXPECT_NE(ftruncate(memory.file, 0), 0);
  EXPECT_THAT(Share(memory), IsInvalid("only once"));
  session_->Close(absl::CancelledError());
  EXPECT_TRUE(Eventually([&] { return Charged() == 0; }));
}

TEST_F(SharedMemoryTest, ATicketWorksOnceAndNotForLong) {
  const auto issue = [&] {
    return tickets_.Issue(session_->regions(), kPageSize)->ticket();
  };
  const auto redeem = [&](const std::string& ticket) {
    return tickets_.Redeem(ticket, Memfd(kPageSize).file);
  };
  const std::string used = issue();
  const std::string late = issue();
  EXPECT_THAT(redeem(used), IsOk());
  EXPECT_THAT(redeem(used), IsInvalid("the ticket"));
  EXPECT_THAT(redeem(""), IsInvalid("the ticket"));
  now_ = now_.load() + HandoverTickets::kLifetime;
  EXPECT_THAT(redeem(late), IsInvalid("the ticket"));
  EXPECT_EQ(Charged(), kPageSize);
  const std::string of_closed = issue();
  session_->Close(absl::CancelledError());
  EXPECT_THAT(redeem(of_closed), IsInvalid("no shared memory"));
}

TEST_F(SharedMemoryTest, LimitsAreMetBeforeAnythingIsMapped) {
  const auto& regions = session_->regions();
  EXPECT_THAT(HandoverTickets(std::chrono::steady_clock::now).Issue(regions, 1),
              Fails(absl::StatusCode::kFailedPrecondition, "unix:PATH"));
  EXPECT_THAT(tickets_.Issue(regions, 0), IsInvalid("positive"));
  EXPECT_THAT(tickets_.Issue(regions, limits::kSharedBytes + 1),
              IsExhausted("bytes of shared memory"));
  for (uint64_t i = 0; i < limits::kSharedRegionsPerSession; ++i) {
    ASSERT_THAT(tickets_.Issue(regions, 1), IsOk());
  }
  EXPECT_THAT(tickets_.Issue(regions, 1), IsExhausted("in one session"));
}

}  // namespace
}  // namespace polaris::server
