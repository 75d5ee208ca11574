// polarisd: reads its flags, opens the devices and serves until it is told to
// stop.
#include <google/protobuf/stubs/logging.h>
#include <malloc.h>
#include <sys/resource.h>

#include <csignal>
#include <cstdio>
#include <future>
#include <map>
#include <span>
#include <utility>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/flags/reflection.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/synchronization/mutex.h"
#include "base/descriptors.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "base/version.h"
#include "server/device/emulated/builtin_kernels.h"
#include "server/device/emulated/emulated_device.h"
#include "server/rpc/server.h"

ABSL_FLAG(std::string, device, "",
          "What to serve. Required. `emulated` is a device made of this "
          "machine's memory and CPU.");
ABSL_FLAG(std::string, listen, polaris::kDefaultAddress,
          "HOST:PORT or unix:PATH. Port 0 picks a free port.");
ABSL_FLAG(bool, allow_insecure, false,
          "Allow an address that other machines can reach, with no encryption "
          "and no authentication.");
ABSL_FLAG(std::string, session_grace, "10s",
          "How long a silent client keeps its session and its memory.");
ABSL_FLAG(std::string, max_session_grace, "1h",
          "The longest lease that a client may ask for.");
ABSL_FLAG(std::string, emulated_memory, "8GiB",
          "The memory of each emulated device. It costs nothing until used.");
ABSL_FLAG(int, emulated_banks, 1,
          "Into how many equal banks that memory is split.");
ABSL_FLAG(int, emulated_devices, 1, "How many devices to emulate.");
ABSL_FLAG(std::string, log_level, "info", "info, warning or error.");

