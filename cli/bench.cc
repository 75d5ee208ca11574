// polarisctl bench. docs/performance.md gives the method.
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "absl/strings/str_format.h"
#include "base/bytes.h"
#include "base/status.h"
#include "base/text.h"
#include "cli/bench/suite.h"
#include "cli/commands.h"
#include "polaris/client.h"
#include "subprocess/memory_watch.h"
#include "subprocess/private_daemon.h"

namespace polaris::cli {
namespace {

constexpr Option kBenchOptions[] = {
    {"quick", "", "Small sizes and few repeats, to see that it works."}};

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

absl::StatusOr<int> Bench(const CommandLine& line) {
  const bool quick = line.Has("quick");
  const bench::Plan& plan = quick ? bench::kQuickPlan : bench::kFullPlan;
  ForgetCredentials();
  ASSIGN_OR_RETURN(const auto daemon,
                   PrivateDaemon::Start({"--listen=127.0.0.1:0"}));
  ASSIGN_OR_RETURN(const auto other,
                   PrivateDaemon::Start({"--listen=127.0.0.1:0"}));
  ASSIGN_OR_RETURN(const auto local, PrivateDaemon::Start({}));
  ASSIGN_OR_RETURN(const auto baselines,
                   bench::Baselines::Start(plan.bulk_size));
  absl::PrintF(
      "Private emulated daemons on loopback TCP and a Unix socket; medians of "
      "%d interleaved repeats.\n\n",
      plan.repeats);
  const Device device = Client({daemon->address()}).OpenDevice();
  RETURN_IF_ERROR(
      MeasureMemory(device, daemon->process().pid(), 8 * plan.bulk_size + 1));
  bench::PrintHeading(/*with_peer=*/false);
  bench::Suite(plan, device, *baselines, nullptr, bench::Print)
      .OnLoopback({local->address()}, {other->address()});
  return 0;
}

}  // namespace

const Command kBench = {
    "bench",         "Measure what the daemon adds to the wire.",
    R"([OPTIONS]

Measures copies and launches beside plain TCP and a bare gRPC stream. The
baselines need both ends on this machine, so it starts daemons of its own and
ignores $POLARIS_SERVER. It needs about 5 GiB of memory.
)",    kBenchOptions,
    Operands::kNone, Bench};

}  // namespace polaris::cli
