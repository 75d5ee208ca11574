// What a change of tenant costs, on XRT above the driver model. See
// docs/performance.md.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>
#include <vector>

#include "base/text.h"
#include "tests/backends/tenants_rig.h"

namespace polaris {
namespace {

constexpr int kSlowTurns = 11;
constexpr int kQuickTurns = 2001;

// A session with one buffer that has been written.
struct Holder {
  Holder(const TenantsRig& rig, int tenant, uint64_t size)
      : device(rig.Open(tenant)), buffer(device.Malloc(size)) {
    queue.Fill(buffer, 1, size);
  }
  void Unchecked() { queue.Run("increment", {buffer}); }
  void Checked() { queue.Run("krnl_arrayAdd", {buffer, buffer, buffer, 1}); }

  Device device;
  Queue queue = device.CreateQueue();
  Buffer buffer;
};

// The median milliseconds of each piece of work. They take turns, once to warm
// up and then `turns` times.
std::vector<double> Medians(int turns,
                            const std::vector<std::function<void()>>& works) {
  std::vector<std::vector<double>> times(works.size());
  for (int turn = 0; turn <= turns; ++turn) {
    for (size_t i = 0; i < works.size(); ++i) {
      const auto start = std::chrono::steady_clock::now();
      works[i]();
      const std::chrono::duration<double, std::milli> took =
          std::chrono::steady_clock::now() - start;
      if (turn > 0) times[i].push_back(took.count());
    }
  }
  std::vector<double> medians;
  for (std::vector<double>& each : times) {
    std::ranges::sort(each);
    medians.push_back(each[each.size() / 2]);
  }
  return medians;
}

void Measure(uint64_t size) {
  const TenantsRig rig(XclbinOf({"krnl_arrayAdd", "increment"}, 1, kGiB));
  Holder first(rig, 1, size);
  const std::vector<double> alone = Medians(
      kQuickTurns, {[&] { first.Unchecked(); }, [&] { first.Checked(); }});

  Holder second(rig, 2, size);
  std::vector<char> host(size);
  const std::vector<double> shared = Medians(
      kSlowTurns, {[&] { second.Unchecked(); }, [&] { first.Unchecked(); },
                   [&] {
                     first.queue.Read(host.data(), first.buffer, size);
                     first.queue.Write(first.buffer, host.data(), size);
                   }});
  std::printf("| %s | %.2f× | %.1f ms | %.1f× |\n",
              FormatByteSize(size).c_str(), alone[0] / alone[1], shared[1],
              shared[1] / shared[2]);
}

}  // namespace
}  // namespace polaris

int main() {
  std::puts(
      "| Each tenant holds | Alone, against a checked launch | After another "
      "tenant's | Against a download and an upload |");
  using polaris::kKiB, polaris::kMiB;
  for (const uint64_t size : {128 * kKiB, 16 * kMiB, 256 * kMiB})
    polaris::Measure(size);
}
