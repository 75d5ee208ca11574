// The same work through polaris/client.h and through XRT's native API.
//
//   bazel run //tests/xrt:benchmark [-- [--virtual_card] [--quick]]
//
// By default it shows what the daemon adds to XRT, with both above the driver
// model. With --virtual_card it shows what `polarisctl run --xrt` adds to
// polaris/client.h, with both on one emulated daemon.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "base/text.h"
#include "polaris/client.h"
#include "server/device/emulated/builtin_kernels.h"
#include "server/device/emulated/emulated_device.h"
#include "subprocess/private_daemon.h"
#include "tests/xrt/direct.h"
#include "tests/xrt/model_cards.h"
#include "virtual_card/driver_api.h"
#include "xclbin/writer.h"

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

struct Sides {
  Device device;
  KernelOptions options;
  DirectCard card;
  // Whether XRT's side is the one that is measured, and not the baseline.
  bool virtual_card;
};

// The two take turns, so that both meet the same noise. The first turn only
// warms up.
void Compare(const Sides& sides, const std::string& name, int turns, int calls,
             const Work& client, const Work& xrt) {
  std::vector<double> samples[2];
  for (int turn = 0; turn <= turns; ++turn) {
    for (const int side : {0, 1}) {
      const auto start = std::chrono::steady_clock::now();
      for (int i = 0; i < calls; ++i) (side == 0 ? client : xrt)();
      const std::chrono::duration<double, std::micro> taken =
          std::chrono::steady_clock::now() - start;
      if (turn > 0) samples[side].push_back(taken.count() / calls);
    }
  }
  for (std::vector<double>& side : samples) std::ranges::sort(side);
  const double ours = samples[sides.virtual_card][turns / 2];
  const double theirs = samples[!sides.virtual_card][turns / 2];
  absl::PrintF("%-26s %12.1f %12.1f %12.1f %8.2f\n", name, ours, theirs,
               ours - theirs, ours / theirs);
  std::fflush(stdout);
}

void CompareCopies(const Sides& sides, uint64_t size, int turns, int calls) {
  std::vector<char> sent(size);
  for (uint64_t i = 0; i < size; ++i) sent[i] = static_cast<char>(1 + i % 101);
  const Buffer buffer = sides.device.Malloc(size);
  Queue queue = sides.device.CreateQueue();
  xrt::bo object = sides.card.Buffer(size, 0);
  Compare(
      sides, "Write " + FormatByteSize(size), turns, calls,
      [&] { queue.Write(buffer, sent.data(), size); },
      [&] {
        object.write(sent.data());
        object.sync(XCL_BO_SYNC_BO_TO_DEVICE);
      });
  std::vector<char> ours(size);
  std::vector<char> theirs(size);
  Compare(
      sides, "Read " + FormatByteSize(size), turns, calls,
      [&] { queue.Read(ours.data(), buffer, size); },
      [&] {
        object.sync(XCL_BO_SYNC_BO_FROM_DEVICE);
        object.read(theirs.data());
      });
  if (ours != sent || theirs != sent) {
    throw std::runtime_error("the bytes came back wrong");
  }
}

void CompareLaunches(const Sides& sides, const Plan& plan) {
  const Buffer buffer = sides.device.Malloc(kSmall);
  Queue queue = sides.device.CreateQueue();
  const xrt::bo object = sides.card.Buffer(kSmall, 0);
  xrt::run run(sides.card.Kernel("krnl_arrayAdd"));
  Compare(
      sides, "Launch and wait", plan.turns, plan.small_calls,
      [&] {
        queue.Run("krnl_arrayAdd", {buffer, buffer, buffer, kElements},
                  sides.options);
      },
      [&] {
        run(object, object, object, kElements);
        if (run.wait() != ERT_CMD_STATE_COMPLETED) {
          throw std::runtime_error("the kernel failed");
        }
      });
}

void CompareAllocations(const Sides& sides, uint64_t size, int turns,
                        int calls) {
  Queue queue = sides.device.CreateQueue();
  Compare(
      sides, "Allocate and free " + FormatByteSize(size), turns, calls,
      [&] {
        std::vector<Buffer> buffers;
        buffers.push_back(sides.device.Malloc(size));
        queue.Free(std::move(buffers));
      },
      [&] { sides.card.Buffer(size, 0); });
}

void CompareAll(const Sides& sides, const Plan& plan) {
  absl::PrintF("%-26s %12s %12s %12s %8s\n", "Median time of a call",
               sides.virtual_card ? "card, us" : "daemon, us",
               sides.virtual_card ? "client, us" : "direct, us", "added, us",
               "ratio");
  CompareCopies(sides, plan.bulk_size, plan.turns, 1);
  CompareCopies(sides, kSmall, plan.turns, plan.small_calls);
  CompareLaunches(sides, plan);
  CompareAllocations(sides, kSmall, plan.turns, plan.small_calls);
  CompareAllocations(sides, plan.bulk_size / 4, plan.turns, 1);
}

xclbin::Metadata Builtins() {
  return server::emulated::Describe(server::emulated::BuiltinKernels(), 1,
                                    2 * kGiB);
}

// Until a launch has loaded the xclbin, buffers would stay on the host.
void LaunchOnce(const Device& device, const KernelOptions& options) {
  const Buffer first = device.Malloc(kSmall);
  device.CreateQueue().Run("krnl_arrayAdd", {first, first, first, kElements},
                           options);
}

void MeasureDaemon(const Plan& plan) {
  ModelCards served;
  served.Export();
  ModelCards::WriteXclbin(served.folder() / "kernels.xclbin", Builtins());
  const auto daemon =
      PrivateDaemon::Start({"--device=xrt", "--listen=127.0.0.1:0",
                            "--xclbin_dir=" + served.folder().string()},
                           "prefix/bin/polarisd")
          .value();
  const Device device = Client({daemon->address()}).OpenDevice();
  LaunchOnce(device, {});

  ModelCards own;
  own.Export();
  CompareAll({device, {}, DirectCard(*ModelCards::Xclbin(Builtins())), false},
             plan);
}

void MeasureVirtualCard(const Plan& plan) {
  xclbin::Image image{Builtins(), ""};
  image.metadata.uuid.fill(1);
  xclbin::AssignAddresses(image.metadata);
  image.bytes = xclbin::Write(image.metadata);
  const Device device = Client().OpenDevice();
  const KernelOptions options{
      device.AddXclbin(image.bytes.data(), image.bytes.size()).name, {}};
  LaunchOnce(device, options);
  CompareAll({device, options, DirectCard(image), true}, plan);
}

}  // namespace
}  // namespace polaris

int main(int argc, char** argv) {
  std::vector<std::string> words(argv, argv + argc);
  const bool quick = std::ranges::count(words, "--quick") > 0;
  const bool virtual_card = std::ranges::count(words, "--virtual_card") > 0;
  if (argc != 1 + quick + virtual_card) {
    std::fputs("usage: benchmark [--virtual_card] [--quick]\n", stderr);
    return 2;
  }
  const polaris::Plan& plan = quick ? polaris::kQuick : polaris::kFull;
  try {
    if (!virtual_card) {
      polaris::ModelCards::Preload(argv);
      polaris::MeasureDaemon(plan);
    } else if (std::getenv(polaris::virtual_card::kFolderVariable)) {
      polaris::MeasureVirtualCard(plan);
    } else {
      words.insert(words.begin(), {"prefix/bin/polarisctl", "run", "--xrt"});
      return polaris::Child::Exec(words);
    }
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "benchmark: %s\n", failure.what());
    return 1;
  }
  return 0;
}
