#include "server/catalogue/expression.h"

#include "absl/strings/str_cat.h"
#include "tests/support/testing.h"

namespace polaris::server {
namespace {

// With n = 7, minus = -2 and top = 2^64 - 1.
absl::StatusOr<std::string> Value(const std::string& text) {
  const std::string names[] = {"n", "minus", "top"};
  const Integer values[] = {7, -2, UINT64_MAX};
  const absl::StatusOr<Expression> expression = Expression::Parse(text, names);
  if (!expression.ok()) return expression.status();
  const absl::StatusOr<Integer> value = expression->Evaluate(values);
  if (!value.ok()) return value.status();
  return IntegerToString(*value);
}

TEST(Expression, FollowsC) {
  for (const auto& [text, value] : {
           std::pair{"1 + 2 * n", "15"},
           {"(1 + 2) * n", "21"},
           {"n - 2 - 1", "4"},
           {"n / minus", "-3"},
           {"n % 4 * 2", "6"},
           {"- -n", "7"},
           {"!n + !0", "1"},
           {"n < 8 == n <= 7", "1"},
           {"n > 7 != n >= 7", "1"},
           {"1 || 0 && 0", "1"},
           {"0 ? 1 : n ? 2 : 3", "2"},
           {"min(n, minus) + max(n,\r\n\t9)", "7"},
           {"top + 1", "18446744073709551616"},
           {"minus < top", "1"},
           {"n || 1 / 0", "1"},
           {"0 && 1 / 0", "0"},
           {"n ? 5 : top * top * top", "5"},
       }) {
    EXPECT_EQ(Value(text).value_or("failed"), value) << text;
  }
}

TEST(Expression, NeverWrapsOrTraps) {
  EXPECT_THAT(Value("top * top * 0"), IsInvalid("overflows"));
  EXPECT_THAT(Value("n % (n - 7)"), IsInvalid("divides by zero"));
  const std::string lowest = "(-(top + 1) * ((top + 1) / 2))";
  EXPECT_THAT(Value(lowest + " / -1"), IsInvalid("overflows"));
  EXPECT_THAT(Value(lowest + " - 1"), IsInvalid("overflows"));
  EXPECT_EQ(Value(lowest + " % -1").value_or("failed"), "0");
}

TEST(Expression, SaysWhatIsWrongWithItsText) {
  EXPECT_THAT(Value(""), IsInvalid("expected a number or a name at the end"));
  EXPECT_THAT(Value("4 n"), IsInvalid("expected an operator at \"n\""));
  EXPECT_THAT(Value("4 * m"), IsInvalid("\"m\" is not an integer argument"));
  EXPECT_THAT(Value("min(1)"), IsInvalid("expected \",\""));
  EXPECT_THAT(Value("4KiB"), IsInvalid("not a decimal number"));
  EXPECT_THAT(Value(std::string(1000, '(')), IsInvalid("nests deeper"));
  EXPECT_THAT(Value(std::string(3000, ' ')), IsInvalid("longer than"));
}

TEST(Expression, AnyRunOfTokensGivesAValueOrAnError) {
  const char* const tokens[] = {"n", "top", "0", "minus", "(",    ")", "-",
                                "*", "/",   "%", "?",     "min(", ":", ","};
  Random random;
  int values = 0;
  for (int i = 0; i < 20000; ++i) {
    std::string text;
    for (uint64_t left = random.Between(1, 7); left > 0; --left) {
      absl::StrAppend(&text, tokens[random.Between(0, std::size(tokens) - 1)],
                      " ");
    }
    const absl::StatusOr<std::string> value = Value(text);
    if (!value.ok()) {
      ASSERT_THAT(value, IsInvalid(text));
      continue;
    }
    ++values;
    ASSERT_EQ(Value("(" + text + ") * 1").value_or("failed"), *value) << text;
  }
  EXPECT_GT(values, 500);
}

}  // namespace
}  // namespace polaris::server
