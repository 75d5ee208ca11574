// polarisd: reads its flags, opens the devices and serves until it is told to
// stop.
#include <grp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <csignal>
#include <cstdio>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/flags/reflection.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/synchronization/mutex.h"
#include "base/descriptors.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "base/version.h"
#include "server/flags.h"
#include "server/inventory/inventory.h"
#include "server/metrics/collect.h"
#include "server/metrics/metrics_port.h"
#include "server/reloader.h"
#include "server/rpc/malloc_arenas.h"
#include "server/rpc/server.h"
#include "server/systemd.h"

ABSL_FLAG(std::string, listen, polaris::kDefaultAddress,
          "HOST:PORT or unix:PATH. Port 0 picks a free port.");
ABSL_FLAG(std::string, health_listen, "",
          "HOST:PORT for probes: gRPC's health service alone, in plaintext.");
ABSL_FLAG(std::string, metrics_listen, "",
          "HOST:PORT for Prometheus: /metrics over plain HTTP and IPv4, open "
          "to all.");
ABSL_FLAG(std::string, socket_mode, "600",
          "The permissions of a Unix socket, in octal.");
ABSL_FLAG(std::string, socket_group, "",
          "The group of a Unix socket, by name or number. Use it with "
          "--socket_mode=660.");
ABSL_FLAG(std::string, tls_cert, "",
          "The daemon's certificate chain, as a PEM file. The TLS files are "
          "read again when they change.");
ABSL_FLAG(std::string, tls_key, "", "The certificate's key, as a PEM file.");
ABSL_FLAG(std::string, tls_client_ca, "",
          "The authorities that vouch for client certificates, as a PEM file.");
ABSL_FLAG(std::string, config, "",
          "The file of tenants, read again on SIGHUP or when it is "
          "replaced. Without it, each Unix user is a tenant.");
ABSL_FLAG(bool, allow_insecure, false,
          "Allow an address that other machines can reach, without TLS or "
          "without authentication.");
ABSL_FLAG(bool, allow_upload, false,
          "Without --config, let clients upload xclbins. An xclbin is code: on "
          "an emulated device it runs as the daemon's user.");
ABSL_FLAG(std::string, drain_timeout, "20s",
          "How long open sessions may go on after SIGTERM. 0 stops at once, as "
          "SIGINT and a second SIGTERM do.");
ABSL_FLAG(
    std::string, session_grace, "10s",
    "The lease: how long a silent client keeps its session. After that it "
    "keeps it only while it is connected, and nobody needs its memory.");
ABSL_FLAG(
    std::string, max_session_grace, "1h",
    "The longest lease that a client may ask for, and the longest silence of "
    "one that is connected.");
ABSL_FLAG(
    bool, allow_core_dumps, false,
    "Let a crash dump core, and the daemon's user attach a debugger. A core "
    "holds the TLS key, tokens and some of the tenants' data.");
ABSL_FLAG(std::string, log_level, "info", "info, warning or error.");

namespace polaris::server {
namespace {

constexpr absl::Duration kMaxGrace = absl::Hours(24 * 365);
// A kernel cannot be interrupted, and a stalled client can hold up gRPC.
constexpr auto kStopTimeout = std::chrono::seconds(3);
// How soon a drain notices that it is over.
constexpr absl::Duration kDrainInterval = absl::Milliseconds(20);

absl::StatusOr<std::chrono::milliseconds> ParseGrace(absl::string_view text) {
  ASSIGN_OR_RETURN(const absl::Duration grace, ParseDuration(text));
  if (grace < absl::Milliseconds(100) || grace > kMaxGrace) {
    return Invalid(Quoted(text), " is not between 100ms and a year");
  }
  return absl::ToChronoMilliseconds(grace);
}

absl::StatusOr<absl::Duration> ParseDrainTimeout(absl::string_view text) {
  ASSIGN_OR_RETURN(const absl::Duration timeout, ParseDurationOrZero(text));
  if (timeout <= kMaxGrace) return timeout;
  return Invalid(Quoted(text), " is more than a year");
}

absl::StatusOr<std::optional<Address>> ParseSidePort(absl::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  if (text.empty()) return std::nullopt;
  ASSIGN_OR_RETURN(Address address, Address::Parse(text));
  // A host alone would get the port that clients look for.
  if (address.is_unix() ||
      (address.port == kDefaultPort &&
       !absl::EndsWith(text, absl::StrCat(":", kDefaultPort)))) {
    return Invalid(Quoted(text), " is not HOST:PORT, such as localhost:7411");
  }
  return address;
}

absl::StatusOr<LogLevel> ParseLogLevel(absl::string_view text) {
  if (Normalized(text) == "info") return LogLevel::kInfo;
  if (Normalized(text) == "warning") return LogLevel::kWarning;
  if (Normalized(text) == "error") return LogLevel::kError;
  return Invalid(Quoted(text), " is not info, warning or error");
}

absl::StatusOr<mode_t> ParseMode(absl::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  mode_t mode = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), mode, 8);
  if (error == std::errc() && end == text.end() && mode <= 0777) {
    return mode;
  }
  return Invalid(Quoted(text), " is not a mode in octal, such as 660");
}

