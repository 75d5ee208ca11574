// polarisctl run
#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <memory>
#include <string>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "base/kernel_build.h"
#include "base/status.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/debugger.h"
#include "cli/reserve.h"
#include "cli/signals.h"
#include "pack/vitis/install.h"
#include "pack/vitis/tools.h"
#include "polaris/client.h"
#include "subprocess/private_daemon.h"
#include "virtual_card/driver_api.h"
#include "virtual_card/report.h"
#include "virtual_card/setup.h"

namespace polaris::cli {
namespace {

using virtual_card::ReportReader;

static_assert(std::string_view(pack::vitis::kNotesVariable) ==
              virtual_card::kFolderVariable);

// From "emulated_memory" on, they are flags of polarisd.
constexpr Option kRunOptions[] = {
    {"xrt", "", "Show the devices to XRT and OpenCL as local cards."},
    {"reserve", "TIME", "Wait for a whole card, and have it for so long."},
    {"wait", "TIME", "With --reserve, give up after so long in line."},
    {"hw_emu", "", "With --xrt, build the target hw_emu as if it were sw_emu."},
    {"debug", "", "Build kernels for gdb, and turn the time limits off."},
    {"gdb", "KERNEL", "As --debug, and stop in gdb when KERNEL starts."},
    {"sanitize", "", "Build kernels that check each access to memory."},
    {"platform", "NAME", "That of the private or reserved card, such as u280."},
    {"emulated_memory", "SIZE", "The private device's memory (8GiB)."},
    {"emulated_banks", "N", "Into how many banks it is split (1)."},
    {"emulated_devices", "N", "How many such devices there are (1)."},
    {"xclbin_dir", "FOLDER", "The xclbins that it serves."},
    {"launch_timeout", "TIME", "How long a kernel may run (10m)."},
    {"stream_timeout", "TIME", "How long streams wait for a launch (10s)."},
    {"allow_overreads", "", "Let kernels read past the ends of buffers."},
    {"kernel_memory", "SIZE", "What packed kernels' heaps may hold together."},
    {"session_grace", "TIME",
     "How long a program that has died keeps its memory (10s)."},
};

void AppendToPath(const char* variable, const std::string& folder) {
  const absl::string_view old = absl::NullSafeStringView(std::getenv(variable));
  setenv(variable, absl::StrCat(old, old.empty() ? "" : ":", folder).c_str(),
         /*replace=*/1);
}

std::vector<virtual_card::RemoteDevice> ListRemoteDevices() {
  const Client client;
  std::vector<virtual_card::RemoteDevice> devices;
  for (const DeviceInfo& info : client.ListDevices()) {
    uint64_t memory = 0;
    for (const BankInfo& bank : info.banks) {
      // A group, such as HBM[0:3], has no memory of its own.
      if (!absl::StrContains(bank.tag, ':')) memory += bank.size;
    }
    devices.push_back({info.platform, memory});
  }
  // This says why.
  if (devices.empty()) client.OpenDevice();
  return devices;
}

// Returns an exit status. The daemon is asked from a child, so that this
// process has none of the library's threads when it forks the program.
absl::StatusOr<int> PlugCards(const std::filesystem::path& folder) {
  const auto plug = [&] {
    try {
      virtual_card::PlugRemoteCards(folder, ListRemoteDevices());
      return 0;
    } catch (const std::exception& error) {
      std::fprintf(stderr, "polarisctl: %s\n", Printable(error.what()).c_str());
      return 1;
    }
  };
  ASSIGN_OR_RETURN(Child child, Child::Fork(plug));
  return *child.Wait();
}

// Runs the program to its end, passing on the signals that are sent to us, and
// printing any reports. `debugger` may be null.
absl::StatusOr<int> Supervise(const std::vector<std::string>& arguments,
                              Debugger* debugger,
                              ReportReader* reports = nullptr) {
  const sigset_t signals = PassedOnSignals();
  sigset_t before;
  sigprocmask(SIG_BLOCK, &signals, &before);
  const auto start = [&] {
    sigprocmask(SIG_SETMASK, &before, nullptr);
    return Child::Exec(arguments);
  };
  const int arrivals = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
  if (arrivals < 0) return absl::ErrnoToStatus(errno, "cannot watch signals");
  const absl::Cleanup close_arrivals = [&] { close(arrivals); };
  ASSIGN_OR_RETURN(Child program, Child::Fork(start));
  while (!program.Wait(/*block=*/false)) {
    pollfd watched[] = {{arrivals, POLLIN, 0},
                        {reports ? reports->descriptor() : -1, POLLIN, 0},
                        {debugger ? debugger->descriptor() : -1, POLLIN, 0}};
    poll(watched, std::size(watched), -1);
    if (reports) reports->PrintNext();
    if (debugger) debugger->Attend();
    signalfd_siginfo info{};
    if (read(arrivals, &info, sizeof(info)) <= 0) continue;
    const int signal = info.ssi_signo;
    if (MustPassOn(signal, info.ssi_code)) program.Signal(signal);
  }
  return *program.Wait();
}

absl::StatusOr<int> SuperviseOnCards(const std::vector<std::string>& arguments,
                                     Debugger* debugger) {
  ASSIGN_OR_RETURN(const auto folder, PrivateFolder::Create());
  ASSIGN_OR_RETURN(const int plugged, PlugCards(folder->path()));
  if (plugged != 0) return plugged;
  RETURN_IF_ERROR(pack::vitis::EnterStandIns(folder->path()));
  ASSIGN_OR_RETURN(
      const auto environment,
      virtual_card::PrepareEnvironment(
          folder->path(), ProgramFolder().parent_path() / "lib/polaris"));
  for (const auto& [name, value] : environment) {
    setenv(name.c_str(), value.c_str(), /*replace=*/1);
  }
  ASSIGN_OR_RETURN(const auto reports, ReportReader::Create(folder->path()));
  ASSIGN_OR_RETURN(const int status,
                   Supervise(arguments, debugger, reports.get()));
  while (reports->PrintNext()) {
  }
  return status == 0 && reports->failed() ? 1 : status;
}

bool WantsDebug(const CommandLine& line) {
  return line.Has("debug") || line.Has("gdb");
}

// The flags for a private daemon that the options stand for.
absl::StatusOr<std::vector<std::string>> DaemonFlags(const CommandLine& line) {
  std::vector<std::string> flags;
  // A limit that the user gives comes later, and so counts.
  if (WantsDebug(line))
    flags = {"--launch_timeout=8760h", "--stream_timeout=0"};
  for (const auto& [name, value] : line.options) {
    if (name == "xrt" || name == "hw_emu" || name == "sanitize" ||
        name == "reserve" || name == "wait" ||
        (name == "platform" && line.Has("reserve") && UserNamesDaemons())) {
      continue;
    }
    if (UserNamesDaemons()) {
      return Invalid("--", name,
                     " is for a private daemon, but POLARIS_SERVER is set");
    }
    if (name == "debug" || name == "gdb") continue;
    flags.push_back(absl::StrCat(name == "platform" ? "--emulated_" : "--",
                                 name, name == "allow_overreads" ? "" : "=",
                                 value));
  }
  return flags;
}

absl::StatusOr<ReserveOptions> ReadReserveOptions(const CommandLine& line) {
  const absl::StatusOr<absl::Duration> duration =
      ParseDuration(line.Get("reserve"));
  if (!duration.ok()) return Prefixed(duration.status(), "--reserve: ");
  ReserveOptions options{absl::ToChronoMilliseconds(*duration)};
  if (line.Has("wait")) {
    const absl::StatusOr<absl::Duration> wait =
        ParseDurationOrZero(line.Get("wait"));
    if (!wait.ok()) return Prefixed(wait.status(), "--wait: ");
    // To the library, 0 means for ever.
    options.wait = std::max(absl::ToChronoMilliseconds(*wait),
                            std::chrono::milliseconds(1));
  }
  if (UserNamesDaemons()) options.platform = line.Get("platform");
  return options;
}

absl::StatusOr<int> Run(const CommandLine& line) {
  if (line.operands.empty()) {
    return Invalid("name a program, as in `polarisctl run -- ./app`");
  }
  std::optional<ReserveOptions> reserve;
  if (line.Has("reserve")) {
    ASSIGN_OR_RETURN(reserve, ReadReserveOptions(line));
  } else if (line.Has("wait")) {
    return Invalid("--wait needs --reserve");
  }
  if (std::getenv("PATH") != nullptr) AppendToPath("PATH", ProgramFolder());
  AppendToPath("LD_LIBRARY_PATH", ProgramFolder().parent_path() / "lib");

  const bool xrt = line.Has("xrt");
  ASSIGN_OR_RETURN(std::vector<std::string> flags, DaemonFlags(line));
  if (WantsDebug(line)) setenv(kDebugVariable, "1", /*replace=*/1);
  if (line.Has("sanitize")) setenv(kSanitizeVariable, "1", /*replace=*/1);
  if (line.Has("hw_emu"))
    setenv(pack::vitis::kHwEmuVariable, "1", /*replace=*/1);
  std::unique_ptr<PrivateFolder> debugger_folder;
  std::unique_ptr<Debugger> debugger;
  if (line.Has("gdb")) {
    ASSIGN_OR_RETURN(debugger_folder, PrivateFolder::Create());
    ASSIGN_OR_RETURN(
        debugger, Debugger::Create(debugger_folder->path(), line.Get("gdb")));
    flags.push_back("--debugger_socket=" + debugger->socket_path());
  }
  std::unique_ptr<PrivateDaemon> daemon;
  if (!UserNamesDaemons()) {
    // Only this user can reach its socket.
    flags.insert(flags.end(),
                 {"--allow_upload", "--trust_kernels", "--private_devices"});
    ASSIGN_OR_RETURN(daemon, PrivateDaemon::Start(flags));
    setenv("POLARIS_SERVER", daemon->address().c_str(), /*replace=*/1);
    ForgetCredentials();
  } else if (!xrt && !reserve) {
    return Child::Exec(line.operands);
  }
  const auto run = [&]() -> absl::StatusOr<int> {
    ASSIGN_OR_RETURN(const int status,
                     xrt ? SuperviseOnCards(line.operands, debugger.get())
                         : Supervise(line.operands, debugger.get()));
    const absl::Status debugged =
        debugger ? debugger->Finish() : absl::OkStatus();
    if (status == 0) RETURN_IF_ERROR(debugged);
    return status;
  };
  ASSIGN_OR_RETURN(const int status,
                   reserve ? RunWithReservation(*reserve, run) : run());
  daemon.reset();
  // A shell stops its script at Ctrl-C only if the command dies of it.
  if (status == 128 + SIGINT) {
    sigset_t interrupt;
    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGINT);
    sigprocmask(SIG_UNBLOCK, &interrupt, nullptr);
    std::raise(SIGINT);
  }
  return status;
}

}  // namespace

const Command kRun = {
    "run",
    "Run a program, with a private emulated daemon if none is named.",
    R"([OPTIONS] -- PROGRAM [ARGUMENTS]

Runs PROGRAM against $POLARIS_SERVER. If that is unset, it starts a private
daemon with an emulated device, which lives as long as the program. This
package's bin/ and lib/ are added to the end of the search paths. Exits with the
program's status.

With --xrt, PROGRAM is an unchanged Vitis host, or a build such as `make run
TARGET=sw_emu`, which gets stand-ins for v++, emconfigutil and platforminfo. If a
launch fails or the daemon is lost, the status is not 0.

With --reserve, PROGRAM has one card to itself, with its registers. If the time
runs out first, the status is 124.
)",
    kRunOptions,
    Operands::kProgram,
    Run};

}  // namespace polaris::cli
