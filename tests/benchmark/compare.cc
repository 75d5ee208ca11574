// One part of tools/compare, which sets up what it needs:
//
//   compare loopback|tls|cubic|bbr ROWS_FILE [--quick]
//
// It prints a table, and adds each row to the file as a line of JSON.
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "cli/bench/suite.h"
#include "client/boundary/errors.h"
#include "subprocess/private_daemon.h"
#include "tests/access/certificates.h"
#include "tests/benchmark/long_link.h"
#include "tests/benchmark/opencl_peer.h"

namespace polaris::bench {
namespace {

using c_api::ValueOrThrow;

// As in tools/compare.
constexpr char kInterface[] = "long0";
constexpr Route kLongRoute = {"192.0.2.1", "192.0.2.2"};
constexpr std::chrono::milliseconds kOneWay{5};

std::unique_ptr<PrivateDaemon> StartDaemon(
    const std::vector<std::string>& flags) {
  return ValueOrThrow(PrivateDaemon::Start(flags, "server/polarisd"));
}

void OnLoopback(const Plan& plan, const Suite::Report& report) {
  const auto daemon = StartDaemon({"--listen=127.0.0.1:0"});
  const auto other = StartDaemon({"--listen=127.0.0.1:0"});
  const auto local = StartDaemon({});
  const auto baselines = ValueOrThrow(Baselines::Start(plan.bulk_size));
  const auto peer = OpenClPeer(plan.bulk_size);
  Suite(plan, Client({daemon->address()}).OpenDevice(), *baselines, peer.get(),
        report)
      .OnLoopback({local->address()}, {other->address()});
}

void WithTls(const Plan& plan, const Suite::Report& report) {
  const CertificateAuthority authority;
  const KeyPair pair = authority.IssueForLoopback();
  const auto daemon =
      StartDaemon({"--listen=127.0.0.1:0",
                   "--tls_cert=" + WriteTestFile("cert", pair.certificate),
                   "--tls_key=" + WriteTestFile("key", pair.key)});
  const auto baselines = ValueOrThrow(Baselines::Start(plan.bulk_size));
  const Client client({.server = daemon->address(),
                       .tls_ca = WriteTestFile("ca", authority.certificate())});
  Suite suite(plan, client.OpenDevice(), *baselines, nullptr, report);
  suite.BulkCopies();
  suite.BlockingCalls();
  suite.QueuedCalls();
}

void OnLongLink(const Plan& plan, const Suite::Report& report) {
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

nlohmann::json ToJson(const std::string& part, const Row& row) {
  nlohmann::json json = {
      {"part", part}, {"work", row.work}, {"seconds", row.ours}};
  if (!row.baseline_name.empty()) {
    constexpr const char* kMeasures[] = {"speed", "time", "extra"};
    json["baseline"] = {{"name", row.baseline_name},
                        {"seconds", row.baseline},
                        {"measure", kMeasures[static_cast<int>(row.measure)]},
                        {"result", ResultOf(row)}};
  }
  if (row.peer) json["peer"] = {{"result", *row.peer / row.ours}};
  return json;
}

void Run(const std::string& part, const char* path, const Plan& plan) {
  std::ofstream file(path, std::ios::app);
  const Suite::Report report = [&](const Row& row) {
    Print(row);
    file << ToJson(part, row) << '\n' << std::flush;
  };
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
