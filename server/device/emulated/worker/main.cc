// polaris-worker: runs one packed kernel for polarisd, which starts it.
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <span>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/descriptors.h"
#include "base/status.h"
#include "base/version.h"
#include "server/device/emulated/worker/code.h"
#include "server/device/emulated/worker/mappings.h"
#include "server/device/emulated/worker_protocol.h"

namespace polaris::server::emulated {
namespace {

// The words of the command line.
enum Word { kRelease = 1, kDaemon, kUnit, kLanguage, kEntry, kFolder, kWords };

constexpr uint64_t kStackGuard = 256 * kMiB;
constexpr uint64_t kSignalStack = 256 * kKiB;

// Global, for the signal handler.
Mappings mappings;
uintptr_t stack_guard = 0;

void Send(const wire::Reply& reply) {
  if (send(wire::kSocket, &reply, sizeof reply, MSG_NOSIGNAL) < 0) _exit(1);
}

// Sends the daemon a reply. Exits if `status` is a failure.
void Report(const absl::Status& status, bool has_state = false) {
  std::cout.flush();
  std::fflush(nullptr);
  wire::Reply reply{.has_state = has_state};
  if (!status.ok()) reply.kind = wire::Reply::Kind::kFailed;
  status.message().copy(reply.text.data(), reply.text.size());
  Send(reply);
  if (!status.ok()) _exit(1);
}

void ReportSignal(int signal, siginfo_t* info, void* /*context*/) {
  using enum wire::Reply::Kind;
  wire::Reply reply{.kind = kSignal, .signal = signal};
  if (signal == SIGSEGV || signal == SIGBUS) {
    const auto address = reinterpret_cast<uintptr_t>(info->si_addr);
    reply.place = static_cast<int64_t>(address);
    if (info->si_code == SI_KERNEL) {
      reply.kind = kBadAccess;
    } else if (!mappings.Locate(address, reply) &&
               address - stack_guard < kStackGuard) {
      reply.kind = kStackOverflow;
    }
  }
  Send(reply);
  _exit(1);
}

// SIGFPE is left alone, since PoCL needs it to let a division by zero pass.
void CatchSignals() {
  struct sigaction action {};
  action.sa_sigaction = ReportSignal;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  for (const int signal : {SIGSEGV, SIGBUS, SIGABRT}) {
    sigaction(signal, &action, nullptr);
  }
}

// The descriptors of the next launch. Exits if the daemon has gone.
std::vector<Descriptor> Receive() {
  char byte = 0;
  ReceivedMessage message =
      ReceiveWithDescriptors<wire::kMostDescriptors>(wire::kSocket, &byte, 1);
  if (message.size != 1) _exit(0);
  if (message.files.empty() || message.lost_files) {
    Report(CouldNot("receive its buffers", EMFILE));
    _exit(1);
  }
  return std::move(message.files);
}

absl::Status RunLaunch(const RunFunction& run, std::vector<Descriptor> files) {
  const size_t size = lseek(files[0].get(), 0, SEEK_END);
  void* const staging = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED,
                             files[0].get(), 0);
  if (staging == MAP_FAILED) return CouldNot("map its arguments");
  const auto* const request = static_cast<const wire::Request*>(staging);
  const std::span arguments(
      reinterpret_cast<const wire::Argument*>(request + 1), request->arguments);
  const std::span regions(reinterpret_cast<const wire::Region*>(
                              arguments.data() + arguments.size()),
                          request->regions);
  RETURN_IF_ERROR(mappings.Open(regions, files));
  // A bank's file holds other sessions' buffers too.
  files.clear();

  std::vector<void*> addresses(arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    const wire::Argument& argument = arguments[i];
    if (argument.kind == wire::Argument::Kind::kValue) {
      addresses[i] = static_cast<std::byte*>(staging) + argument.offset;
    } else if (argument.kind == wire::Argument::Kind::kBuffer) {
      addresses[i] = mappings.start(argument.region) + argument.offset;
    }
  }
  // LLVM, inside PoCL, installs handlers of its own when it first compiles.
  CatchSignals();
  absl::Status status = run(*request, arguments, addresses.data());
  mappings.Close();
  munmap(staging, size);
  return status;
}

// Never returns.
void* Serve(void* command_line) {
  const char* const* const words = static_cast<char**>(command_line);
  static char signal_stack[kSignalStack];
  const stack_t stack{signal_stack, 0, sizeof signal_stack};
  sigaltstack(&stack, nullptr);
  CatchSignals();

  const std::string path = absl::StrCat("/proc/self/fd/", wire::kCode);
  const absl::StatusOr<KernelCode> code =
      std::strcmp(words[kLanguage], wire::kOpenCl) == 0
          ? LoadOpenCl(path, words[kEntry], words[kFolder])
          : LoadNative(path, words[kEntry]);
  Report(code.status());
  while (true) {
    const absl::Status status = RunLaunch(code->run, Receive());
    Report(status, code->has_state());
  }
}

// Serves on a thread with a large stack, which costs nothing until it is used.
absl::Status ServeOnLargeStack(char** words) {
  void* const room =
      mmap(nullptr, kStackGuard + wire::kStackSize, PROT_NONE,
           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (room == MAP_FAILED) return CouldNot("map a stack");
  stack_guard = reinterpret_cast<uintptr_t>(room);
  std::byte* const stack = static_cast<std::byte*>(room) + kStackGuard;
  if (mprotect(stack, wire::kStackSize, PROT_READ | PROT_WRITE) != 0) {
    return CouldNot("map a stack");
  }
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstack(&attributes, stack, wire::kStackSize);
  pthread_t thread;
  if (const int error = pthread_create(&thread, &attributes, Serve, words)) {
    return CouldNot("start a thread", error);
  }
  pthread_join(thread, nullptr);
  return absl::InternalError("it ended its own thread");
}

// A kernel must not get what the daemon or its libraries left open.
void CloseInheritedDescriptors() {
  std::vector<int> descriptors;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd"))
    descriptors.push_back(std::stoi(entry.path().filename()));
  for (const int descriptor : descriptors) {
    if (descriptor > wire::kCode) close(descriptor);
  }
}

bool SendStatm() {
  const Descriptor statm(open("/proc/self/statm", O_RDONLY | O_CLOEXEC));
  const int files[] = {statm.get()};
  return statm && SendWithDescriptors(wire::kSocket, {"\0", 1}, files);
}

int Main(int count, char** words) {
  if (count != kWords || std::strcmp(words[kRelease], kVersion) != 0) {
    std::fprintf(stderr,
                 "polaris-worker is only for polarisd %s to start; restart a "
                 "daemon that has been upgraded\n",
                 kVersion);
    return 2;
  }
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (absl::StrCat(getppid()) != words[kDaemon] || chdir("/") != 0) return 1;
  CloseInheritedDescriptors();
  if (!SendStatm()) {
    std::perror("cannot let the daemon watch this worker's memory");
    return 1;
  }
  // A core dump would hold users' data, and take long.
  const rlimit none{0, 0};
  setrlimit(RLIMIT_CORE, &none);
  // When memory runs out, it is a worker that must go, not the daemon.
  std::ofstream("/proc/self/oom_score_adj") << 1000;
  // What a kernel prints just before it crashes matters most.
  std::setvbuf(stdout, nullptr, _IONBF, 0);
  Report(ServeOnLargeStack(words));
  return 1;
}

}  // namespace
}  // namespace polaris::server::emulated

int main(int argc, char** argv) {
  return polaris::server::emulated::Main(argc, argv);
}
