#include "server/device/emulated/worker/confinement.h"

#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/descriptors.h"
#include "server/device/emulated/worker/every_thread.h"

namespace polaris::server::emulated {
namespace {

// Landlock's interface, which the headers of older systems lack.
namespace landlock {

enum Call { kCreateRuleset = 444, kAddRule, kRestrictSelf };
constexpr int kAskVersion = 1;
constexpr int kPathBeneath = 1;

constexpr uint64_t kExecute = 1 << 0;
constexpr uint64_t kWriteFile = 1 << 1;
constexpr uint64_t kReadFile = 1 << 2;
constexpr uint64_t kReadFolder = 1 << 3;
constexpr uint64_t kTruncate = 1 << 14;

// All rights to files that a version knows, up to version 3.
uint64_t AllRights(int64_t version) {
  return (uint64_t{1} << std::min<int64_t>(12 + version, 15)) - 1;
}

struct __attribute__((packed)) PathRule {
  uint64_t rights;
  int32_t parent;
};

}  // namespace landlock

void AllowPath(int ruleset, const std::string& path, uint64_t rights) {
  using namespace landlock;  // NOLINT(google-build-using-namespace)
  const Descriptor parent(open(path.c_str(), O_PATH | O_CLOEXEC));
  struct stat facts {};
  if (!parent || fstat(parent.get(), &facts) != 0) return;
  if (!S_ISDIR(facts.st_mode)) {
    rights &= kExecute | kWriteFile | kReadFile | kTruncate;
  }
  const PathRule rule{rights, parent.get()};
  syscall(kAddRule, ruleset, kPathBeneath, &rule, 0);
}

// Landlock also keeps a process from tracing any that is outside, and so from
// their /proc/PID/mem. Sets errno if it fails.
bool RestrictFiles(const EveryThread& threads, const Allowances& allowances) {
  using namespace landlock;  // NOLINT(google-build-using-namespace)
  const int64_t version = syscall(kCreateRuleset, nullptr, 0, kAskVersion);
  if (version < 0) return false;
  const uint64_t all = AllRights(version);
  const Descriptor ruleset(syscall(kCreateRuleset, &all, sizeof all, 0));
  if (!ruleset) return false;
  for (const std::string& path : allowances.readable) {
    AllowPath(ruleset.get(), path, kExecute | kReadFile | kReadFolder);
  }
  for (const std::string& path : allowances.writable) {
    AllowPath(ruleset.get(), path, all);
  }
  return threads.Run(
      [&] { return syscall(kRestrictSelf, ruleset.get(), 0) == 0; });
}

#if defined(__x86_64__)
constexpr uint32_t kArchitecture = AUDIT_ARCH_X86_64;
constexpr uint32_t kRseqCall = 334;
#elif defined(__aarch64__)
constexpr uint32_t kArchitecture = AUDIT_ARCH_AARCH64;
constexpr uint32_t kRseqCall = 293;
#endif

// mremap is missing on purpose: it could stretch a buffer over its neighbours.
// NOLINTBEGIN(bugprone-suspicious-missing-comma)
constexpr uint32_t kKernelCalls[] = {
    // Memory.
    SYS_brk,
    SYS_madvise,
    SYS_mmap,
    SYS_mprotect,
    SYS_munmap,
    // Descriptors that it has, and the files that Landlock leaves.
    SYS_close,
    SYS_dup,
    SYS_dup3,
    SYS_faccessat,
    SYS_fstat,
    SYS_getcwd,
    SYS_getdents64,
    SYS_lseek,
    SYS_newfstatat,
    SYS_openat,
    SYS_ppoll,
    SYS_pread64,
    SYS_read,
    SYS_readlinkat,
    SYS_readv,
    SYS_recvmsg,
    SYS_sendto,
    SYS_write,
    SYS_writev,
    // Threads, signals and time.
    SYS_clock_getres,
    SYS_clock_gettime,
    SYS_clock_nanosleep,
    SYS_exit,
    SYS_exit_group,
    SYS_futex,
    SYS_gettimeofday,
    SYS_nanosleep,
    SYS_restart_syscall,
    SYS_rt_sigaction,
    SYS_rt_sigprocmask,
    SYS_rt_sigreturn,
    SYS_sched_getaffinity,
    SYS_sched_yield,
    SYS_set_robust_list,
    SYS_set_tid_address,
    SYS_setitimer,
    SYS_sigaltstack,
    kRseqCall,
#ifdef __SANITIZE_ADDRESS__
    // UBSan writes an object to a pipe to learn whether it can be read.
    SYS_pipe2,
    SYS_pipe,
#endif
    // Facts about itself.
    SYS_getegid,
    SYS_geteuid,
    SYS_getgid,
    SYS_getpid,
    SYS_getppid,
    SYS_getrandom,
    SYS_getrusage,
    SYS_gettid,
    SYS_getuid,
    SYS_sysinfo,
    SYS_times,
    SYS_uname,
#ifdef __x86_64__
    SYS_access,
    SYS_alarm,
    SYS_dup2,
    SYS_getrlimit,
    SYS_lstat,
    SYS_open,
    SYS_pause,
    SYS_poll,
    SYS_readlink,
    SYS_stat,
    SYS_time,
#endif
};

constexpr uint32_t kCompilerCalls[] = {
    SYS_execve,     SYS_fallocate, SYS_fdatasync, SYS_flock,    SYS_fstatfs,
    SYS_fsync,      SYS_ftruncate, SYS_mkdirat,   SYS_pipe2,    SYS_pwrite64,
    SYS_renameat,   SYS_statfs,    SYS_umask,     SYS_unlinkat, SYS_wait4,
#ifdef __x86_64__
    SYS_arch_prctl, SYS_mkdir,     SYS_pipe,      SYS_rename,   SYS_rmdir,
    SYS_unlink,     SYS_vfork,
#endif
};
// NOLINTEND(bugprone-suspicious-missing-comma)

// A seccomp program. A call that it does not allow fails with ENOSYS, so that
// the C library tries an older one, as it does for clone3.
class CallFilter {
 public:
  CallFilter() {
    Load(offsetof(seccomp_data, arch));
    Jump(BPF_JEQ, kArchitecture, 1, 0);
    Return(kRefuse);
    Load(offsetof(seccomp_data, nr));
  }