absl::StatusOr<std::optional<gid_t>> ParseGroup(const std::string& text) {
  if (text.empty()) return std::nullopt;
  if (const group* known = getgrnam(text.c_str())) return known->gr_gid;
  if (gid_t number = 0; absl::SimpleAtoi(text, &number)) return number;
  return Invalid("there is no group ", Quoted(text));
}

// A connection that has not authenticated takes two descriptors, and all of
// them together must leave half for the rest.
size_t MostUnauthenticated() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  return std::min<size_t>(limits::kUnauthenticatedConnections,
                          files.rlim_cur / 4);
}

absl::StatusOr<std::unique_ptr<Server>> StartServer(
    const Inventory& inventory) {
  Server::Options options;
  options.allow_insecure = absl::GetFlag(FLAGS_allow_insecure);
  options.allow_upload = absl::GetFlag(FLAGS_allow_upload);
  options.config = absl::GetFlag(FLAGS_config);
  options.tls = {absl::GetFlag(FLAGS_tls_cert), absl::GetFlag(FLAGS_tls_key),
                 absl::GetFlag(FLAGS_tls_client_ca)};
  options.unauthenticated = MostUnauthenticated();
  ASSIGN_OR_RETURN(options.socket.mode,
                   ParseFlag(FLAGS_socket_mode, ParseMode));
  ASSIGN_OR_RETURN(options.socket.group,
                   ParseFlag(FLAGS_socket_group, ParseGroup));
  ASSIGN_OR_RETURN(options.listen, ParseFlag(FLAGS_listen, Address::Parse));
  ASSIGN_OR_RETURN(options.health_listen,
                   ParseFlag(FLAGS_health_listen, ParseSidePort));
  ASSIGN_OR_RETURN(options.sessions.grace,
                   ParseFlag(FLAGS_session_grace, ParseGrace));
  ASSIGN_OR_RETURN(options.sessions.longest_lease,
                   ParseFlag(FLAGS_max_session_grace, ParseGrace));
  options.host_memory = inventory.host_memory();
  return Server::Start(inventory.cards(), options);
}

// Abseil's own help exits with 1, and speaks of source files.
void PrintHelp() {
  std::printf("Usage: polarisd --device=emulated [FLAGS]\n\n");
  std::map<absl::string_view, const absl::CommandLineFlag*> ours;
  for (const auto& [name, flag] : absl::GetAllFlags()) {
    if (absl::StartsWith(flag->Filename(), "server/")) ours[name] = flag;
  }
  for (const auto& [name, flag] : ours) {
    absl::PrintF("  --%s=%s\n      %s\n", name, flag->DefaultValue(),
                 flag->Help());
  }
}

void ForbidCoreDumps() {
  if (rlimit core{}; getrlimit(RLIMIT_CORE, &core) == 0) {
    core.rlim_cur = 0;
    setrlimit(RLIMIT_CORE, &core);
  }
  // The limit does not apply where cores are piped to a program.
  prctl(PR_SET_DUMPABLE, 0);
}

// For process 1, as in a container, Linux drops a signal that has no handler.
void DieOfFatalSignalsAsProcessOne() {
  if (getpid() != 1) return;
  for (const int fatal : {SIGBUS, SIGQUIT, SIGXCPU}) {
    std::signal(fatal, [](int signal) { _exit(128 + signal); });
  }
}

void PrepareProcess() {
  OccupyStandardDescriptors();
  SetUpMallocArenas();
  WriteLogInBackground();
  if (!absl::GetFlag(FLAGS_allow_core_dumps)) ForbidCoreDumps();
  DieOfFatalSignalsAsProcessOne();
  // The call fails instead, and its caller says why.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // Each client takes up to two descriptors, and the usual soft limit is 1024.
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  // Debian's Abseil checks for deadlocks on each of gRPC's locks.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
}

// Wiping what is on the cards takes time too.
std::chrono::seconds TimeToStop(const Cards& cards) {
  uint64_t bytes = 0;
  for (const std::unique_ptr<Card>& card : cards.all()) {
    if (!card->memory().may_block()) continue;
    for (const uint64_t used : card->memory().usage().by_bank) bytes += used;
  }
  return kStopTimeout + std::chrono::seconds(bytes / kGiB);
}

