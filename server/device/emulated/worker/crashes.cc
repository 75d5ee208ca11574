#include "server/device/emulated/worker/crashes.h"

#include <unistd.h>
#include <unwind.h>

#include <array>
#include <atomic>
#include <csetjmp>
#include <csignal>
#include <span>
#include <string>

#include "absl/strings/str_join.h"
#include "server/device/emulated/worker/replies.h"
#include "server/device/emulated/worker/source_lines.h"
#include "server/device/emulated/worker/stack.h"

namespace polaris::server::emulated {
namespace {

constexpr size_t kMostFrames = 64;
constexpr size_t kMostPlaces = 4;
constexpr unsigned kSecondsToFindPlace = 5;

const std::vector<Mappings>* all_mappings = nullptr;

// The first thread to crash owns the rest.
std::atomic_flag crashed;
thread_local bool reporting = false;
wire::Reply crash;
std::array<uintptr_t, kMostFrames> frames;
size_t frame_count = 0;
// Where that thread goes on if it crashes again, as it can on memory that the
// kernel has damaged.
sigjmp_buf give_up;

_Unwind_Reason_Code AddFrame(_Unwind_Context* context, void* /*unused*/) {
  int interrupted = 0;
  const uintptr_t next = _Unwind_GetIPInfo(context, &interrupted);
  frames[frame_count++] = interrupted != 0 ? next : next - 1;
  return frame_count < kMostFrames ? _URC_NO_REASON : _URC_END_OF_STACK;
}

[[noreturn]] void ReportCrash(const wire::Reply& reply) {
  while (crashed.test_and_set()) pause();
  reporting = true;
  crash = reply;
  // The thread may have crashed with the allocator's lock held.
  std::signal(SIGALRM, [](int) { FailWorker(crash, ""); });
  alarm(kSecondsToFindPlace);
  // NOLINTBEGIN(cert-err52-cpp)
  if (sigsetjmp(give_up, 1) == 0) _Unwind_Backtrace(AddFrame, nullptr);
  if (sigsetjmp(give_up, 1) != 0) FailWorker(crash, "");
  // NOLINTEND(cert-err52-cpp)
  std::vector<std::string> places =
      SourceLinesOf(std::span(frames).first(frame_count));
  if (places.size() > kMostPlaces) places.resize(kMostPlaces);
  FailWorker(crash, absl::StrJoin(places, ", called from "));
}

// Returns whether the address is beside a buffer, and if so says which.
bool LocateBesideBuffer(uintptr_t address, wire::Reply& reply) {
  for (uint32_t unit = 0; unit < all_mappings->size(); ++unit) {
    // A thread that the kernel started itself has no unit.
    if (this_unit != unit && this_unit != wire::kNone) continue;
    if (!(*all_mappings)[unit].Locate(address, reply)) continue;
    reply.unit = unit;
    return true;
  }
  return false;
}

bool IsFaultOnRead([[maybe_unused]] const void* context) {
#ifdef __x86_64__
  constexpr greg_t kWriteBit = 2;
  const auto& registers = static_cast<const ucontext_t*>(context)->uc_mcontext;
  return (registers.gregs[REG_ERR] & kWriteBit) == 0;
#else
  return false;
#endif
}

void OnSignal(int signal, siginfo_t* info, void* context) {
  using enum wire::Reply::Kind;
  if (reporting) siglongjmp(give_up, 1);  // NOLINT(cert-err52-cpp)
  wire::Reply reply{.kind = kSignal, .signal = signal, .unit = this_unit};
  if (signal == SIGSEGV || signal == SIGBUS) {
    const auto address = reinterpret_cast<uintptr_t>(info->si_addr);
    reply.place = static_cast<int64_t>(address);
    reply.was_read = IsFaultOnRead(context);
    if (info->si_code == SI_KERNEL) {
      reply.kind = kBadAccess;
    } else if (!LocateBesideBuffer(address, reply)) {
      if (const Stack* stack = Stack::Around(address)) {
        reply.kind = kStackOverflow;
        reply.place = static_cast<int64_t>(stack->size());
      }
    }
  }
  ReportCrash(reply);
}

}  // namespace

void CatchCrashes(const std::vector<Mappings>& mappings, bool catch_division) {
  all_mappings = &mappings;
  struct sigaction action {};
  action.sa_sigaction = OnSignal;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
  for (const int signal : {SIGSEGV, SIGBUS, SIGABRT, SIGILL, SIGFPE}) {
    if (signal != SIGFPE || catch_division) sigaction(signal, &action, nullptr);
  }
}

void FailAccess(uintptr_t address, wire::Reply::Kind kind) {
  wire::Reply reply{.kind = kind, .unit = this_unit};
  LocateBesideBuffer(address, reply);
  ReportCrash(reply);
}

}  // namespace polaris::server::emulated
