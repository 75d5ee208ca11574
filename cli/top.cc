// polarisctl top and end-session. Neither takes a session, so both work on a
// daemon that is full or draining.
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <future>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/top_screen.h"
#include "cli/top_view.h"

namespace polaris::cli {
namespace {

constexpr Option kTopOptions[] = {
    {"once", "", "Print the tables once, in full."}};
constexpr Option kEndSessionOptions[] = {
    {"daemon", "NAME", "Which of several, as `top` names it."}};

constexpr auto kRefreshInterval = std::chrono::seconds(2);
constexpr auto kSampleCheckInterval = std::chrono::milliseconds(20);

DaemonSample SampleDaemon(const RemoteDaemon& daemon) {
  DaemonSample sample{daemon.info()};
  try {
    sample.usage = daemon.GetUsage();
  } catch (const Error& error) {
    sample.info = {};
    sample.info.server = daemon.info().server;
    sample.info.refusal = error.what();
  }
  sample.taken = SteadyNow();
  return sample;
}

PoolSample SampleAll(const DaemonList& list) {
  std::vector<std::future<DaemonSample>> coming;
  coming.reserve(list.daemons.size());
  for (const RemoteDaemon& daemon : list.daemons) {
    coming.push_back(std::async(std::launch::async, SampleDaemon, daemon));
  }
  PoolSample pool;
  pool.reserve(coming.size());
  for (std::future<DaemonSample>& each : coming) pool.push_back(each.get());
  return pool;
}

// Each round looks the names up and connects afresh, so it follows daemons as
// they come and go. Keys and signals do not wait for it.
[[noreturn]] void Refresh() {
  Screen screen;
  Screen::Draw({{"Asking..."}});
  PoolSample now, before;
  const auto draw = [&] {
    if (!now.empty()) Screen::Draw(RenderTop(now, &before, Screen::size()));
  };
  for (;;) {
    std::future<PoolSample> next =
        std::async(std::launch::async, [] { return SampleAll(FindDaemons()); });
    while (next.wait_for(Span::zero()) != std::future_status::ready) {
      if (screen.Wait(kSampleCheckInterval)) draw();
    }
    before = std::exchange(now, next.get());
    draw();
    const Instant due = SteadyNow() + kRefreshInterval;
    for (Span left = kRefreshInterval; left > Span::zero();
         left = due - SteadyNow()) {
      if (screen.Wait(left)) draw();
    }
  }
}

absl::StatusOr<int> Top(const CommandLine& line) {
  if (!line.Has("once") && isatty(STDOUT_FILENO) != 0 &&
      absl::NullSafeStringView(std::getenv("TERM")) != "dumb") {
    Refresh();
  }
  const DaemonList daemons = FindDaemons();
  if (!daemons.problem.empty()) return absl::UnavailableError(daemons.problem);
  for (const ScreenLine& each : RenderTop(SampleAll(daemons), nullptr, {})) {
    absl::PrintF("%s\n", each.text);
  }
  return 0;
}

// Each daemon numbers its own sessions, so a guess could end the wrong one.
absl::StatusOr<RemoteDaemon> ChooseDaemon(const std::string& wanted) {
  const auto [daemons, problem] = FindDaemons();
  if (!problem.empty()) return absl::UnavailableError(problem);
  if (wanted.empty() && daemons.size() == 1) return daemons[0];
  std::vector<std::string> names;
  for (const RemoteDaemon& each : daemons) {
    if (Normalized(names.emplace_back(each.info().server)) ==
        Normalized(wanted))
      return each;
  }
  return Invalid(wanted.empty() ? "each daemon numbers its own sessions"
                                : "there is no daemon " + Quoted(wanted),
                 "; pass --daemon with one of: ", absl::StrJoin(names, ", "));
}

absl::StatusOr<int> EndSession(const CommandLine& line) {
  uint64_t id = 0;
  if (line.operands.size() != 1 || !absl::SimpleAtoi(line.operands[0], &id)) {
    return Invalid(
        "name one session by its number, which `polarisctl top` shows");
  }
  ASSIGN_OR_RETURN(const RemoteDaemon daemon, ChooseDaemon(line.Get("daemon")));
  try {
    daemon.EndSession(id);
  } catch (const Error& error) {
    throw Error(error.code(), daemon.info().server + ": " + error.what());
  }
  return 0;
}

}  // namespace

const Command kTop = {
    "top",           "Watch the devices, tenants and sessions.",
    R"([OPTIONS]

Shows the devices, tenants and sessions of every daemon in $POLARIS_SERVER. An
administrator sees all tenants, and others their own. On a terminal it refreshes
every two seconds, until you press q. Otherwise it prints them once.
)",    kTopOptions,
    Operands::kNone, Top};

const Command kEndSession = {
    "end-session",   "End a session, and free its memory.",
    R"([OPTIONS] ID

Ends the session that `polarisctl top` and the daemon's log call ID. Its program
loses all its buffers, and is told why. If it holds a reservation, that ends too.
It takes an administrator.
)", kEndSessionOptions,
    Operands::kSome, EndSession};

}  // namespace polaris::cli