// Whoever started the daemon can wait for these lines, and learn the ports.
void Announce(const Server& server, const MetricsPort* metrics) {
  std::string lines = "listening on " + server.address().ToString() + "\n";
  if (const std::optional<Address> health = server.health_address()) {
    absl::StrAppend(&lines, "health on ", health->ToString(), "\n");
  }
  if (metrics != nullptr) {
    absl::StrAppend(&lines, "metrics on ", metrics->address().ToString(), "\n");
  }
  FlushLog();
  std::fputs(lines.c_str(), stdout);
  std::fflush(stdout);
  TellSystemdReady();
}

// Returns the signal that ends the daemon.
int AwaitStop(const sigset_t& signals, const std::function<void()>& reload) {
  int signal = 0;
  while (sigwait(&signals, &signal) == 0 && signal == SIGHUP) reload();
  return signal;
}

// Returns why the wait has ended.
const char* AwaitDrained(Server& server, absl::Duration timeout,
                         const sigset_t& signals,
                         const std::function<void()>& reload) {
  const Instant deadline = SteadyNow() + absl::ToChronoNanoseconds(timeout);
  const timespec interval = absl::ToTimespec(kDrainInterval);
  server.Drain();
  if (const size_t open = server.sessions().size(); open > 0) {
    Log(LogLevel::kInfo,
        absl::StrCat("draining: waiting up to ", absl::FormatDuration(timeout),
                     " for ", open, open == 1 ? " session" : " sessions"));
  }
  while (!server.sessions().idle()) {
    if (SteadyNow() >= deadline) {
      return "--drain_timeout has passed";
    }
    const int signal = sigtimedwait(&signals, nullptr, &interval);
    if (signal == SIGHUP) reload();
    if (signal == SIGTERM || signal == SIGINT) return "told again to stop";
  }
  return "no session is open";
}

absl::Status Serve() {
  // Blocked before any thread starts, so that only sigwait() sees them.
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGHUP);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  PrepareProcess();

  ASSIGN_OR_RETURN(const LogLevel level,
                   ParseFlag(FLAGS_log_level, ParseLogLevel));
  SetLogLevel(level);
  ASSIGN_OR_RETURN(const absl::Duration drain_timeout,
                   ParseFlag(FLAGS_drain_timeout, ParseDrainTimeout));
  ASSIGN_OR_RETURN(const std::optional<Address> metrics_listen,
                   ParseFlag(FLAGS_metrics_listen, ParseSidePort));
  // A config that is cut short can still be valid, and would end the sessions
  // of the tenants that it lacks. An xclbin that is cut short is only left out.
  Reloader config(absl::GetFlag(FLAGS_config),
                  Reloader::Edits::kWaitForRequest);
  Reloader xclbins(Inventory::FolderFromFlags(), Reloader::Edits::kCount);
  ASSIGN_OR_RETURN(auto inventory, Inventory::FromFlags());
  ASSIGN_OR_RETURN(auto server, StartServer(*inventory));
  std::shared_ptr<MetricsPort> metrics;
  if (metrics_listen) {
    auto port = MetricsPort::Start(
        *metrics_listen, [&] { return CollectMetrics(*server, *inventory); });
    if (!port.ok()) return Prefixed(port.status(), "--metrics_listen: ");
    metrics = *std::move(port);
  }
  config.Start([&] {
    if (const absl::Status status = server->ReloadConfig(); !status.ok()) {
      Log(LogLevel::kError,
          absl::StrCat(status.message(), "; the old settings stay in force"));
    }
  });
  xclbins.Start([&] { inventory->Reload(); });
  Announce(*server, metrics.get());

  const auto reload = [&] {
    config.Request();
    xclbins.Request();
  };
  if (AwaitStop(signals, reload) == SIGTERM &&
      drain_timeout > absl::ZeroDuration()) {
    Log(LogLevel::kInfo,
        absl::StrCat("stopping: ",
                     AwaitDrained(*server, drain_timeout, signals, reload)));
  } else {
    Log(LogLevel::kInfo, "stopping");
  }
  const auto time_to_stop = TimeToStop(*inventory->cards());
  auto stopped = std::async(std::launch::async, [&] {
    config.Stop();
    xclbins.Stop();
    if (metrics) metrics->Stop();
    server.reset();
    inventory.reset();
  });
  if (stopped.wait_for(time_to_stop) == std::future_status::timeout) {
    Log(LogLevel::kWarning, "left a running kernel or a stalled client behind");
    FlushLog();
    std::_Exit(0);
  }
  return absl::OkStatus();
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
  const absl::Status status = polaris::server::Serve();
  if (!status.ok()) polaris::Log(polaris::LogLevel::kError, status.message());
  polaris::FlushLog();
  return status.ok() ? 0 : 1;
}
