// What the daemon adds to the same XRT calls made directly, with both above the
// driver model. docs/xrt.md gives the method.
//
//   bazel run //tests/xrt:benchmark [-- --quick]
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "base/text.h"
#include "client/cli/private_daemon.h"
#include "polaris/client.h"
#include "server/device/emulated/builtin_kernels.h"
#include "server/device/emulated/emulated_device.h"
#include "server/device/xrt/xrt_device.h"
#include "tests/xrt/direct.h"
#include "tests/xrt/model_cards.h"

namespace polaris {
namespace {

struct Plan {
  uint64_t bulk_size;
  int turns;
  int small_calls;
};
constexpr Plan kFull = {256 * kMiB, 21, 500};
constexpr Plan kQuick = {8 * kMiB, 3, 20};

constexpr uint64_t kSmall = 4 * kKiB;
constexpr int kElements = 16;

using Work = std::function<void()>;

// The two take turns, so that both meet the same noise. The first turn only
// warms up.
void Compare(const std::string& name, int turns, int calls, const Work& daemon,
             const Work& direct) {
  std::vector<double> samples[2];
  for (int turn = 0; turn <= turns; ++turn) {
    for (const int side : {0, 1}) {
      const auto start = std::chrono::steady_clock::now();
      for (int i = 0; i < calls; ++i) (side == 0 ? daemon : direct)();
      const std::chrono::duration<double, std::micro> taken =
          std::chrono::steady_clock::now() - start;
      if (turn > 0) samples[side].push_back(taken.count() / calls);
    }
  }
  for (std::vector<double>& side : samples) std::ranges::sort(side);
  const double ours = samples[0][turns / 2];
  const double theirs = samples[1][turns / 2];
  absl::PrintF("%-26s %12.1f %12.1f %12.1f %8.2f\n", name, ours, theirs,
               ours - theirs, ours / theirs);
  std::fflush(stdout);
}

void CompareCopies(const Device& device, const DirectCard& card, uint64_t size,
                   int turns, int calls) {
  std::vector<char> sent(size);
  for (uint64_t i = 0; i < size; ++i) sent[i] = static_cast<char>(1 + i % 101);
  const Buffer buffer = device.Malloc(size);
  Queue queue = device.CreateQueue();
  xrt::bo object = card.Buffer(size, 0);
  Compare(
      "Write " + FormatByteSize(size), turns, calls,
      [&] {
        queue.Write(buffer, sent.data(), size);
        queue.Finish();
      },
      [&] {
        object.write(sent.data());
        object.sync(XCL_BO_SYNC_BO_TO_DEVICE);
      });
  std::vector<char> ours(size);
  std::vector<char> theirs(size);
  Compare(
      "Read " + FormatByteSize(size), turns, calls,
      [&] { queue.Read(ours.data(), buffer, size); },
      [&] {
        object.sync(XCL_BO_SYNC_BO_FROM_DEVICE);
        object.read(theirs.data());
      });
  if (ours != sent || theirs != sent) {
    throw std::runtime_error("the bytes came back wrong");
  }
}

void CompareLaunches(const Device& device, const DirectCard& card,
                     const Plan& plan) {
  const Buffer buffer = device.Malloc(kSmall);
  Queue queue = device.CreateQueue();
  const xrt::bo object = card.Buffer(kSmall, 0);
  xrt::run run(card.Kernel("krnl_arrayAdd"));
  Compare(
      "Launch and wait", plan.turns, plan.small_calls,
      [&] {
        queue.Run("krnl_arrayAdd", {buffer, buffer, buffer, kElements});
        queue.Finish();
      },
      [&] {
        run(object, object, object, kElements);
        if (run.wait() != ERT_CMD_STATE_COMPLETED) {
          throw std::runtime_error("the kernel failed");
        }
      });
}

void CompareAllocations(const Device& device, const DirectCard& card,
                        uint64_t size, int turns, int calls) {
  Queue queue = device.CreateQueue();
  Compare(
      "Allocate and free " + FormatByteSize(size), turns, calls,
      [&] {
        std::vector<Buffer> buffers;
        buffers.push_back(device.Malloc(size));
        queue.Free(std::move(buffers));
        queue.Finish();
      },
      [&] { card.Buffer(size, 0); });
}

void Run(const Plan& plan) {
  const xclbin::Metadata xclbin = server::emulated::Describe(
      server::emulated::BuiltinKernels(), 1, 2 * kGiB);

  ModelCards served;
  served.Export();
  const auto daemon =
      cli::PrivateDaemon::Start(
          {"--device=xrt", "--listen=127.0.0.1:0",
           "--xclbin_dir=" + served.AddXclbin("kernels", xclbin)},
          "server/polarisd")
          .value();
  const Device device = Client({daemon->address()}).OpenDevice();
  // Until a launch has loaded the xclbin, buffers would stay on the host.
  const Buffer first = device.Malloc(kSmall);
  Queue queue = device.CreateQueue();
  queue.Run("krnl_arrayAdd", {first, first, first, kElements});
  queue.Finish();

  ModelCards own;
  own.Export();
  server::xrt_backend::OpenCard(ModelCards::Bdf()).value();
  const DirectCard card(*ModelCards::Xclbin(xclbin));

  absl::PrintF("%-26s %12s %12s %12s %8s\n", "Median time of a call",
               "daemon, us", "direct, us", "added, us", "ratio");
  CompareCopies(device, card, plan.bulk_size, plan.turns, 1);
  CompareCopies(device, card, kSmall, plan.turns, plan.small_calls);
  CompareLaunches(device, card, plan);
  CompareAllocations(device, card, kSmall, plan.turns, plan.small_calls);
  CompareAllocations(device, card, plan.bulk_size / 4, plan.turns, 1);
}

}  // namespace
}  // namespace polaris

int main(int argc, char** argv) {
  polaris::ModelCards::Preload(argv);
  const bool quick = argc == 2 && argv[1] == std::string("--quick");
  if (argc > 1 && !quick) {
    std::fputs("usage: benchmark [--quick]\n", stderr);
    return 2;
  }
  try {
    polaris::Run(quick ? polaris::kQuick : polaris::kFull);
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "benchmark: %s\n", failure.what());
    return 1;
  }
  return 0;
}
