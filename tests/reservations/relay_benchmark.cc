// A copy between two daemons, against one-way copies. See docs/performance.md.
#include <cstdio>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/random.h"
#include "cli/bench/medians.h"
#include "tests/support/daemon.h"

int main() {
  using namespace polaris;  // NOLINT(google-build-using-namespace)
  constexpr size_t kSize = 256 * kMiB;
  constexpr int kTurns = 21;
  const Daemon first;
  const Daemon second;
  const Client client({first.address() + "," + second.address()});
  const Buffer from = client.OpenDevice(0).Malloc(kSize);
  const Buffer to = client.OpenDevice(1).Malloc(kSize);
  Queue queue = client.OpenDevice(0).CreateQueue();
  std::string host = Random().Bytes(kSize);
  const std::vector<double> times =
      bench::Medians(kTurns, 1,
                     {[&] { queue.Write(from, host.data(), kSize); },
                      [&] { queue.Read(host.data(), from, kSize); },
                      [&] { queue.Copy(to, from, kSize); }});
  std::printf(
      "256 MiB: up %.1f ms, down %.1f ms, between daemons %.1f ms\n"
      "That is %.2f times half the speed of the faster one-way copy.\n",
      1e3 * times[0], 1e3 * times[1], 1e3 * times[2],
      2 * std::min(times[0], times[1]) / times[2]);
}
