// polarisctl bench. docs/performance.md gives the method.
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <vector>

#include "absl/strings/str_format.h"
#include "base/bytes.h"
#include "base/status.h"
#include "base/text.h"
#include "client/cli/bench/baselines.h"
#include "client/cli/bench/memory_watch.h"
#include "client/cli/commands.h"
#include "client/cli/private_daemon.h"
#include "polaris/client.h"

namespace polaris::cli {
namespace {

constexpr Option kBenchOptions[] = {
    {"quick", "", "Small sizes and few repeats, to see that it works."}};

struct Plan {
  uint64_t large_size;
  uint64_t bulk_size;
  int repeats;
  int small_calls;
};
constexpr Plan kFull = {2 * kGiB + 1, 256 * kMiB, 21, 1000};
constexpr Plan kQuick = {32 * kMiB + 1, 8 * kMiB, 3, 20};

constexpr uint64_t kSmallCopy = 4 * kKiB;
// About the size of the launch's request on the wire.
constexpr uint64_t kLaunchPayload = 80;

using Work = std::function<absl::Status()>;

// Adapts a call of the library, which throws.
template <typename Call>
Work Ours(Call call) {
  return [call] {
    call();
    return absl::OkStatus();
  };
}

double Median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

// Seconds for one call.
struct Times {
  double ours;
  double baseline;
};

// Takes turns between the two, so that both meet the same noise. The first turn
// only warms up.
absl::StatusOr<Times> Compare(int repeats, int calls, const Work& ours,
                              const Work& baseline) {
  std::vector<double> samples[2];
  for (int repeat = 0; repeat <= repeats; ++repeat) {
    for (const int side : {0, 1}) {
      const auto start = std::chrono::steady_clock::now();
      for (int i = 0; i < calls; ++i) {
        RETURN_IF_ERROR((side == 0 ? ours : baseline)());
      }
      const std::chrono::duration<double> taken =
          std::chrono::steady_clock::now() - start;
      if (repeat > 0) samples[side].push_back(taken.count() / calls);
    }
  }
  return Times{Median(samples[0]), Median(samples[1])};
}

void PrintRow(const std::string& work, const std::string& ours,
              const std::string& baseline, const std::string& ratio) {
  absl::PrintF("%-26s %12s %22s  %s\n", work, ours, baseline, ratio);
  std::fflush(stdout);
}

std::byte Pattern(uint64_t index) {
  return static_cast<std::byte>(index % 251);
}

// Comes first, while neither end has memory left over from other copies.
absl::Status MeasureMemory(const Device& device, pid_t daemon, uint64_t size) {
  std::vector<std::byte> host(size);
  for (uint64_t i = 0; i < size; ++i) host[i] = Pattern(i);
  const Buffer buffer = device.Malloc(size);
  Queue queue = device.CreateQueue();
  const MemoryWatch here(getpid());
  const MemoryWatch there(daemon);
  queue.Write(buffer, host.data(), size);
  std::fill(host.begin(), host.end(), std::byte{0xff});
  queue.Read(host.data(), buffer, size);
  for (uint64_t i = 0; i < size; ++i) {
    if (host[i] != Pattern(i)) {
      return absl::DataLossError(absl::StrCat("byte ", i, " came back wrong"));
    }
  }
  absl::PrintF(
      "%s + 1 byte, there and back: %s extra in the client, %s in the "
      "daemon\n\n",
      FormatByteSize(size - 1), FormatByteSize(here.PeakGrowth()),
      FormatByteSize(there.PeakGrowth()));
  return absl::OkStatus();
}

absl::Status MeasureSpeed(const Device& device, Baselines& baselines,
                          const Plan& plan) {
  std::vector<std::byte> host(plan.bulk_size, std::byte{1});
  const Buffer buffer = device.Malloc(host.size());
  Queue queue = device.CreateQueue();
  const auto write = [&](size_t size) {
    return Ours([&, size] { queue.Write(buffer, host.data(), size); });
  };
  const auto read = [&](size_t size) {
    return Ours([&, size] { queue.Read(host.data(), buffer, size); });
  };
  const auto bulk = [&](const char* direction, const Work& ours,
                        const Work& tcp) -> absl::Status {
    ASSIGN_OR_RETURN(const Times times, Compare(plan.repeats, 1, ours, tcp));
    const double gigabytes = host.size() / 1e9;
    PrintRow(FormatByteSize(host.size()) + direction,
             absl::StrFormat("%.2f GB/s", gigabytes / times.ours),
             absl::StrFormat("plain TCP %.2f GB/s", gigabytes / times.baseline),
             absl::StrFormat("%.2fx the speed", times.baseline / times.ours));
    return absl::OkStatus();
  };
  const auto small = [&](const char* name, const Work& ours,
                         size_t payload) -> absl::Status {
    const Work echo = [&] { return baselines.Echo({host.data(), payload}); };
    ASSIGN_OR_RETURN(const Times times,
                     Compare(plan.repeats, plan.small_calls, ours, echo));
    PrintRow(name, absl::StrFormat("%.1f us", times.ours * 1e6),
             absl::StrFormat("bare gRPC %.1f us", times.baseline * 1e6),
             absl::StrFormat("%.2fx the time", times.ours / times.baseline));
    return absl::OkStatus();
  };

  PrintRow("WORK", "POLARIS", "BASELINE", "RATIO");
  RETURN_IF_ERROR(bulk(" to the device", write(host.size()),
                       [&] { return baselines.TcpSend(host); }));
  RETURN_IF_ERROR(bulk(" to the host", read(host.size()),
                       [&] { return baselines.TcpReceive(host); }));
  RETURN_IF_ERROR(small("4 KiB to the device", write(kSmallCopy), kSmallCopy));
  RETURN_IF_ERROR(small("4 KiB to the host", read(kSmallCopy), kSmallCopy));
  return small("Launch on 256 integers", Ours([&] {
                 queue.Run("krnl_arrayAdd", {buffer, buffer, buffer, 256});
               }),
               kLaunchPayload);
}

absl::StatusOr<int> Bench(const CommandLine& line) {
  if (!line.operands.empty()) {
    return Invalid("unexpected argument ", Quoted(line.operands[0]));
  }
  const Plan& plan = line.Has("quick") ? kQuick : kFull;
  ForgetCredentials();
  ASSIGN_OR_RETURN(const auto daemon,
                   PrivateDaemon::Start({"--listen=127.0.0.1:0"}));
  ASSIGN_OR_RETURN(const auto baselines, Baselines::Start(plan.bulk_size));
  absl::PrintF(
      "A private emulated daemon on loopback TCP; medians of %d interleaved "
      "repeats.\n\n",
      plan.repeats);
  const Device device = Client({daemon->address()}).OpenDevice();
  RETURN_IF_ERROR(
      MeasureMemory(device, daemon->process().pid(), plan.large_size));
  RETURN_IF_ERROR(MeasureSpeed(device, *baselines, plan));
  return 0;
}

}  // namespace

const Command kBench = {"bench",
                        "Measure what the daemon adds to the wire.",
                        R"([OPTIONS]

Measures copies and launches beside plain TCP and a bare gRPC stream. The
baselines need both ends on this machine, so it starts a daemon of its own and
ignores $POLARIS_SERVER. It needs about 5 GiB of memory.
)",
                        kBenchOptions,
                        /*wraps_program=*/false,
                        Bench};

}  // namespace polaris::cli
