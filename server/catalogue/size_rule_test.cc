#include "server/catalogue/size_rule.h"

#include "absl/strings/str_replace.h"
#include "tests/support/testing.h"

namespace polaris::server {
namespace {

using Kind = xclbin::Parameter::Kind;

constexpr char kRules[] = R"(# A comment.
version: 1
kernel {
  name: "scale"
  require: "n != 13"
  buffer { name: "x" bytes: "4 * n" direction: IN alignment: 4 may_be_null: "n == 0" }
}
)";

class SizeRuleTest : public testing::Test {
 protected:
  auto Parse(absl::string_view from = "#", absl::string_view to = "#") {
    return SizeRule::ParseAll(absl::StrReplaceAll(kRules, {{from, to}}),
                              xclbin_);
  }

  absl::StatusOr<uint64_t> Check(SizeRule::Pointer x, int n) {
    const Integer integers[] = {0, n, 0};
    const SizeRule::Pointer pointers[] = {x, {}, {}};
    return Parse().value().at("scale").Check(integers, pointers);
  }

  const xclbin::Metadata xclbin_ = {"",
                                    {},
                                    {{"scale",
                                      {{"x", Kind::kBuffer, 0, "float*"},
                                       {"n", Kind::kInt, 4, "int"},
                                       {"factor", Kind::kFloat, 4, "float"}},
                                      {}}}};
};

TEST_F(SizeRuleTest, AllowsTheLastByteAndNoMore) {
  EXPECT_EQ(Check({false, 4, 40}, 10).value_or(0), 40);
  EXPECT_THAT(Check({false, 4, 39}, 10),
              IsInvalid("argument 0 (x) needs 40 bytes for n=10, but only 39 "
                        "remain in its buffer"));
}

TEST_F(SizeRuleTest, ChecksSignAlignmentNullAndPreconditions) {
  EXPECT_THAT(Check({false, 0, 99}, -1), IsInvalid("negative size for n=-1"));
  EXPECT_THAT(Check({false, 2, 99}, 1), IsInvalid("aligned to 4 bytes"));
  EXPECT_THAT(Check({}, 0), IsOk());
  EXPECT_THAT(Check({}, 1), IsInvalid("not null, for n=1"));
  EXPECT_THAT(Check({false, 0, 99}, 13),
              IsInvalid("needs n != 13, which is false for n=13"));
}

TEST_F(SizeRuleTest, WindowsLineEndsAndBlankLinesChangeNothing) {
  EXPECT_TRUE(Parse("\n", " \r\n\r\n").value().at("scale").IsReadOnly(0));
}

TEST_F(SizeRuleTest, AMistakeInTheFileIsNamed) {
  EXPECT_THAT(Parse("version: 1", "version: 2"), IsInvalid("`version: 1`"));
  EXPECT_THAT(Parse("require", "requires"), IsInvalid("line 5: "));
  EXPECT_THAT(Parse("scale", "scal"), IsInvalid("not in the xclbin"));
  EXPECT_THAT(Parse("\"x\"", "\"n\""), IsInvalid("no such buffer"));
  EXPECT_THAT(Parse("  buffer", "#"), IsInvalid("(x) has no `buffer` entry"));
  EXPECT_THAT(Parse("4 * n", "factor"), IsInvalid("not an integer argument"));
  EXPECT_THAT(Parse("alignment: 4", "alignment: 128"), IsInvalid("up to 64"));
  EXPECT_THAT(Parse("  buffer", "buffer { name: 'x' bytes: '0' } buffer"),
              IsInvalid("listed twice"));
}

}  // namespace
}  // namespace polaris::server