namespace polaris::server {
namespace {

constexpr int kMaxEmulatedDevices = 16;
constexpr absl::Duration kMaxGrace = absl::Hours(24 * 365);
// A kernel cannot be interrupted, and a stalled client can hold up gRPC.
constexpr auto kStopTimeout = std::chrono::seconds(3);

// A flag's value as `parse` reads it.
template <typename Parse>
auto ParseFlag(const absl::Flag<std::string>& flag, Parse parse) {
  auto value = parse(absl::GetFlag(flag));
  if (value.ok()) return value;
  return decltype(value)(Prefixed(
      value.status(), "--", absl::GetFlagReflectionHandle(flag).Name(), ": "));
}

std::string Word(absl::string_view text) {
  return absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
}

absl::StatusOr<std::chrono::milliseconds> ParseGrace(absl::string_view text) {
  ASSIGN_OR_RETURN(const absl::Duration grace, ParseDuration(text));
  if (grace < absl::Milliseconds(100) || grace > kMaxGrace) {
    return Invalid(Quoted(text), " is not between 100ms and a year");
  }
  return absl::ToChronoMilliseconds(grace);
}

absl::StatusOr<LogLevel> ParseLogLevel(absl::string_view text) {
  if (Word(text) == "info") return LogLevel::kInfo;
  if (Word(text) == "warning") return LogLevel::kWarning;
  if (Word(text) == "error") return LogLevel::kError;
  return Invalid(Quoted(text), " is not info, warning or error");
}

absl::StatusOr<std::vector<std::unique_ptr<Card>>> OpenCards() {
  const std::string device = Word(absl::GetFlag(FLAGS_device));
  if (device.empty()) return Invalid("say what to serve: --device=emulated");
  if (device != "emulated") {
    return Invalid("--device: cannot serve ", Quoted(device),
                   ": this release drives no cards; use --device=emulated");
  }
  const int count = absl::GetFlag(FLAGS_emulated_devices);
  if (count < 1 || count > kMaxEmulatedDevices) {
    return Invalid("--emulated_devices: ", count, " is not between 1 and ",
                   kMaxEmulatedDevices);
  }
  emulated::Options options;
  ASSIGN_OR_RETURN(options.memory,
                   ParseFlag(FLAGS_emulated_memory, ParseByteSize));
  options.banks = absl::GetFlag(FLAGS_emulated_banks);
  options.kernels = emulated::BuiltinKernels();
  std::vector<std::unique_ptr<Card>> cards(count);
  for (int i = 0; i < count; ++i) {
    options.name = absl::StrCat("emulated:", i);
    ASSIGN_OR_RETURN(auto opened, emulated::CreateDevice(options));
    ASSIGN_OR_RETURN(cards[i], Card::Create(std::move(opened),
                                            emulated::BuiltinSizeRules()));
  }
  return cards;
}

absl::StatusOr<std::unique_ptr<Server>> StartServer() {
  ASSIGN_OR_RETURN(const LogLevel level,
                   ParseFlag(FLAGS_log_level, ParseLogLevel));
  SetLogLevel(level);
  Server::Options options;
  options.allow_insecure = absl::GetFlag(FLAGS_allow_insecure);
  ASSIGN_OR_RETURN(options.listen, ParseFlag(FLAGS_listen, Address::Parse));
  ASSIGN_OR_RETURN(options.sessions.grace,
                   ParseFlag(FLAGS_session_grace, ParseGrace));
  ASSIGN_OR_RETURN(options.sessions.longest_lease,
                   ParseFlag(FLAGS_max_session_grace, ParseGrace));
  ASSIGN_OR_RETURN(auto cards, OpenCards());
  return Server::Start(std::move(cards), options);
}

// Abseil's own help exits with 1, and speaks of source files.
void PrintHelp() {
  std::printf("Usage: polarisd --device=emulated [FLAGS]\n\n");
  std::map<absl::string_view, const absl::CommandLineFlag*> ours;
  for (const auto& [name, flag] : absl::GetAllFlags()) {
    if (absl::EndsWith(flag->Filename(), __FILE__)) ours[name] = flag;
  }
  for (const auto& [name, flag] : ours) {
    absl::PrintF("  --%s=%s\n      %s\n", name, flag->DefaultValue(),
                 flag->Help());
  }
}

void PrepareProcess() {
  OccupyStandardDescriptors();
  std::signal(SIGPIPE, SIG_IGN);
  // Each client takes up to two descriptors, and the usual soft limit is 1024.
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  // Several of gRPC's threads take turns at reading chunks. With an arena each,
  // each would keep a window's worth of memory; and a heap that shrinks after
  // every chunk is faulted in again for the next.
  mallopt(M_ARENA_MAX, 1);
  mallopt(M_TRIM_THRESHOLD, 32 * kMiB);
  mallopt(M_MMAP_THRESHOLD, 4 * kMiB);
  // It would log each malformed message that a client sends.
  google::protobuf::SetLogHandler(nullptr);
  // Debian's Abseil checks for deadlocks on each of gRPC's locks.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
}

int Serve() {
  // Blocked before any thread starts, so that only sigwait() sees them.
  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  sigaddset(&stop_signals, SIGTERM);
  sigaddset(&stop_signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);
  PrepareProcess();

  absl::StatusOr<std::unique_ptr<Server>> server = StartServer();
  if (!server.ok()) {
    Log(LogLevel::kError, server.status().message());
    return 1;
  }
  // Whoever started the daemon can wait for this line, and learn the port.
  std::printf("listening on %s\n", (*server)->address().ToString().c_str());
  std::fflush(stdout);

  int signal = 0;
  sigwait(&stop_signals, &signal);
  Log(LogLevel::kInfo, "stopping");
  auto stopped = std::async(std::launch::async, [&] { server->reset(); });
  if (stopped.wait_for(kStopTimeout) == std::future_status::timeout) {
    Log(LogLevel::kWarning, "left a running kernel or a stalled client behind");
    std::_Exit(0);
  }
  return 0;
}

}  // namespace
}  // namespace polaris::server

int main(int argc, char** argv) {
  for (const absl::string_view word : std::span(argv, argc)) {
    if (word == "--help" || word == "-h") {
      polaris::server::PrintHelp();
      return 0;
    }
    if (word == "--version") {
      std::printf("polarisd %s\n", polaris::kVersion);
      return 0;
    }
  }
  if (const std::vector<char*> rest = absl::ParseCommandLine(argc, argv);
      rest.size() > 1) {
    polaris::Log(polaris::LogLevel::kError,
                 "unexpected argument " + polaris::Quoted(rest[1]));
    return 1;
  }
  return polaris::server::Serve();
}
