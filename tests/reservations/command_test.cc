// `polarisctl run --reserve`, and the commands that show and end reservations.
#include <csignal>
#include <filesystem>
#include <optional>

#include "absl/strings/match.h"
#include "base/files.h"
#include "subprocess/child.h"
#include "tests/reservations/lab.h"

namespace polaris {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;

// polarisctl as a tenant, in the lab's folder.
class Command {
 public:
  Command(const Lab& lab, const std::string& tenant, const std::string& words)
      : output_(lab.files().path() / absl::StrCat("output", ++started_)),
        process_(Start(lab, tenant, words)) {}

  std::string output() const {
    return ReadWholeFile(output_, kMiB).value_or("");
  }
  bool PrintsSoon(const std::string& text) const {
    return Eventually([&] { return absl::StrContains(output(), text); });
  }
  // The output, and then "exit N".
  std::string Finish() {
    const int status = *process_.Wait();
    return absl::StrCat(output(), "exit ", status);
  }
  Child& process() { return process_; }

 private:
  Child Start(const Lab& lab, const std::string& tenant,
              const std::string& words) const {
    const std::vector<std::string> arguments = {
        "sh", "-c",
        absl::StrCat("export PATH=$PWD/cli:$PATH POLARIS_TOKEN_FILE=", tenant,
                     "; cd ", lab.files().path().string(),
                     "; exec polarisctl >", output_, " 2>&1 ", words)};
    return Child::Fork([&] { return Child::Exec(arguments); }).value();
  }

  static inline int started_ = 0;
  const std::string output_;
  Child process_;
};

constexpr char kUntilTold[] =
    "sh -c 'echo started; until test -e stop; do sleep 0.05; done'";

TEST(ReserveCommand, TheProgramHasOneCardAndItsStatusIsKept) {
  const Lab lab(Backend::kEmulated, /*devices=*/3);
  EXPECT_THAT(Command(lab, "bob",
                      "run --reserve=10m -- sh -c 'polarisctl devices; exit 7'")
                  .Finish(),
              AllOf(HasSubstr("reserved emulated:2 at"),
                    HasSubstr("Device 0: emulated:2"),
                    testing::Not(HasSubstr("Device 1")), HasSubstr("exit 7")));
  EXPECT_TRUE(Eventually([&] { return lab.Info(2).reserved_by.empty(); }));
}

TEST(ReserveCommand, WaitersAreShownTheirPlaceAndCanGiveUp) {
  const Lab lab(Backend::kEmulated);
  std::optional<Reservation> held = lab.Reserve("ann");
  Command first(lab, "bob", "run --reserve=1m -- echo first ran");
  ASSERT_TRUE(first.PrintsSoon("number 1 in line"));
  Command second(lab, "ann", "run --reserve=1m -- echo second ran");
  ASSERT_TRUE(second.PrintsSoon("number 2 in line"));

  EXPECT_THAT(Command(lab, "cy", "devices").Finish(),
              AllOf(HasSubstr("Reserved by ann"),
                    HasSubstr("Waiting to reserve it: bob, ann")));
  EXPECT_THAT(Command(lab, "ann", "top --once").Finish(),
              ContainsRegex("emulated:0 +ann +[0-9]+ .* bob, ann"));
  EXPECT_THAT(Command(lab, "bob", "run --reserve=1m --wait=0 -- true").Finish(),
              AllOf(HasSubstr("the place in line was 3"), HasSubstr("exit 1")));

  first.process().Signal(SIGTERM);
  EXPECT_THAT(first.Finish(),
              AllOf(testing::Not(HasSubstr("ran")), HasSubstr("exit 143")));
  ASSERT_TRUE(second.PrintsSoon("number 1 in line"));
  held.reset();
  EXPECT_THAT(second.Finish(), HasSubstr("second ran\nexit 0"));
}

TEST(ReserveCommand, TheCardStaysUntilTheLastChildHasEnded) {
  const Lab lab(Backend::kEmulated);
  Command job(lab, "bob",
              absl::StrCat("run --reserve=1m -- setsid --fork ", kUntilTold));
  ASSERT_TRUE(job.PrintsSoon("started"));
  EXPECT_THROW(
      Reservation({std::chrono::minutes(1), std::chrono::milliseconds(500)},
                  lab.As("ann")),
      Error);
  lab.files().Write("stop", "");
  EXPECT_THAT(job.Finish(), HasSubstr("exit 0"));
  EXPECT_TRUE(lab.IsFreeSoon());
}

TEST(ReserveCommand, AProgramThatRunsOutOfTimeIsWarnedAndStopped) {
  const Lab lab(Backend::kEmulated);
  EXPECT_THAT(
      Command(lab, "bob", "run --reserve=2s -- sleep 600").Finish(),
      ContainsRegex(
          "the reservation ends in .*stopping the program: .*exit 124"));
}

TEST(ReserveCommand, OnlyAnAdministratorCanEndIt) {
  const Lab lab(Backend::kEmulated);
  Command job(lab, "bob", absl::StrCat("run --reserve=5m -- ", kUntilTold));
  ASSERT_TRUE(job.PrintsSoon("started"));
  const std::string end =
      absl::StrCat("end-session ", lab.Info().reserving_session);
  EXPECT_THAT(Command(lab, "cy", end).Finish(), HasSubstr("exit 1"));
  EXPECT_EQ(lab.Info().reserved_by, "bob");
  EXPECT_THAT(Command(lab, "ann", end).Finish(), HasSubstr("exit 0"));
  EXPECT_THAT(job.Finish(),
              AllOf(HasSubstr("administrator"), HasSubstr("exit 124")));
  EXPECT_TRUE(lab.IsFreeSoon());
}

TEST(ReserveCommand, AKilledCommandGivesTheCardBack) {
  const Lab lab(Backend::kEmulated, 1, {"--session_grace=2s"});
  Command job(lab, "bob", absl::StrCat("run --reserve=5m -- ", kUntilTold));
  ASSERT_TRUE(job.PrintsSoon("started"));
  job.process().Signal(SIGKILL);
  EXPECT_TRUE(lab.IsFreeSoon());
  lab.files().Write("stop", "");
}

TEST(ReserveCommand, AMistakeIsNamed) {
  const Lab lab(Backend::kEmulated);
  for (const auto& [words, text] : {std::pair{"--reserve=2", "--reserve: "},
                                    {"--reserve=1m --wait=soon", "--wait: "},
                                    {"--wait=1m", "--wait needs --reserve"},
                                    {"--reserve=2h", "at most 10"}}) {
    EXPECT_THAT(
        Command(lab, "bob", absl::StrCat("run ", words, " -- true")).Finish(),
        AllOf(HasSubstr(text), HasSubstr("exit 1")));
  }
}

}  // namespace
}  // namespace polaris
