// polarisctl with several daemons.
#include <cstdio>
#include <list>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/bytes.h"
#include "tests/access/certificates.h"
#include "tests/pool/daemons.h"
#include "tests/pool/rig.h"
#include "tests/support/daemon.h"
#include "tests/support/sample_xclbin.h"
#include "tests/support/testing.h"

namespace polaris {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

// Both outputs, and then "exit N".
std::string Polarisctl(const std::string& servers, const std::string& words) {
  const std::string command =
      absl::StrCat("POLARIS_SERVER=", servers, " cli/polarisctl ", words,
                   " 2>&1; echo exit $?");
  // NOLINTNEXTLINE(bugprone-command-processor)
  FILE* pipe = popen(command.c_str(), "r");
  std::string output(64 * kKiB, '\0');
  output.resize(std::fread(output.data(), 1, output.size(), pipe));
  pclose(pipe);
  return output;
}

TEST(Pool, PolarisctlMeansTheSameDeviceByAnIdInEveryCommand) {
  const Daemon a;
  const Daemon b({"--emulated_devices=2"});
  const DeadEnd down(DeadEnd::kRefuses);
  const std::list<Client> busy = Occupy(a, 3);
  const std::string pool = ListOf(a, down, b);
  const std::string fill = " --timing krnl_fill out:/dev/null:4 0 4 7";
  EXPECT_THAT(
      Polarisctl(pool, "devices"),
      AllOf(testing::ContainsRegex("Device 0: [^\n]* at " + a.address() +
                                   "\n[^\n]*daemon: 3\n"),
            testing::ContainsRegex("Device 2: emulated:1[^\n]* at " +
                                   b.address()),
            HasSubstr("skip " + down.address() + ": Connection refused"),
            HasSubstr("exit 0")));
  EXPECT_THAT(Polarisctl(pool, "devices --json"),
              AllOf(HasSubstr("\"id\": 2"), HasSubstr("\"sessions\": 3"),
                    HasSubstr("\"problem\": \"Connection refused\"")));

  EXPECT_THAT(Polarisctl(pool, "fault unplug"),
              AllOf(HasSubstr("--device"), HasSubstr("exit 1")));
  EXPECT_THAT(Polarisctl(pool, "fault unplug --device=2"),
              HasSubstr("emulated:1 at " + b.address() + "\nexit 0"));
  EXPECT_THAT(Polarisctl(pool, "launch --device=2" + fill),
              Not(HasSubstr("exit 0")));
  for (const auto& [words, daemon] : {std::pair{"launch --device=0", &a},
                                      {"launch --device=1", &b},
                                      {"launch", &b}}) {
    EXPECT_THAT(Polarisctl(pool, words + fill),
                testing::ContainsRegex("emulated:0 at " + daemon->address() +
                                       ": [0-9.]+ ms queued, .*exit 0"));
  }
  EXPECT_THAT(Polarisctl(pool, "launch --device=3" + fill),
              HasSubstr("the pool has 3"));
}

TEST(Pool, PolarisctlLaunchesAKernelFromAFile) {
  using enum xclbin::Parameter::Kind;
  xclbin::Metadata file;
  file.platform = xclbin::kEmulatedPlatform;
  file.uuid.fill(1);
  file.banks = {{"DDR[0]", kGiB, xclbin::Bank::Kind::kDdr}};
  file.kernels = {{.name = "krnl_arrayAdd",
                   .parameters = {{"a", kBuffer, 0, "int*"},
                                  {"b", kBuffer, 0, "int*"},
                                  {"c", kBuffer, 0, "int*"},
                                  {"n_elements", kInt, 4, "int"}},
                   .units = {{"my_adder", {{0}, {0}, {0}, {}}}}}};
  xclbin::AssignAddresses(file);
  const std::string input = WriteTestFile("input", "1234");
  const auto launch = [&](const std::string& bytes) {
    return absl::StrCat("launch --timing --xclbin=", WriteTestFile("my", bytes),
                        " krnl_arrayAdd in:", input, " in:", input,
                        " out:/dev/stdout:4 1 ");
  };
  const Daemon open({"--allow_upload"});
  const Daemon closed;
  const std::string pool = ListOf(open, closed);
  EXPECT_THAT(Polarisctl(pool, launch(xclbin::Write(file)) + "--device=0"),
              AllOf(testing::StartsWith("bdfh"), HasSubstr("my_adder")));
  EXPECT_THAT(Polarisctl(pool, launch(xclbin::Write(file)) + "--device=1"),
              HasSubstr("--allow_upload"));
  EXPECT_THAT(Polarisctl(pool, launch("text")),
              AllOf(HasSubstr("xclbin"), HasSubstr("exit 1")));
}

}  // namespace
}  // namespace polaris
