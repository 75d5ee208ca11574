// A faulty kernel fails its own launch, and harms nothing else.
#include <algorithm>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tests/pack/fixture.h"
#include "tests/support/testing.h"

namespace polaris {
namespace {

// Too large for a slab.
constexpr uint64_t kLarge = 128 * kKiB;

const std::string& Faulty() {
  static const std::string file = [] {
    const TemporaryFolder folder;
    folder.Write("link.cfg", "nk=about:70\nnk=put:2");
    const Packed packed =
        RunPack({Data("faulty.cpp"), "--config=link.cfg",
                 "--kernel=copy,put,get,alias,hold,misbehave,print,leak,about"},
                folder);
    EXPECT_EQ(packed.status, 0) << packed.messages;
    return packed.xclbin;
  }();
  return file;
}

// What the launch fails with, or nothing.
std::string FailureOf(User& user, const std::string& kernel,
                      const std::vector<Argument>& arguments) {
  try {
    user.Run(kernel, arguments);
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

struct About {
  int launches, pid, descriptors, sees_secret;
};

About AskWorker(User& user, int unit = 1) {
  const Buffer out = user.device.Malloc(sizeof(About));
  user.Run("about", {out}, unit);
  return user.Values<About>(out)[0];
}

bool IsAlive(int pid) {
  std::string stat;
  std::getline(std::ifstream(absl::StrCat("/proc/", pid, "/stat")), stat);
  return !stat.empty() && !absl::StrContains(stat, ") Z ");
}

// Starts `hold`, and returns once it runs.
Event StartHolding(User& user, Queue& queue, const Buffer& gate, Location out) {
  Event event = queue.RunAsync("hold", {gate, out}, user.On("hold", 1));
  EXPECT_TRUE(Eventually([&] { return user.Values<char>(gate)[1] == 1; }));
  return event;
}

TEST(Worker, AStrayAccessNamesItsArgumentAndHarmsNoNeighbour) {
  using testing::HasSubstr;
  const LoggedDaemon daemon;
  User user(Faulty());
  for (const int64_t size :
       {int64_t{1}, int64_t{64}, int64_t{4096}, int64_t{5000}, int64_t{kLarge},
        int64_t{kLarge + 1}}) {
    SCOPED_TRACE(size);
    const Buffer in = user.Holding(std::vector<char>(size, 'i'));
    const Buffer out = user.device.Malloc(size);
    const Buffer after = user.Holding(std::vector<char>(size, 'n'));
    const auto place = [&](int64_t byte, const std::string& argument) {
      return HasSubstr(absl::StrCat("byte ", byte,
                                    " of the buffer of argument ", argument,
                                    ", which has ", size, " bytes"));
    };
    EXPECT_EQ(FailureOf(user, "copy", {in, out, 0, size}), "");
    for (const int64_t byte :
         {size, size + 5000, size + (1 << 24), int64_t{-1}}) {
      EXPECT_THAT(FailureOf(user, "put", {out, byte, 0}),
                  testing::AllOf(HasSubstr("put failed on put_1"),
                                 place(byte, "0 (out)")));
    }
    EXPECT_THAT(FailureOf(user, "get", {in, size + 4096, out}),
                place(size + 4096, "0 (in)"));
    // One canary is copied onto another.
    EXPECT_THAT(FailureOf(user, "copy", {in, out, size, 1}),
                place(size, size % kPageSize == 0 ? "0 (in)" : "1 (out)"));
    EXPECT_EQ(user.Values<char>(out), std::vector<char>(size, 'i'));
    EXPECT_EQ(user.Values<char>(after), std::vector<char>(size, 'n'));
  }
}

TEST(Worker, EachWayToDieIsExplainedAndTheNextLaunchWorks) {
  using testing::HasSubstr;
  const LoggedDaemon daemon;
  User user(Faulty());
  const Buffer first = user.device.Malloc(kLarge);
  const Buffer second = user.device.Malloc(kLarge);
  const auto fail = [&](int how) {
    EXPECT_EQ(FailureOf(user, "misbehave", {0, 0, first}), "");
    return FailureOf(user, "misbehave", {how, 0, second});
  };
  EXPECT_THAT(fail(1), HasSubstr("in none of its buffers"));
  EXPECT_THAT(fail(2), HasSubstr("zero != 0"));
  EXPECT_THAT(fail(3), HasSubstr(absl::StrCat(
                           "aborted (at ", LineOf("faulty.cpp", "throw 1"),
                           "); it last printed \"terminate")));
  EXPECT_THAT(fail(4), HasSubstr("exited with status 3"));
  EXPECT_EQ(fail(5), "");
  EXPECT_THAT(fail(6), HasSubstr("overflowed its stack of 1 GiB"));
  EXPECT_THAT(FailureOf(user, "put", {nullptr, 8, 0}),
              HasSubstr("null pointer; argument 0 (out) is null"));
}

TEST(Worker, RandomCopiesWithinOneBufferMatchAModel) {
  const LoggedDaemon daemon;
  User user(Faulty());
  Random random;
  for (int round = 0; round < 100 / kSlowdown; ++round) {
    const uint64_t size = 3 + random.Skewed(2 * kLarge);
    std::string model = random.Bytes(size);
    const Buffer buffer = user.Holding(std::vector(model.begin(), model.end()));
    const uint64_t count = random.Between(0, size);
    const uint64_t from = random.Between(0, size - count);
    const uint64_t to = random.Between(0, size - count);
    user.Run("copy", {buffer.At(from), buffer.At(to), 0, count});
    for (uint64_t i = 0; i < count; ++i) model[to + i] = model[from + i];
    user.Run("alias", {buffer.At(size - 3), buffer.At(size - 2)});
    model[size - 2] = model[size - 1] = 7;
    ASSERT_TRUE(ReadAll(user.queue, buffer) == model) << round;
  }
}

TEST(Worker, ALaunchDoesNotUndoWritesBesideItsOwn) {
  const LoggedDaemon daemon;
  User user(Faulty());
  Queue other = user.device.CreateQueue();
  for (const uint64_t size : {uint64_t{3}, kLarge + 3}) {
    // That it opens shows that a large buffer is not copied.
    const Buffer gate = user.device.Malloc(kLarge);
    const Buffer shared = user.device.Malloc(size);
    const Event held = StartHolding(user, other, gate, shared.At(size - 3));
    user.queue.Write(shared.At(size - 2), "c", 1);
    user.Run("put", {shared, size - 1, 'p'}, 2);
    user.queue.Fill(gate, 1, 1);
    held.Wait();
    EXPECT_EQ(ReadAll(user.queue, shared).substr(size - 3), "kcp");
  }
}

TEST(Worker, StaticsBelongToOneUnitAndOneSession) {
  setenv("SECRET", "1", /*replace=*/1);
  const LoggedDaemon daemon;
  std::optional<User> ann(Faulty());
  User bob(Faulty());
  const About first = AskWorker(*ann);
  EXPECT_EQ(first.descriptors, 6);
  EXPECT_FALSE(first.sees_secret);
  EXPECT_EQ(AskWorker(bob).launches, 1);
  EXPECT_EQ(AskWorker(*ann, 2).launches, 1);
  EXPECT_EQ(AskWorker(*ann).launches, 2);
  EXPECT_TRUE(IsAlive(first.pid));
  ann.reset();
  EXPECT_TRUE(Eventually([&] { return !IsAlive(first.pid); }));
  EXPECT_EQ(AskWorker(bob).launches, 2);
}

TEST(Worker, TheirNumberIsBounded) {
  const LoggedDaemon daemon;
  User users[] = {User(Faulty()), User(Faulty())};
  std::vector<int> pids;
  for (User& user : users) {
    for (int unit = 1; unit <= 70; ++unit)
      pids.push_back(AskWorker(user, unit).pid);
  }
  EXPECT_TRUE(
      Eventually([&] { return std::ranges::count_if(pids, IsAlive) == 128; }));
  EXPECT_THAT(
      [&] { AskWorker(users[0], 1); },
      ThrowsError(
          ErrorCode::kFailedPrecondition,
          "its static variables were lost: the device was at its limit"));
  EXPECT_EQ(AskWorker(users[0], 1).launches, 1);
  EXPECT_EQ(AskWorker(users[0], 70).launches, 2);
}

TEST(Worker, OneWithNoStaticsMakesRoomFirstAndUnnoticed) {
  const TemporaryFolder folder;
  folder.Write("k.cpp", "void plain(int* x) { *x = 7; }\n");
  folder.Write("n.cpp", "void count(int* x) { static int n; *x = ++n; }\n");
  folder.Write("link.cfg", "nk=plain:70");
  const std::string file =
      RunPack({"k.cpp", "n.cpp", "-k", "plain,count", "--config=link.cfg"},
              folder)
          .xclbin;
  const LoggedDaemon daemon;
  User users[] = {User(file), User(file)};
  const Buffer out[] = {users[0].device.Malloc(4), users[1].device.Malloc(4)};
  users[0].Run("count", {out[0]});
  for (const int i : {0, 1, 0}) {
    for (int unit = 1; unit <= 70; ++unit)
      users[i].Run("plain", {out[i]}, unit);
  }
  users[0].Run("count", {out[0]});
  EXPECT_THAT(users[0].Values<int>(out[0]), testing::ElementsAre(2));
}

TEST(Worker, StaticsOutlastOtherXclbinsAndBuffersAreFoundAgain) {
  const LoggedDaemon daemon;
  User ann(Faulty());
  User bob(Faulty());
  const Buffer large = ann.device.Malloc(kLarge);
  const Buffer small = bob.device.Malloc(4);
  for (char round = 1; round <= 3; ++round) {
    EXPECT_EQ(AskWorker(ann).launches, round);
    ann.Run("put", {large, 0, round});
    EXPECT_EQ(ReadAll(ann.queue, large)[0], round);
    bob.queue.Run("krnl_arrayAdd", {small, small, small, 1});
  }
}

TEST(Worker, StaticsFollowTheSessionWhenAnotherHasItsUnit) {
  const TemporaryFolder folder;
  folder.Write("k.cpp", R"(void count(volatile int* x, int hold) {
    static int n;
    x[0] = ++n;
    while (hold && !x[1]) {}
  })");
  folder.Write("link.cfg", "nk=count:2");
  const std::string file =
      RunPack({"k.cpp", "-k", "count", "--config=link.cfg"}, folder).xclbin;
  const LoggedDaemon daemon;
  User ann(file);
  User bob(file);
  const Buffer own = ann.device.Malloc(4);
  const Buffer gate = bob.device.Malloc(kLarge);
  EXPECT_EQ(ann.queue.Run("count", {own, 0}, {ann.name, {}}), "count_1");
  Queue beside = bob.device.CreateQueue();
  beside.RunAsync("count", {gate, 1}, {bob.name, {}});
  ASSERT_TRUE(Eventually([&] { return bob.Values<int>(gate)[0] == 1; }));
  EXPECT_EQ(ann.queue.Run("count", {own, 0}, {ann.name, {}}), "count_2");
  EXPECT_THAT(ann.Values<int>(own), testing::ElementsAre(2));
  bob.queue.Fill(gate.At(4), 1, 1);
}

TEST(Worker, AKernelThatLeaksFailsAloneWhetherAtOnceOrLittleByLittle) {
  const LoggedDaemon daemon({"--kernel_memory=128MiB"});
  User leaker(Faulty());
  User bystander(Faulty());
  const auto out_of_memory =
      ThrowsError(ErrorCode::kResourceExhausted, "128 MiB (--kernel_memory)");
  bystander.Run("leak", {20});
  AskWorker(bystander);
  EXPECT_THAT([&] { leaker.Run("leak", {100'000}); }, out_of_memory);
  EXPECT_THAT(
      [&] {
        for (int i = 0; i < 128; ++i) leaker.Run("leak", {1});
      },
      out_of_memory);

  // An idle one that has most makes way for another's launch, and is told.
  leaker.Run("leak", {90});
  bystander.Run("leak", {30});
  EXPECT_THAT([&] { leaker.Run("leak", {1}); },
              ThrowsError(ErrorCode::kFailedPrecondition, "(--kernel_memory)"));
  EXPECT_EQ(AskWorker(bystander).launches, 2);
}

TEST(Worker, OneThatIsBusyDiesWithItsSessionOrItsDaemon) {
  const TemporaryFolder folder;
  folder.Write("faulty.xclbin", Faulty());
  for (const bool with_daemon : {false, true}) {
    LoggedDaemon daemon({"--session_grace=2s"});
    const std::vector<std::string> words = {
        "cli/polarisctl", "launch", "--xclbin", folder.path() / "faulty.xclbin",
        "misbehave",      "7",      "0",        "null"};
    const auto client = Child::Fork([&] { return Child::Exec(words); });
    const std::string mark = "printed: looping in ";
    ASSERT_TRUE(daemon.EventuallyLogs(mark));
    const int pid =
        std::stoi(daemon.log().substr(daemon.log().find(mark) + mark.size()));
    EXPECT_TRUE(IsAlive(pid));
    if (with_daemon) daemon->Kill();
    client->Signal(SIGKILL);
    EXPECT_TRUE(Eventually([&] { return !IsAlive(pid); })) << with_daemon;
  }
}

TEST(Worker, AnEndlessLoopEndsAtTheTimeLimitAndFreesItsUnit) {
  const LoggedDaemon daemon({"--launch_timeout=2s"});
  User user(Faulty());
  const Buffer out = user.device.Malloc(1);
  EXPECT_THAT(
      [&] {
        user.Run("misbehave", {7, 0, out});
      },
      ThrowsError(ErrorCode::kDeadlineExceeded, "was stopped"));
  EXPECT_EQ(FailureOf(user, "misbehave", {0, 0, out}), "");
}

TEST(Worker, OutputIsInTheLogAsTextWhenTheLaunchEndsAndIsBounded) {
  using testing::HasSubstr;
  const LoggedDaemon daemon;
  User user(Faulty());
  user.Run("print", {2});
  EXPECT_THAT(daemon.log(),
              HasSubstr("kernel print_1 printed: line 1 \\x1b[31m\n"));
  EXPECT_THAT(daemon.log(), testing::EndsWith("printed: no newline\n"));
  user.Run("print", {50'000});
  EXPECT_THAT(daemon.log().substr(kMiB / 2),
              testing::EndsWith("the rest is dropped\n"));
  // A new worker gets no new allowance.
  User(Faulty()).Run("print", {50'000});
  EXPECT_LT(daemon.log().size(), 3 * kMiB / 2);
}

TEST(Worker, LargeBanksHoldNoMoreThanTheDeviceWasGiven) {
  const LoggedDaemon daemon({"--emulated_memory=64MiB"});
  User user(Faulty());
  const Buffer most =
      user.device.MallocFor(48 * kMiB, "put", 0, user.On("put", 1));
  user.Run("put", {most, most.size() - 1, 1});
  EXPECT_THAT([&] { user.device.Malloc(32 * kMiB); },
              ThrowsError(ErrorCode::kResourceExhausted, ""));
}

}  // namespace
}  // namespace polaris
