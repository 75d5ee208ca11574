// No size rule harms its parser or evaluator, or passes a buffer that is
// smaller than it asks for. Each input is tried as a file of rules and as an
// expression.
#include "server/catalogue/size_rule.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "server/catalogue/expression.h"
#include "tests/fuzz/fuzz.h"

namespace polaris::fuzz {
namespace {

using server::Expression;
using server::Integer;
using server::SizeRule;
using Kind = xclbin::Parameter::Kind;

const xclbin::Metadata kXclbin = {
    .platform = "",
    .banks = {},
    .kernels = {{"k",
                 {{"m", Kind::kInt, 8, "long"},
                  {"n", Kind::kUint, 8, "size_t"},
                  {"a", Kind::kBuffer, 0, "int*"},
                  {"x", Kind::kFloat, 4, "float"}},
                 {}},
                {"idle", {}, {}}}};
const std::string kNames[] = {"m", "n", "", ""};
constexpr Integer kValues[][4] = {
    {0, 0}, {3, 5}, {-1, 1}, {INT64_MIN, UINT64_MAX}, {INT64_MAX, 1ULL << 63}};

// Whether launching `k` with buffer `a` passes, and with how many bytes.
absl::StatusOr<uint64_t> Launch(const SizeRule& rule,
                                std::span<const Integer> values,
                                SizeRule::Pointer a) {
  const SizeRule::Pointer pointers[] = {{}, {}, a, {}};
  absl::StatusOr<uint64_t> bytes = rule.Check(values, pointers);
  FUZZ_CHECK(bytes.ok() ? *bytes <= a.available
                        : absl::IsInvalidArgument(bytes.status()));
  return bytes;
}

bool RunAsFile(absl::string_view text) {
  const auto rules = SizeRule::ParseAll(text, kXclbin);
  if (!rules.ok()) {
    const absl::string_view message = rules.status().message();
    FUZZ_CHECK(!message.empty() && std::none_of(message.begin(), message.end(),
                                                absl::ascii_iscntrl));
    return false;
  }
  for (const auto& [name, rule] : *rules) {
    for (const auto& values : kValues) {
      for (const SizeRule::Pointer a :
           {SizeRule::Pointer{}, {false, 4, 60}, {false, 0, UINT64_MAX}}) {
        Launch(rule, values, a).IgnoreError();
      }
    }
  }
  return true;
}

bool RunAsExpression(absl::string_view text) {
  const absl::StatusOr<Expression> parsed = Expression::Parse(text, kNames);
  if (!parsed.ok()) return false;
  const auto rules = SizeRule::ParseAll(
      absl::StrCat("version: 1 kernel { name: 'k' buffer { name: 'a' bytes: '",
                   absl::CEscape(text), "' } }"),
      kXclbin);
  FUZZ_CHECK(rules.ok());
  const SizeRule& rule = rules->at("k");
  for (const auto& values : kValues) {
    const absl::StatusOr<Integer> size = parsed->Evaluate(values);
    if (!size.ok() || *size < 0 || *size > UINT64_MAX) {
      FUZZ_CHECK(!Launch(rule, values, {false, 0, UINT64_MAX}).ok());
      continue;
    }
    const auto bytes = static_cast<uint64_t>(*size);
    FUZZ_CHECK(Launch(rule, values, {false, 0, bytes}).value() == bytes);
    FUZZ_CHECK(bytes == 0 || !Launch(rule, values, {false, 0, bytes - 1}).ok());
  }
  return true;
}

}  // namespace

std::vector<std::string> Seeds() {
  return {"4 * (m >= 1 && n != 0 ? (m - 1) * n + 18446744073709551615 % n : 0)",
          "min(m, -n) / max(!m, -1) <= 2 || m < n == (n > m)",
          "m * m * -2 / -1",
          "\xef\xbb\xbf# Rules\r\nversion: 1 kernel { name: 'idle' }",
          R"(version: 1
         kernel {
           name: "k"
           require: "m >= 0"
           buffer { name: "a" bytes: "4 * m * n" may_be_null: "!n"
                    direction: IN alignment: 4 }
         })"};
}

bool Run(absl::string_view input) {
  return RunAsExpression(input) || RunAsFile(input);
}

}  // namespace polaris::fuzz
