// polaris-worker: runs packed kernels for polarisd, which starts it. It has one
// compute unit, or all those that streams join.
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/descriptors.h"
#include "base/files.h"
#include "base/status.h"
#include "base/version.h"
#include "server/device/emulated/worker/code.h"
#include "server/device/emulated/worker/crashes.h"
#include "server/device/emulated/worker/every_thread.h"
#include "server/device/emulated/worker/replies.h"
#include "server/device/emulated/worker/sanitizer.h"
#include "server/device/emulated/worker/stack.h"
#include "server/device/emulated/worker/streams/design.h"
#include "server/device/emulated/worker/unit_server.h"

namespace polaris::server::emulated {
namespace {

// The words of the command line.
enum Word { kRelease = 1, kDaemon, kUnits, kWords };

// A kernel must not get what the daemon or its libraries left open.
void CloseDescriptorsFrom(int first) {
  std::vector<int> descriptors;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd"))
    descriptors.push_back(std::stoi(entry.path().filename()));
  for (const int descriptor : descriptors) {
    if (descriptor >= first) close(descriptor);
  }
}

bool SendStatm() {
  const Descriptor statm(open("/proc/self/statm", O_RDONLY | O_CLOEXEC));
  const int files[] = {statm.get()};
  return statm && SendWithDescriptors(wire::SocketOf(0), {"\0", 1}, files);
}

// Says which kernels and units this worker has, and waits until the other end
// hangs up, which it does when a debugger has attached or none will.
void OfferToDebugger(const wire::Setup& setup) {
  sockaddr_un address{AF_UNIX, {}};
  setup.debugger_socket.copy(address.sun_path, sizeof address.sun_path - 1);
  const Descriptor link(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
  if (connect(link.get(), reinterpret_cast<sockaddr*>(&address),
              sizeof address) != 0) {
    return;
  }
  std::string names;
  for (const wire::Setup::Unit& unit : setup.units) {
    absl::StrAppend(&names, unit.kernel, " ", unit.name, "\n");
  }
  char byte = 0;
  send(link.get(), names.data(), names.size(), MSG_NOSIGNAL);
  TEMP_FAILURE_RETRY(recv(link.get(), &byte, 1, 0));
}

// Returns only on failure.
absl::Status Serve(const wire::Setup& setup) {
  static std::vector<Mappings>& mappings = *new std::vector<Mappings>(
      setup.units.size(), Mappings(setup.allow_overreads));
  const SignalStack signal_stack;
  // PoCL needs SIGFPE, to let a division by zero pass.
  CatchCrashes(mappings, /*catch_division=*/!setup.opencl);
  MakeThreadsReachable();
  if (setup.sanitized) RETURN_IF_ERROR(StartSanitizer());
  ASSIGN_OR_RETURN(const std::unique_ptr<CodeLoader> loader,
                   setup.opencl ? CodeLoader::ForOpenCl(setup)
                                : CodeLoader::ForNative(setup));
  Design::Create(setup);
  std::string gaps;
  if (!setup.trusted) {
    ASSIGN_OR_RETURN(gaps, Confine(loader->Needs()));
  }

  std::vector<KernelCode> code;
  for (size_t unit = 0; unit < setup.units.size(); ++unit) {
    ASSIGN_OR_RETURN(code.emplace_back(), loader->Load(unit));
  }
  if (!setup.debugger_socket.empty()) OfferToDebugger(setup);
  SendReply(0, {}, gaps);
  for (uint32_t unit = 0; unit < setup.units.size(); ++unit) {
    Stack::Take(wire::kStackSize).StartThread(unit, [&, unit] {
      ServeUnit(setup, code[unit], mappings);
    });
  }
  while (true) pause();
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
  if (absl::StrCat(getppid()) != words[kDaemon]) return 1;
  const wire::Setup setup = wire::Setup::Decode(
      ReadWholeFile(absl::StrCat("/proc/self/fd/", wire::kSetupFile), kGiB)
          .value_or(""));
  SetUnitCount(setup.units.size());
  close(wire::kSetupFile);
  CloseDescriptorsFrom(wire::SocketOf(setup.units.size()));
  if (!SendStatm()) {
    std::perror("cannot let the daemon watch this worker's memory");
    return 1;
  }
  // The folder may have been removed.
  if (chdir(setup.working_folder.c_str()) != 0 && chdir("/") != 0) return 1;
  // Under Yama, only an ancestor could attach a debugger.
  if (setup.trusted) prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  // A core dump would hold users' data, and take long.
  const rlimit none{0, 0};
  setrlimit(RLIMIT_CORE, &none);
  // When memory runs out, it is a worker that must go, not the daemon.
  std::ofstream("/proc/self/oom_score_adj") << 1000;
  // What a kernel prints just before it crashes matters most.
  std::setvbuf(stdout, nullptr, _IONBF, 0);
  FailWorkerUnless(Serve(setup));
  return 1;
}

}  // namespace
}  // namespace polaris::server::emulated

int main(int argc, char** argv) {
  return polaris::server::emulated::Main(argc, argv);
}