  void Allow(uint32_t call) {
    Jump(BPF_JEQ, call, 0, 1);
    Return(SECCOMP_RET_ALLOW);
  }

  // Allows the call if the bits `mask` of its argument have that value.
  void AllowIf(uint32_t call, size_t argument, uint32_t value,
               uint32_t mask = UINT32_MAX) {
    Jump(BPF_JEQ, call, 0, 5);
    Load(offsetof(seccomp_data, args) + argument * sizeof(uint64_t));
    program_.push_back({BPF_ALU | BPF_AND | BPF_K, 0, 0, mask});
    Jump(BPF_JEQ, value, 0, 1);
    Return(SECCOMP_RET_ALLOW);
    Load(offsetof(seccomp_data, nr));
  }

  // Sets errno if it fails.
  bool Install(const EveryThread& threads) {
    Return(kRefuse);
    const sock_fprog whole{static_cast<uint16_t>(program_.size()),
                           program_.data()};
    return threads.Run([&] {
      return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &whole) == 0;
    });
  }

 private:
  static constexpr uint32_t kRefuse = SECCOMP_RET_ERRNO | ENOSYS;

  void Load(uint32_t offset) {
    program_.push_back({BPF_LD | BPF_W | BPF_ABS, 0, 0, offset});
  }
  // The last two are how many instructions to skip.
  void Jump(uint16_t test, uint32_t value, uint8_t if_true, uint8_t if_false) {
    program_.push_back({static_cast<uint16_t>(BPF_JMP | test | BPF_K), if_true,
                        if_false, value});
  }
  void Return(uint32_t action) {
    program_.push_back({BPF_RET | BPF_K, 0, 0, action});
  }

  std::vector<sock_filter> program_;
};

bool RestrictCalls(const EveryThread& threads, bool compiles) {
  CallFilter filter;
  for (const uint32_t call : kKernelCalls) filter.Allow(call);
  // None of these can reach another process.
  filter.AllowIf(SYS_tgkill, 0, getpid());
  filter.AllowIf(SYS_prlimit64, 0, 0);
  filter.AllowIf(SYS_prctl, 0, PR_SET_NAME);
  for (const int command : {F_DUPFD_CLOEXEC, F_GETFD, F_SETFD, F_GETFL}) {
    filter.AllowIf(SYS_fcntl, 1, command);
  }
  constexpr uint32_t kEscapes = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET |
                                CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS |
                                CLONE_NEWCGROUP | CLONE_PARENT;
  filter.AllowIf(SYS_clone, 0, CLONE_THREAD, kEscapes | CLONE_THREAD);
  if (compiles) {
    filter.AllowIf(SYS_clone, 0, 0, kEscapes);
    for (const uint32_t call : kCompilerCalls) filter.Allow(call);
  }
  return filter.Install(threads);
}

}  // namespace

absl::StatusOr<std::string> Confine(const Allowances& allowances) {
  // PoCL 7 has started a thread by now, and a kernel could take that over.
  // Only a thread that blocks signals takes so long to answer.
  const EveryThread threads(absl::Seconds(30));
  if (!threads.Run([] { return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0; }))
    return CouldNot("confine each thread of its worker");
  std::vector<std::string> gaps;
  if (!RestrictFiles(threads, allowances)) {
    gaps.push_back(absl::StrCat("Landlock is not available (",
                                std::strerror(errno),
                                "), so they can read the daemon's files"));
  }
  if (!RestrictCalls(threads, allowances.compiles)) {
    gaps.push_back(absl::StrCat("seccomp is not available (",
                                std::strerror(errno),
                                "), so they can use the network"));
  }
  if (gaps.empty()) return "";
  return "packed kernels are not fully confined: " + absl::StrJoin(gaps, "; ");
}

}  // namespace polaris::server::emulated
