// What a change of tenant costs, on XRT above the driver model. See
// docs/performance.md.
#include <cstdio>
#include <vector>

#include "base/text.h"
#include "cli/bench/medians.h"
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

void Measure(uint64_t size) {
  const TenantsRig rig(XclbinOf({"krnl_arrayAdd", "increment"}, 1, kGiB));
  Holder first(rig, 1, size);
  const std::vector<double> alone = bench::Medians(
      kQuickTurns, 1, {[&] { first.Unchecked(); }, [&] { first.Checked(); }});

  Holder second(rig, 2, size);
  std::vector<char> host(size);
  const std::vector<double> shared =
      bench::Medians(kSlowTurns, 1,
                     {[&] { second.Unchecked(); }, [&] { first.Unchecked(); },
                      [&] {
                        first.queue.Read(host.data(), first.buffer, size);
                        first.queue.Write(first.buffer, host.data(), size);
                      }});
  std::printf("| %s | %.2f× | %.1f ms | %.1f× |\n",
              FormatByteSize(size).c_str(), alone[0] / alone[1],
              1e3 * shared[1], shared[1] / shared[2]);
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
