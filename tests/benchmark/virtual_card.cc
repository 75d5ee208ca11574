// The part of tools/compare that shows what `polarisctl run --xrt` adds: the
// same work through XRT's native API and through polaris/client.h, on one
// daemon.
//
//   polarisctl run --xrt -- virtual_card XCLBIN ROWS_FILE [--quick]
//
// The xclbin has krnl_arrayAdd, packed.
#include <cstdio>
#include <stdexcept>
#include <string>
#include <vector>

#include "base/text.h"
#include "polaris/client.h"
#include "tests/benchmark/direct_calls.h"
#include "xclbin/reader.h"

namespace polaris::bench {
namespace {

void Measure(const Plan& plan, const xclbin::Image& image,
             const Report& report) {
  const Device device = Client().OpenDevice();
  const KernelOptions options{
      device.AddXclbin(image.bytes.data(), image.bytes.size()).name, {}};
  const DirectCard card(image);
  Queue queue = device.CreateQueue();
  std::vector<std::byte> host(plan.bulk_size, std::byte{1});
  const auto compare = [&](const std::string& name, int calls, const Work& xrt,
                           const Work& client) {
    const auto times = Medians(plan.repeats, calls, {xrt, client});
    report({name, "client.h", Row::Measure::kTime, 0, times[0], times[1]});
  };

  PrintHeading(/*with_peer=*/false);
  const Buffer small = device.Malloc(kSmallCopy);
  DirectCalls small_calls(card, kSmallCopy);
  const Work launch = [&] {
    queue.Run("krnl_arrayAdd", {small, small, small, kIntegers}, options);
  };
  compare(
      "Launch on 256 integers", plan.small_calls, [&] { small_calls.Launch(); },
      launch);
  compare(
      "Write, launch and read", plan.small_calls,
      [&] {
        small_calls.Write(host.data());
        small_calls.Launch();
        small_calls.Read(host.data());
      },
      [&] {
        queue.Write(small, host.data(), kSmallCopy);
        launch();
        queue.Read(host.data(), small, kSmallCopy);
      });
  compare(
      "Allocate and free 4 KiB", plan.small_calls,
      [&] { card.Buffer(kSmallCopy, 0); }, [&] { device.Malloc(kSmallCopy); });

  const Buffer large = device.Malloc(host.size());
  DirectCalls large_calls(card, host.size());
  const std::string size = FormatByteSize(host.size());
  compare(
      size + " to the device", 1, [&] { large_calls.Write(host.data()); },
      [&] { queue.Write(large, host.data(), host.size()); });
  compare(
      size + " to the host", 1, [&] { large_calls.Read(host.data()); },
      [&] { queue.Read(host.data(), large, host.size()); });
}

}  // namespace
}  // namespace polaris::bench

int main(int argc, char** argv) try {
  if (argc < 3) throw std::runtime_error("run this through tools/compare");
  polaris::bench::Measure(
      argc > 3 ? polaris::bench::kQuickPlan : polaris::bench::kFullPlan,
      polaris::xclbin::ReadFile(argv[1]).value(),
      polaris::bench::ReportTo(argv[2], "virtual"));
} catch (const std::exception& error) {
  std::fprintf(stderr, "virtual_card: %s\n", error.what());
  return 1;
}
