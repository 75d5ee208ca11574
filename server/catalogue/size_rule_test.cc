#include "server/catalogue/size_rule.h"

#include "absl/strings/str_cat.h"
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

// As Vitis describes k(float* out, int length, float alpha, long skip).
class VitisRuleTest : public testing::Test {
 protected:
  auto Parse(absl::string_view fields) {
    return SizeRule::ParseAll(
        absl::StrCat("version: 1 kernel { name: 'k' ", fields, "}"), xclbin_);
  }

  absl::StatusOr<uint64_t> Check(absl::string_view fields, Integer length) {
    const auto rules = Parse(fields);
    if (!rules.ok()) return rules.status();
    const Integer integers[] = {0, length, 0xbf800000, 2};
    const SizeRule::Pointer pointers[] = {{false, 0, UINT64_MAX}, {}, {}, {}};
    return rules->at("k").Check(integers, pointers);
  }

  xclbin::Metadata xclbin_ = {"",
                              {},
                              {{"k",
                                {{"out_r", Kind::kBuffer, 0, "void*"},
                                 {"length_r", Kind::kUint, 4, "unsigned int"},
                                 {"alpha", Kind::kUint, 4, "unsigned int"},
                                 {"skip", Kind::kRaw, 8, "offset_t"}},
                                {}}}};
  std::vector<xclbin::Parameter>& parameters_ = xclbin_.kernels[0].parameters;
};

TEST_F(VitisRuleTest, ANameMatchesWithOrWithoutTheSuffixOfAReservedWord) {
  constexpr char kPlain[] = "buffer { name: 'out' bytes: '4 * length' }";
  constexpr char kRenamed[] = "buffer { name: 'out_r' bytes: '4 * length_r' }";
  EXPECT_EQ(Check(kPlain, 3).value_or(0), 12);
  EXPECT_EQ(Check(kRenamed, 3).value_or(0), 12);
  EXPECT_THAT(Parse(absl::StrCat(kPlain, kRenamed)), IsInvalid("listed twice"));
  parameters_[0].name = "out";
  parameters_[1].name = "length";
  EXPECT_EQ(Check(kRenamed, 3).value_or(0), 12);
}

TEST_F(VitisRuleTest, AnExactNameWinsEvenIfItCannotBeUsed) {
  parameters_[3] = {"length", Kind::kInt, 8, "long"};
  EXPECT_EQ(Check("buffer { name: 'out_r' bytes: 'length' }", 3).value_or(0),
            2);
  parameters_[3] = {"length", Kind::kFloat, 8, "double"};
  EXPECT_THAT(Parse("buffer { name: 'out_r' bytes: 'length' }"),
              IsInvalid("not an integer argument"));
}

TEST_F(VitisRuleTest, ANumberWhoseSignIsInDoubtIsRefusedIfTheRuleReadsIt) {
  const std::string rule =
      "require: 'length_r >= 0' buffer { name: 'out_r' bytes: '4' }";
  EXPECT_THAT(Check(rule, INT32_MAX), IsOk());
  EXPECT_THAT(Check(rule, UINT32_MAX),
              IsInvalid("(length_r) is -1 if signed and 4294967295 if not"));
  EXPECT_THAT(
      Check(rule + "scalar { name: 'length' type: UINT32 }", UINT32_MAX),
      IsOk());
  xclbin_.packed_version = 1;
  EXPECT_THAT(Check(rule, UINT32_MAX), IsOk());
}

TEST_F(VitisRuleTest, AStatedTypeDecidesWhatAnExpressionMayUse) {
  EXPECT_THAT(Check("scalar { name: 'skip' type: INT64 }"
                    "buffer { name: 'out' bytes: 'skip' }",
                    0),
              IsOk());
  EXPECT_THAT(Parse("scalar { name: 'alpha' type: FLOAT }"
                    "buffer { name: 'out' bytes: 'alpha' }"),
              IsInvalid("not an integer argument"));
}

TEST_F(VitisRuleTest, AMistakeInATypeIsNamed) {
  for (const auto& [fields, message] : {
           std::pair{"scalar { name: 'beta' type: FLOAT }", "no such scalar"},
           {"scalar { name: 'out' type: INT64 }", "no such scalar"},
           {"scalar { name: 'alpha' }", "needs a `type`"},
           {"scalar { name: 'alpha' type: 99 }", "needs a `type`"},
           {"scalar { name: 'alpha' type: DOUBLE }", "gives the argument 4"},
           {"scalar { name: 'skip' type: INT32 }", "gives the argument 8"},
           {"scalar { name: 'length' type: INT32 }"
            "scalar { name: 'length_r' type: INT32 }",
            "listed twice"},
           {"scalar { name: 'length' type: INT32 } require: 'length > 0'",
            "has no `buffer` entry"},
       }) {
    EXPECT_THAT(Parse(fields), IsInvalid(message)) << fields;
  }
  xclbin_.packed_version = 1;
  EXPECT_THAT(Parse("scalar { name: 'length' type: INT32 }"),
              IsInvalid("declares it as unsigned int, not int"));
}

}  // namespace
}  // namespace polaris::server
