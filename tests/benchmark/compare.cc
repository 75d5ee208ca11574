// One part of tools/compare, which sets up what it needs:
//
//   compare loopback|tls|cubic|bbr ROWS_FILE [--quick]
//
// It prints a table, and adds each row to the file as a line of JSON.
#include <cstdio>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "cli/bench/suite.h"
#include "client/boundary/errors.h"
#include "subprocess/private_daemon.h"
#include "tests/access/certificates.h"
#include "tests/benchmark/cpu.h"
#include "tests/benchmark/long_link.h"
#include "tests/benchmark/loopback_tls.h"
#include "tests/benchmark/opencl_peer.h"
#include "tests/benchmark/report.h"

namespace polaris::bench {
namespace {

using c_api::ValueOrThrow;

// As in tools/compare.
constexpr char kInterface[] = "long0";
constexpr Route kLongRoute = {"192.0.2.1", "192.0.2.2"};
constexpr std::chrono::milliseconds kOneWay{5};

std::unique_ptr<PrivateDaemon> StartDaemon(
    const std::vector<std::string>& flags) {
  return ValueOrThrow(PrivateDaemon::Start(flags, "prefix/bin/polarisd"));
}

void OnLoopback(const Plan& plan, const Report& report) {
  const auto daemon = StartDaemon({"--listen=127.0.0.1:0"});
  const auto other = StartDaemon({"--listen=127.0.0.1:0", "--allow_upload"});
  const auto local = StartDaemon({});
  const auto baselines = ValueOrThrow(Baselines::Start(plan.bulk_size));
  const auto peer = OpenClPeer(plan.bulk_size);
  Suite suite(plan, Client({daemon->address()}).OpenDevice(), *baselines,
              peer.get(), report);
  suite.OnLoopback({local->address()}, {other->address()});
  suite.LaunchBesideABusyCore();
  suite.PackedLaunch(
      Client({other->address()}).OpenDevice(),
      ValueOrThrow(ReadWholeFile(
          absl::StrCat(absl::NullSafeStringView(std::getenv("TEST_TMPDIR")),
                       "/packed.xclbin"),
          kGiB)));
}

void WithTls(const Plan& plan, const Report& report) {
  const LoopbackTls tls;
  const auto daemon = StartDaemon(tls.DaemonFlags());
  const auto baselines =
      ValueOrThrow(Baselines::Start(plan.bulk_size, {}, tls.files));
  Suite suite(plan, tls.OpenDevice(daemon->address()), *baselines, nullptr,
              report);
  suite.BulkCopies();
  suite.BlockingCalls();
  suite.QueuedCalls();
  const pid_t process = daemon->process().pid();
  const auto open = [&] { return tls.OpenDevice(daemon->address()); };
  ReportCpuOfCopies(plan, open(), process, report);
  ReportCpuOfLaunches(plan, open(), process, report);
  ReportBusiestThread(plan, open, process, report);
}

void OnLongLink(const Plan& plan, const Report& report) {
  const Child link = ValueOrThrow(Child::Fork([] {
    ReflectPackets(kInterface, kOneWay);
    return 1;
  }));
  const auto daemon = StartDaemon(
      {absl::StrCat("--listen=", kLongRoute.listen, ":0"), "--allow_insecure"});
  const auto baselines =
      ValueOrThrow(Baselines::Start(plan.bulk_size, kLongRoute));
  const std::string port =
      daemon->address().substr(daemon->address().rfind(':'));
  Suite suite(plan, Client({kLongRoute.connect + port}).OpenDevice(),
              *baselines, nullptr, report);
  suite.BulkCopies();
  suite.QueuedCopies();
}

void Run(const std::string& part, const char* path, const Plan& plan) {
  const Report report = ReportTo(path, part);
  ForgetCredentials();
  PrintHeading(part == "loopback");
  (part == "loopback" ? OnLoopback
   : part == "tls"    ? WithTls
                      : OnLongLink)(plan, report);
}

}  // namespace
}  // namespace polaris::bench

int main(int argc, char** argv) try {
  if (argc < 3) throw std::runtime_error("run this through tools/compare");
  polaris::bench::Run(
      argv[1], argv[2],
      argc > 3 ? polaris::bench::kQuickPlan : polaris::bench::kFullPlan);
} catch (const std::exception& error) {
  std::fprintf(stderr, "compare: %s\n", error.what());
  return 1;
}
