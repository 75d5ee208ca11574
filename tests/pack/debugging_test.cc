// What a faulty kernel's user is told, and what a stranger's kernel can reach.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <string>
#include <thread>
#include <vector>

#include "tests/pack/fixture.h"
#include "tests/support/testing.h"

namespace polaris {
namespace {

using testing::AllOf;
using testing::HasSubstr;

enum Access { kPut, kGet, kCopy, kTable, kLocal, kMember, kDivide };

// What the launch fails with, or nothing.
std::string Touch(User& user, uint64_t size, Access how, int index) {
  const Buffer buffer = user.device.Malloc(size);
  const Buffer out = user.device.Malloc(size + 2);
  try {
    user.Run("touch", {buffer, static_cast<int>(how), index, out});
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

auto Names(const std::string& what, const std::string& mark) {
  return AllOf(HasSubstr(what),
               HasSubstr("(at " + LineOf("accesses.cpp", "// " + mark)));
}

TEST(Debugging, ACrashOrOverrunNamesItsLineByDefault) {
  const LoggedDaemon daemon;
  User user(PackOrFail({Data("accesses.cpp"), "--kernel=touch"}));
  // Only the first ends at a guard.
  for (const int size : {4096, 100, 200'001}) {
    EXPECT_THAT(
        Touch(user, size, kPut, size),
        AllOf(Names("argument 0 (buffer)", "put"),
              HasSubstr("called from " + LineOf("accesses.cpp", "// call"))));
  }
  EXPECT_THAT(Touch(user, 4096, kGet, 4096), Names("--allow_overreads", "get"));
  EXPECT_THAT(Touch(user, 4096, kCopy, 4096), Names("byte 4096", "copy"));
  EXPECT_THAT(Touch(user, 1, kDivide, 1), Names("division", "divide"));
}

TEST(Debugging, OverreadsCanBeAllowedButNotOverwrites) {
  const LoggedDaemon daemon({"--allow_overreads"});
  User user(PackOrFail({Data("accesses.cpp"), "--kernel=touch"}));
  EXPECT_EQ(Touch(user, 4096, kGet, 100'000), "");
  EXPECT_THAT(Touch(user, 4096, kPut, 4096), Names("byte 4096", "put"));
}

TEST(Debugging, TheSanitizerSeesOneByteTooMany) {
  const LoggedDaemon daemon;
  User user(PackOrFail({Data("accesses.cpp"), "--kernel=touch", "--sanitize"}));
  const struct {
    Access how;
    int size;
    const char *what, *mark;
  } cases[] = {
      {kPut, 101, "byte 101 of the buffer of argument 0", "put"},
      {kGet, 101, "byte 101 of the buffer of argument 0", "get"},
      {kCopy, 101, "byte 101 of the buffer of argument 0", "copy"},
      {kTable, 13, "wrote outside one of its own arrays", "table"},
      {kLocal, 13, "read outside one of its own arrays", "local"},
      {kMember, 8, "beyond its bounds", "member"},
  };
  for (const auto& [how, size, what, mark] : cases) {
    EXPECT_EQ(Touch(user, 101, how, size - 1), "") << mark;
    EXPECT_THAT(Touch(user, 101, how, size), Names(what, mark));
  }
  // The padding of an earlier buffer is forgotten.
  EXPECT_EQ(Touch(user, 101, kGet, 100), "");
  EXPECT_EQ(Touch(user, 200, kGet, 199), "");
}

// The number of the system call, which older headers lack.
constexpr int kLandlockCreateRuleset = 444;

bool LinuxHasLandlock() {
  constexpr int kAskForVersion = 1;
  return syscall(kLandlockCreateRuleset, nullptr, 0, kAskForVersion) > 0;
}

TEST(Confinement, OnlyATrustedKernelReachesFilesProcessesAndTheNetwork) {
  const std::string file = PackOrFail({Data("prying.cpp"), "--kernel=pry"});
  const TemporaryFolder folder;
  folder.Write("key", "secret");
  const std::string key = folder.path() / "key";
  for (const bool trusted : {true, false}) {
    const LoggedDaemon daemon(
        {trusted ? "--trust_kernels" : "--notrust_kernels"});
    User user(file);
    const Buffer path =
        user.Holding(std::vector(key.c_str(), key.c_str() + key.size() + 1));
    const Buffer out = user.device.Malloc(9 * sizeof(int));
    user.Run("pry", {path, out});
    std::vector<int> expected(9, trusted);
    if (!LinuxHasLandlock()) expected[0] = expected[1] = expected[3] = 1;
    EXPECT_EQ(user.Values<int>(out), expected) << trusted;
  }
}

TEST(Confinement, TheLogSaysWhatLinuxLacks) {
  // As an older Linux would, for the daemon and all that it starts.
  const auto without_landlock = [] {
    sock_filter program[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, kLandlockCreateRuleset, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    const sock_fprog filter{std::size(program), program};
    ASSERT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    ASSERT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), 0);
    const LoggedDaemon daemon;
    User user(Contents(Data("format1.xclbin")));
    user.Run("scale", {nullptr, 0, 0});
    EXPECT_TRUE(
        daemon.EventuallyLogs("not fully confined: Landlock is not available"));
  };
  std::thread(without_landlock).join();
}

}  // namespace
}  // namespace polaris
