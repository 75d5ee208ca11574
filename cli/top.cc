// polarisctl top and end-session. Neither takes a session, so both work on a
// daemon that is full or draining.
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <functional>
#include <future>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/top_screen.h"
#include "cli/top_view.h"
#include "client/remote/survey.h"

namespace polaris::cli {
namespace {

constexpr Option kTopOptions[] = {
    {"once", "", "Print the tables once, in full."}};
constexpr Option kEndSessionOptions[] = {
    {"daemon", "NAME", "Which of several, as `top` names it."}};

constexpr auto kRefreshInterval = std::chrono::seconds(2);
constexpr auto kSampleCheckInterval = std::chrono::milliseconds(20);
constexpr absl::Duration kTimeToList = absl::Seconds(2);
// The answer comes once the session's memory has been wiped.
constexpr absl::Duration kTimeToEnd = absl::Minutes(2);

absl::Status CallWithin(absl::Duration time, const internal::Answer& daemon,
                        absl::string_view method,
                        const google::protobuf::MessageLite& request,
                        google::protobuf::MessageLite& response) {
  RETURN_IF_ERROR(daemon.status);
  const absl::Status status = daemon.channel->Call(
      method, "", {time, absl::Now() + time}, request, response);
  return !status.ok() && daemon.channel->timed_out() ? internal::NoAnswer()
                                                     : status;
}

DaemonSample SampleDaemon(const internal::Answer& daemon) {
  v1::ListSessionsResponse use;
  absl::Status status = CallWithin(kTimeToList, daemon, "ListSessions",
                                   v1::ListSessionsRequest(), use);
  if (!status.ok()) return {daemon.server, std::move(status)};
  return {daemon.server, absl::OkStatus(), daemon.listing, std::move(use),
          std::chrono::steady_clock::now()};
}

PoolSample SampleAll(const std::vector<internal::Answer>& daemons) {
  std::vector<std::future<DaemonSample>> coming;
  coming.reserve(daemons.size());
  for (const internal::Answer& daemon : daemons) {
    coming.push_back(
        std::async(std::launch::async, SampleDaemon, std::cref(daemon)));
  }
  PoolSample pool;
  pool.reserve(coming.size());
  for (std::future<DaemonSample>& each : coming) pool.push_back(each.get());
  return pool;
}

bool AnyAnswers(const std::vector<internal::Answer>& daemons) {
  return std::any_of(daemons.begin(), daemons.end(),
                     [](const auto& each) { return each.status.ok(); });
}

// Each round looks the names up and connects afresh, so it follows daemons as
// they come and go. Keys and signals do not wait for it.
[[noreturn]] void Refresh(const internal::Destination& where) {
  Screen screen;
  Screen::Draw({{"Asking..."}});
  PoolSample now, before;
  const auto draw = [&] {
    if (!now.empty()) Screen::Draw(RenderTop(now, &before, Screen::size()));
  };
  for (;;) {
    std::future<PoolSample> next = std::async(
        std::launch::async, [&] { return SampleAll(internal::Survey(where)); });
    while (next.wait_for(Span::zero()) != std::future_status::ready) {
      if (screen.Wait(kSampleCheckInterval)) draw();
    }
    before = std::exchange(now, next.get());
    draw();
    const Instant due = std::chrono::steady_clock::now() + kRefreshInterval;
    for (Span left = kRefreshInterval; left > Span::zero();
         left = due - std::chrono::steady_clock::now()) {
      if (screen.Wait(left)) draw();
    }
  }
}

absl::StatusOr<int> Top(const CommandLine& line) {
  if (!line.operands.empty()) {
    return Invalid("unexpected argument ", Quoted(line.operands[0]));
  }
  ASSIGN_OR_RETURN(const internal::Destination where,
                   internal::ReadDestination({}));
  if (!line.Has("once") && isatty(STDOUT_FILENO) != 0 &&
      absl::NullSafeStringView(std::getenv("TERM")) != "dumb") {
    Refresh(where);
  }
  const std::vector<internal::Answer> daemons = internal::Survey(where);
  if (!AnyAnswers(daemons)) return internal::NobodyAnswers(daemons);
  for (const ScreenLine& each : RenderTop(SampleAll(daemons), nullptr, {})) {
    absl::PrintF("%s\n", each.text);
  }
  return 0;
}

// Each daemon numbers its own sessions, so a guess could end the wrong one.
absl::StatusOr<internal::Answer> ChooseDaemon(
    const std::vector<internal::Answer>& daemons, const std::string& wanted) {
  if (!AnyAnswers(daemons)) return internal::NobodyAnswers(daemons);
  if (wanted.empty() && daemons.size() == 1) return daemons[0];
  std::vector<std::string> names;
  names.reserve(daemons.size());
  for (const internal::Answer& each : daemons) {
    if (Normalized(each.server) == Normalized(wanted)) return each;
    names.push_back(each.server);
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
  ASSIGN_OR_RETURN(const internal::Destination where,
                   internal::ReadDestination({}));
  ASSIGN_OR_RETURN(const internal::Answer daemon,
                   ChooseDaemon(internal::Survey(where), line.Get("daemon")));
  v1::EndSessionRequest request;
  request.set_id(id);
  v1::EndSessionResponse response;
  const absl::Status status =
      CallWithin(kTimeToEnd, daemon, "EndSession", request, response);
  if (!status.ok()) return Prefixed(status, daemon.server, ": ");
  return 0;
}

}  // namespace

extern const Command kTop, kEndSession;

const Command kTop = {"top",
                      "Watch the devices, tenants and sessions.",
                      R"([OPTIONS]

Shows the devices, tenants and sessions of every daemon in $POLARIS_SERVER. An
administrator sees all tenants, and others their own. On a terminal it refreshes
every two seconds, until you press q. Otherwise it prints them once.
)",
                      kTopOptions,
                      /*wraps_program=*/false,
                      Top};

const Command kEndSession = {
    "end-session",           "End a session, and free its memory.",
    R"([OPTIONS] ID

Ends the session that `polarisctl top` and the daemon's log call ID. Its program
loses all its buffers, and is told why. It takes an administrator.
)",         kEndSessionOptions,
    /*wraps_program=*/false, EndSession};

}  // namespace polaris::cli
