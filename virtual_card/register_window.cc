#include "virtual_card/register_window.h"

#include <sys/mman.h>
#include <ucontext.h>

#include <cerrno>
#include <csignal>
#include <list>
#include <mutex>
#include <utility>

#include "base/descriptors.h"
#include "base/mutex.h"
#include "virtual_card/refusal.h"

namespace polaris::virtual_card {
namespace {

struct MappedWindow {
  uintptr_t start = 0;
  uint64_t size = 0;
  std::shared_ptr<const RegisterWindow::Access> access;
};

struct WindowTable {
  Mutex mutex;
  // The newest comes first, since it may lie where XRT has unmapped another.
  std::list<MappedWindow> windows ABSL_GUARDED_BY(mutex);
};

WindowTable& TheWindows() {
  static auto* const table = new WindowTable;
  return *table;
}

#if defined(__x86_64__)

struct sigaction earlier_handler;

// A `mov` of 32 bits between memory and a general register.
struct MoveInstruction {
  bool stores = false;
  // An index into mcontext_t::gregs.
  int operand = 0;
  int length = 0;
};

std::optional<MoveInstruction> DecodeMove(const uint8_t* const code) {
  constexpr int kOperands[] = {
      REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
      REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
  constexpr uint8_t kStore = 0x89;
  constexpr uint8_t kLoad = 0x8b;
  const uint8_t* next = code;
  // A REX prefix, but not one that makes the operand 64 bits wide.
  const uint8_t rex = (*next & 0xf8) == 0x40 ? *next++ : 0;
  const uint8_t opcode = *next++;
  if (opcode != kStore && opcode != kLoad) return std::nullopt;
  // The ModRM byte says whether a SIB byte and a displacement follow.
  const uint8_t modrm = *next++;
  const int mode = modrm >> 6;
  const int base = (modrm & 7) == 4 ? *next++ & 7 : modrm & 7;
  if (mode == 1) next += 1;
  if (mode == 2 || (mode == 0 && base == 5)) next += 4;
  return MoveInstruction{opcode == kStore,
                         kOperands[(modrm >> 3 & 7) | (rex & 4) << 1],
                         static_cast<int>(next - code)};
}

std::optional<MappedWindow> FindWindow(uintptr_t address) {
  WindowTable& table = TheWindows();
  MutexLock lock(table.mutex);
  for (const MappedWindow& window : table.windows) {
    if (address - window.start < window.size) return window;
  }
  return std::nullopt;
}

void PassOnBusError(siginfo_t* info, void* context) {
  if ((earlier_handler.sa_flags & SA_SIGINFO) != 0) {
    earlier_handler.sa_sigaction(SIGBUS, info, context);
  } else if (earlier_handler.sa_handler == SIG_DFL ||
             (earlier_handler.sa_handler == SIG_IGN && info->si_code > 0)) {
    std::signal(SIGBUS, SIG_DFL);
    raise(SIGBUS);
  } else if (earlier_handler.sa_handler != SIG_IGN) {
    earlier_handler.sa_handler(SIGBUS);
  }
}

// An access interrupts only XRT's own load or store, so unlike other handlers
// this one may call anything.
void OnBusError(int /*signal*/, siginfo_t* info, void* context) {
  const auto address = reinterpret_cast<uintptr_t>(info->si_addr);
  const std::optional<MappedWindow> window =
      info->si_code == BUS_ADRERR ? FindWindow(address) : std::nullopt;
  if (!window) return PassOnBusError(info, context);

  greg_t* const saved = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  const std::optional<MoveInstruction> move =
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      DecodeMove(reinterpret_cast<const uint8_t*>(saved[REG_RIP]));
  if (!move) {
    EndProgram("a virtual card's registers take only plain 32-bit accesses");
  }
  const int error_before = errno;
  const uint64_t offset = address - window->start;
  if (move->stores) {
    (*window->access)(offset, static_cast<uint32_t>(saved[move->operand]));
  } else {
    saved[move->operand] = (*window->access)(offset, std::nullopt);
  }
  saved[REG_RIP] += move->length;
  errno = error_before;
}

void CatchBusErrors() {
  struct sigaction action = {};
  action.sa_sigaction = OnBusError;
  action.sa_flags = SA_SIGINFO | SA_NODEFER;
  sigaction(SIGBUS, &action, &earlier_handler);
}

#else

void CatchBusErrors() { Unsupported("registers, except on x86-64"); }

#endif

}  // namespace

RegisterWindow::RegisterWindow(uint64_t size, Access access)
    : access_(std::make_shared<const Access>(std::move(access))) {
  static std::once_flag once;
  std::call_once(once, CatchBusErrors);
  const Descriptor empty(memfd_create("registers", MFD_CLOEXEC));
  if (!empty) Refuse(errno);
  start_ =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, empty.get(), 0);
  if (start_ == MAP_FAILED) Refuse(errno);
  // Or a core dump would try to read them.
  madvise(start_, size, MADV_DONTDUMP);
  WindowTable& table = TheWindows();
  MutexLock lock(table.mutex);
  table.windows.push_front(
      {reinterpret_cast<uintptr_t>(start_), size, access_});
}

RegisterWindow::~RegisterWindow() {
  WindowTable& table = TheWindows();
  MutexLock lock(table.mutex);
  table.windows.remove_if(
      [&](const MappedWindow& window) { return window.access == access_; });
}

}  // namespace polaris::virtual_card
