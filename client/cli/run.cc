// polarisctl run
#include <csignal>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "base/status.h"
#include "client/cli/commands.h"
#include "client/cli/private_daemon.h"

namespace polaris::cli {
namespace {

// All are flags of polarisd.
constexpr Option kRunOptions[] = {
    {"emulated_memory", "SIZE", "The private device's memory (8GiB)."},
    {"emulated_banks", "N", "Into how many banks it is split (1)."},
    {"emulated_devices", "N", "How many such devices there are (1)."},
    {"xclbin_dir", "FOLDER", "The xclbins that it serves."},
    {"launch_timeout", "TIME", "How long a kernel may run (10m)."},
    {"session_grace", "TIME",
     "How long a silent program keeps its memory (10s)."},
};

void AppendToPath(const char* variable, const std::string& folder) {
  const absl::string_view old = absl::NullSafeStringView(std::getenv(variable));
  setenv(variable, absl::StrCat(old, old.empty() ? "" : ":", folder).c_str(),
         /*replace=*/1);
}

// Runs the program to its end, passing on the signals that are sent to us.
absl::StatusOr<int> Supervise(const std::vector<std::string>& arguments) {
  sigset_t signals;
  sigset_t before;
  sigemptyset(&signals);
  for (const int signal :
       {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2}) {
    sigaddset(&signals, signal);
  }
  sigprocmask(SIG_BLOCK, &signals, &before);
  const auto start = [&] {
    sigprocmask(SIG_SETMASK, &before, nullptr);
    return Child::Exec(arguments);
  };
  ASSIGN_OR_RETURN(Child program, Child::Fork(start));
  while (!program.Wait(/*block=*/false)) {
    siginfo_t info{};
    const int signal = sigwaitinfo(&signals, &info);
    // The terminal sends its keys' signals to the program as well.
    const bool from_keys =
        info.si_code == SI_KERNEL && (signal == SIGINT || signal == SIGQUIT);
    if (signal > 0 && signal != SIGCHLD && !from_keys) program.Signal(signal);
  }
  return *program.Wait();
}

absl::StatusOr<int> Run(const CommandLine& line) {
  if (line.operands.empty()) {
    return Invalid("name a program, as in `polarisctl run -- ./app`");
  }
  if (std::getenv("PATH") != nullptr) AppendToPath("PATH", ProgramFolder());
  AppendToPath("LD_LIBRARY_PATH", ProgramFolder().parent_path() / "lib");

  std::vector<std::string> flags;
  flags.reserve(line.options.size());
  for (const auto& [name, value] : line.options) {
    flags.push_back(absl::StrCat("--", name, "=", value));
  }
  if (!absl::StripAsciiWhitespace(
           absl::NullSafeStringView(std::getenv("POLARIS_SERVER")))
           .empty()) {
    if (flags.empty()) return Child::Exec(line.operands);
    return Invalid(flags[0],
                   " is for a private daemon, but POLARIS_SERVER is set");
  }
  ASSIGN_OR_RETURN(auto daemon, PrivateDaemon::Start(flags));
  setenv("POLARIS_SERVER", daemon->address().c_str(), /*replace=*/1);
  ForgetCredentials();
  ASSIGN_OR_RETURN(const int status, Supervise(line.operands));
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
)",
    kRunOptions,
    /*wraps_program=*/true,
    Run};

}  // namespace polaris::cli
