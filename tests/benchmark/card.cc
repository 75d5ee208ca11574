// The part of tools/compare that uses TLS to a card: a daemon on XRT, beside
// the same calls made directly. Both are above the driver model.
//
//   card ROWS_FILE [--quick]
#include <algorithm>
#include <cstdio>
#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "cli/bench/baselines.h"
#include "client/boundary/errors.h"
#include "server/device/emulated/builtin_kernels.h"
#include "server/device/emulated/emulated_device.h"
#include "subprocess/private_daemon.h"
#include "tests/benchmark/cpu.h"
#include "tests/benchmark/direct_calls.h"
#include "tests/benchmark/loopback_tls.h"

namespace polaris::bench {
namespace {

using c_api::ThrowIfFailed;
using c_api::ValueOrThrow;

// A card's number, on both sides. The second one's DMA takes time and no CPU.
enum CardKind { kQuickCard, kTimedCard };

xclbin::Metadata Builtins() {
  return server::emulated::Describe(server::emulated::BuiltinKernels(), 1,
                                    2 * kGiB);
}

// Until a launch has loaded the xclbin, buffers would stay on the host.
Device Programmed(const Device& device) {
  OurSubject(device, kSmallCopy)->Launch(/*wait=*/true);
  return device;
}

class CardSuite {
 public:
  CardSuite(const Plan& plan, Baselines& baselines, Report report)
      : plan_(plan),
        baselines_(baselines),
        report_(std::move(report)),
        host_(plan.bulk_size, std::byte{1}) {}

  void BulkCopies(const Device& device, const DirectCard& card) {
    const auto ours = OurSubject(device, host_.size());
    DirectCalls direct(card, host_.size());
    const auto compare = [&](const char* way, const std::vector<Work>& works) {
      const auto times = Medians(plan_.repeats, 1, works);
      report_({FormatByteSize(host_.size()) + way,
               times[1] > times[2] ? "plain OpenSSL" : "XRT",
               Row::Measure::kSpeed, host_.size(), times[0],
               std::max(times[1], times[2])});
    };
    compare(" to the device",
            {[&] { ours->Write(host_, true); },
             [&] { ThrowIfFailed(baselines_.TcpSend(host_)); },
             [&] { direct.Write(host_.data()); }});
    compare(" to the host",
            {[&] { ours->Read(host_); },
             [&] { ThrowIfFailed(baselines_.TcpReceive(host_)); },
             [&] { direct.Read(host_.data()); }});
  }

  void SmallCalls(const Device& device, const DirectCard& card) {
    const auto ours = OurSubject(device, kSmallCopy);
    const auto small = std::span(host_).first(kSmallCopy);
    DirectCalls direct(card, kSmallCopy);
    const auto compare = [&](const char* name, const std::vector<Work>& works) {
      const auto times = Medians(plan_.repeats, plan_.small_calls, works);
      report_({name, "gRPC and XRT", Row::Measure::kTime, 0, times[0],
               times[1] + times[2]});
    };
    const Work launch = [&] { direct.Launch(); };
    compare("4 KiB to the device",
            {[&] { ours->Write(small, true); }, Echo(kSmallCopy),
             [&] { direct.Write(host_.data()); }});
    compare("4 KiB to the host", {[&] { ours->Read(small); }, Echo(kSmallCopy),
                                  [&] { direct.Read(host_.data()); }});
    compare("Launch on 256 integers",
            {[&] { ours->Launch(true); }, Echo(kLaunchPayload), launch});

    const Work queued = [&] {
      Repeated(plan_.queued_launches, [&] { ours->Launch(false); })();
      ours->Finish();
    };
    const auto times = Medians(
        plan_.repeats, 1, {queued, Repeated(plan_.queued_launches, launch)});
    report_({absl::StrCat(plan_.queued_launches, " queued launches"), "XRT",
             Row::Measure::kSpeed, 0, times[0], times[1]});
  }

  // The session has no other buffer.
  void Allocations(const Device& device) {
    for (const auto& [size, calls] :
         {std::pair(kSmallCopy, plan_.small_calls), {plan_.bulk_size / 4, 1}}) {
      const auto times =
          Medians(plan_.repeats, calls,
                  {[&device, size = size] { device.Malloc(size); }, Echo(0)});
      report_({"Allocate and free " + FormatByteSize(size),
               calls > 1 ? "empty gRPC" : "", Row::Measure::kTime, 0, times[0],
               times[1]});
    }
  }

 private:
  Work Echo(size_t size) {
    return [this, size] {
      ThrowIfFailed(baselines_.Echo(std::span(host_).first(size)));
    };
  }

  const Plan plan_;
  Baselines& baselines_;
  const Report report_;
  std::vector<std::byte> host_;
};

void Measure(const Plan& plan, const Report& report) {
  const LoopbackTls tls;
  const auto baselines =
      ValueOrThrow(Baselines::Start(plan.bulk_size, {}, tls.files));
  ModelCards served;
  ModelCards own;
  for (ModelCards* cards : {&served, &own})
    cards->Plug(kTimedCard, {.takes_time = true, .skips_copies = true});

  served.Export();
  ModelCards::WriteXclbin(served.folder() / "kernels.xclbin", Builtins());
  std::vector<std::string> flags = tls.DaemonFlags();
  flags.insert(flags.end(), {"--device=xrt", "--log_level=error",
                             "--xclbin_dir=" + served.folder().string()});
  const auto daemon =
      ValueOrThrow(PrivateDaemon::Start(flags, "prefix/bin/polarisd"));
  own.Export();

  const auto xclbin = ModelCards::Xclbin(Builtins());
  const auto open = [&](CardKind kind) {
    return Programmed(tls.OpenDevice(daemon->address(), kind));
  };
  CardSuite suite(plan, *baselines, report);
  PrintHeading(/*with_peer=*/false);
  suite.BulkCopies(open(kTimedCard), DirectCard(*xclbin, kTimedCard));
  suite.SmallCalls(open(kQuickCard), DirectCard(*xclbin, kQuickCard));
  suite.Allocations(open(kQuickCard));
  ReportCpuOfCopies(plan, open(kTimedCard), daemon->process().pid(), report);
  ReportCpuOfLaunches(plan, open(kQuickCard), daemon->process().pid(), report);
}

}  // namespace
}  // namespace polaris::bench

int main(int argc, char** argv) try {
  if (argc < 2) throw std::runtime_error("run this through tools/compare");
  polaris::ModelCards::Preload(argv);
  polaris::ForgetCredentials();
  polaris::bench::Measure(
      argc > 2 ? polaris::bench::kQuickPlan : polaris::bench::kFullPlan,
      polaris::bench::ReportTo(argv[1], "card"));
} catch (const std::exception& error) {
  std::fprintf(stderr, "card: %s\n", error.what());
  return 1;
}
