#include "cli/reserve.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <fstream>
#include <optional>

#include "absl/strings/str_format.h"
#include "base/clock.h"
#include "base/descriptors.h"
#include "base/status.h"
#include "base/text.h"
#include "cli/signals.h"
#include "subprocess/child.h"

namespace polaris::cli {
namespace {

// As timeout(1) has it.
constexpr int kReservationEnded = 124;
constexpr std::chrono::milliseconds kTimeBetweenChecks(500);
// From SIGTERM to SIGKILL, once the card is gone.
constexpr std::chrono::seconds kTimeToStop(10);
constexpr size_t kLongestToken = 256;

void Tell(absl::string_view line) {
  absl::FPrintF(stderr, "polarisctl: %s\n", Printable(line));
}

// Returns one of PassedOnSignals(), or nothing after `limit`.
std::optional<siginfo_t> NextSignal(Span limit) {
  const sigset_t signals = PassedOnSignals();
  const timespec time = absl::ToTimespec(absl::FromChrono(limit));
  siginfo_t info{};
  if (sigtimedwait(&signals, &info, &time) < 0) return std::nullopt;
  return info;
}

// Waits for the processes that the program has left behind, which are now this
// one's children, and passes signals on to them.
void AwaitOrphans() {
  const sigset_t signals = PassedOnSignals();
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  for (pid_t ended = 0; ended >= 0; ended = waitpid(-1, nullptr, WNOHANG)) {
    const std::optional<siginfo_t> info =
        NextSignal(ended > 0 ? Span::zero() : kTimeBetweenChecks / 50);
    if (!info || info->si_signo == SIGCHLD) continue;
    std::ifstream children(
        absl::StrCat("/proc/self/task/", getpid(), "/children"));
    for (pid_t child = 0; children >> child;) kill(child, info->si_signo);
  }
}

// The child's side. It is forked early, so it gets the token through `pipe`.
int RunOnceReserved(int pipe, const std::function<absl::StatusOr<int>()>& run) {
  char token[kLongestToken] = {};
  if (TEMP_FAILURE_RETRY(read(pipe, token, sizeof(token) - 1)) <= 0) return 1;
  setenv("POLARIS_RESERVATION", token, /*replace=*/1);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  absl::StatusOr<int> status;
  try {
    status = run();
  } catch (const std::exception& error) {
    status = absl::UnknownError(error.what());
  }
  if (!status.ok()) Tell(status.status().message());
  AwaitOrphans();
  return status.value_or(1);
}

// Returns the child's status, or kReservationEnded if the card went first.
int Attend(const Reservation& reservation, Child& child) {
  std::optional<Instant> kill_at;
  for (Instant next_check = SteadyNow(); !child.Wait(/*block=*/false);) {
    const std::optional<siginfo_t> info = NextSignal(kTimeBetweenChecks);
    if (info && MustPassOn(info->si_signo, info->si_code))
      child.Signal(info->si_signo);
    if (kill_at && SteadyNow() >= *kill_at) child.Signal(SIGKILL);
    if (kill_at || SteadyNow() < next_check) continue;
    next_check = SteadyNow() + kTimeBetweenChecks / 2;
    try {
      reservation.TimeLeft();
    } catch (const Error& error) {
      Tell(absl::StrCat("stopping the program: ", error.what()));
      child.Signal(SIGTERM);
      kill_at = SteadyNow() + kTimeToStop;
    }
  }
  if (kill_at) return kReservationEnded;
  // The program may have noticed first.
  try {
    if (*child.Wait() != 0) reservation.TimeLeft();
  } catch (const Error& error) {
    Tell(error.what());
    return kReservationEnded;
  }
  return *child.Wait();
}

}  // namespace

absl::StatusOr<int> RunWithReservation(
    ReserveOptions options, const std::function<absl::StatusOr<int>()>& run) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return CouldNot("make a pipe");
  const Descriptor from(ends[0]);
  const Descriptor to(ends[1]);
  ASSIGN_OR_RETURN(Child child, Child::Fork([&] {
                     close(to.get());
                     return RunOnceReserved(from.get(), run);
                   }));
  const sigset_t signals = PassedOnSignals();
  sigprocmask(SIG_BLOCK, &signals, nullptr);

  int stopped_by = 0;
  int shown_place = 0;
  options.on_wait = [&](int place) {
    if (place > 0 && std::exchange(shown_place, place) != place) {
      Tell(absl::StrCat("waiting for a card: number ", place, " in line"));
    }
    const std::optional<siginfo_t> info = NextSignal(Span::zero());
    if (info && info->si_signo != SIGCHLD) stopped_by = info->si_signo;
    return stopped_by == 0;
  };
  options.on_warning = [](Span left) {
    Tell(absl::StrCat("the reservation ends in ", FormatRoughly(left)));
  };
  std::optional<Reservation> reservation;
  try {
    reservation.emplace(std::move(options));
  } catch (const Error&) {
    if (stopped_by != 0) return 128 + stopped_by;
    throw;
  }

  const DeviceInfo card = reservation->OpenDevice().info();
  Tell(absl::StrCat("reserved ", card.name, " at ", card.server, " for ",
                    FormatRoughly(card.reserved_for)));
  const std::string token = reservation->token();
  if (write(to.get(), token.data(), token.size()) != std::ssize(token)) {
    return CouldNot("start the program");
  }
  return Attend(*reservation, child);
}

}  // namespace polaris::cli
