// polarisctl doctor --card, from the package, on a model card.
#include <cstdlib>

#include "base/files.h"
#include "tests/backends/fixture.h"

namespace polaris {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class XrtDoctorTest : public XrtFixture {
 protected:
  // Returns the report.
  std::string Doctor(const std::string& xclbin, int expected_status) {
    const std::filesystem::path folder = rig_.folder().path();
    const std::vector<std::string> words = {
        "prefix/bin/polarisctl", "doctor", "--card=3B:00.1",
        "--report=" + (folder / "report").string(), folder / xclbin};
    EXPECT_EQ(Child::Fork([&] { return Child::Exec(words); })->Wait(),
              expected_status);
    return ReadWholeFile(folder / "report", kMiB).value();
  }
};

TEST_F(XrtDoctorTest, RunsEveryCheckWithOurKernels) {
  EXPECT_THAT(Doctor("x.xclbin", 0),
              AllOf(HasSubstr(ModelCards::kShell), HasSubstr("45 C and 25 W"),
                    HasSubstr("Pass the checks: yes"),
                    HasSubstr("ok       DoneMayStartTheNextLaunch"),
                    testing::ContainsRegex("launch and wait: [0-9]+ us"),
                    Not(HasSubstr("skipped"))));
}

TEST_F(XrtDoctorTest, SkipsByNameWhatNeedsAKernelThatTheFileLacks) {
  rig_.Add("other", XclbinOf({"increment"}));
  EXPECT_THAT(
      Doctor("other.xclbin", 0),
      AllOf(HasSubstr("ok       FillsExactlyItsRange"),
            HasSubstr("skipped  DoneMayStartTheNextLaunch: the xclbin lacks "
                      "our krnl_arrayAdd"),
            testing::ContainsRegex("write 4 MiB: [0-9]+ us")));
}

TEST_F(XrtDoctorTest, ReportsWrongBytes) {
  cards_.CorruptReads();
  EXPECT_THAT(Doctor("x.xclbin", 1),
              AllOf(HasSubstr("Pass the checks: no"),
                    HasSubstr("problem  FillsExactlyItsRange: byte 0 is wrong"),
                    HasSubstr("problem  ReadsAndCopiesSeeWhatAKernelWrote")));
}

TEST_F(XrtDoctorTest, SaysWhyItCannotBegin) {
  EXPECT_THAT(Doctor("absent.xclbin", 1), HasSubstr("No such file"));
  Start();
  Adder adder;
  ASSERT_TRUE(adder.Adds("x"));
  EXPECT_THAT(Doctor("x.xclbin", 1),
              HasSubstr("another program uses the card"));
  EXPECT_TRUE(adder.Adds("x"));
  cards_.Plug(0, {.only_first_stage = true});
  EXPECT_THAT(Doctor("x.xclbin", 1), HasSubstr("xbmgmt program"));
}

}  // namespace
}  // namespace polaris
