// What heavy work on one card adds to a small launch, on another card and on
// the same one. There are eight model cards, whose DMA and programming take
// time.
//
//   bazel run //tests/backends:neighbours_benchmark
#include <sched.h>

#include <algorithm>
#include <chrono>
#include <thread>
#include <vector>

#include "absl/strings/str_format.h"
#include "base/clock.h"
#include "tests/backends/rig.h"
#include "tests/support/daemon.h"

namespace polaris {
namespace {

constexpr int kBusyCard = 1;
constexpr int kSessions = 8;
constexpr int kRounds = 5;
constexpr auto kTimeOfRound = std::chrono::seconds(2);
// Launches are paced, so that a stall counts for as long as it lasts.
constexpr auto kPace = std::chrono::milliseconds(2);

using Work = void (*)(int number);

void Add(Queue& queue, const Buffer& buffer, const std::string& xclbin) {
  queue.Run("krnl_arrayAdd", {buffer, buffer, buffer, 16}, {xclbin, {}});
}

// Each of these is one session, on the busy card.
void ExitWithLargeBuffer(int /*number*/) {
  const Device device = Client().OpenDevice(kBusyCard);
  const Buffer buffer = device.Malloc(64 * kMiB);
  device.CreateQueue().Fill(buffer, 1, 1);
}

void WriteNarrowRows(int /*number*/) {
  constexpr size_t kRows = 8192;
  const Device device = Client().OpenDevice(kBusyCard);
  const Buffer buffer = device.Malloc(64 * kRows);
  const std::string bytes(4 * kRows, 'x');
  device.CreateQueue().Write2D(buffer, 64, bytes.data(), 4, 4, kRows);
}

void Reprogram(int number) {
  const Device device = Client().OpenDevice(kBusyCard);
  Queue queue = device.CreateQueue();
  Add(queue, device.Malloc(4 * kKiB), number % 2 == 0 ? "first" : "second");
}

// Sends the daemon nothing. It shows what the machine's scheduler adds when all
// cores are busy.
void KeepCoreBusy(int number) {
  if (number >= static_cast<int>(std::thread::hardware_concurrency())) {
    return std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  const Instant end = SteadyNow() + std::chrono::milliseconds(10);
  while (SteadyNow() < end) {
  }
}

// Adds the time of each launch, in microseconds from when it was due.
void Sample(int card, Work work, std::vector<double>& times) {
  const Device device = Client().OpenDevice(card);
  const Buffer buffer = device.Malloc(4 * kKiB);
  Queue queue = device.CreateQueue();
  Add(queue, buffer, "first");
  std::vector<std::jthread> sessions(work ? kSessions : 0);
  for (int i = 0; i < std::ssize(sessions); ++i) {
    sessions[i] = std::jthread([work, i](const std::stop_token& stop) {
      // Sessions stand for clients on other machines, which take no CPU here.
      const sched_param none{};
      if (work != KeepCoreBusy) sched_setscheduler(0, SCHED_IDLE, &none);
      while (!stop.stop_requested()) work(i);
    });
  }
  const Instant start = SteadyNow();
  for (Instant due = start; due < start + kTimeOfRound; due += kPace) {
    std::this_thread::sleep_until(due);
    Add(queue, buffer, "first");
    times.push_back(
        std::chrono::duration<double, std::micro>(SteadyNow() - due).count());
  }
  for (std::jthread& session : sessions) session.request_stop();
}

void Measure() {
  Rig rig(ModelCards::Options{.cards = 8, .takes_time = true});
  rig.Add("first", XclbinOf({"krnl_arrayAdd"}, 1, kGiB));
  rig.Add("second", XclbinOf({"krnl_arrayAdd"}, 2, kGiB));
  const Daemon daemon(rig.Flags({"--log_level=warning"}));
  struct Row {
    const char* name;
    int card;
    Work work;
    std::vector<double> times = {};
  };
  Row rows[] = {{"Nothing", 0, nullptr},
                {"Nothing, with all cores busy", 0, KeepCoreBusy},
                {"Wiping, on the same card", kBusyCard, ExitWithLargeBuffer},
                {"Narrow rows, on the same card", kBusyCard, WriteNarrowRows},
                {"Wiping, on another card", 0, ExitWithLargeBuffer},
                {"Narrow rows, on another card", 0, WriteNarrowRows},
                {"Reprogramming another card", 0, Reprogram}};
  for (int round = 0; round < kRounds; ++round) {
    for (Row& row : rows) Sample(row.card, row.work, row.times);
  }
  const auto percentile = [](const Row& row, size_t percent) {
    return row.times[row.times.size() * percent / 100];
  };
  absl::PrintF("%-32s %10s %10s %14s\n", "Eight sessions do", "p50, us",
               "p99, us", "p99 added, us");
  for (Row& row : rows) {
    std::ranges::sort(row.times);
    absl::PrintF("%-32s %10.0f %10.0f %14.0f\n", row.name, percentile(row, 50),
                 percentile(row, 99),
                 percentile(row, 99) - percentile(rows[0], 99));
  }
}

}  // namespace
}  // namespace polaris

int main() { polaris::Measure(); }
